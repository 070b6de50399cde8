import cv2
import numpy as np
import onnx
import pytest
from click.testing import CliRunner

from callguard.cli import main
from callguard.inference.model import Model, get_models_directory
from callguard.training import trainer
from callguard.training.recipe import RECIPES_DIRECTORY, read_recipe
from tests.analysis.synthetic_media import create_portrait, create_scene
from tests.training.traced_graphs import reuse_traced_graphs

pytestmark = pytest.mark.slow

RECIPE = """
start = "random"
augment = "flip"
pools = [{ share = 1 }]
network = { encoder = "mobilenetv2_035", kind_head = true }
crop = { size_px = 64 }
optimiser = { steps = 50, couples = 4, learning_rate = 3e-3 }
validation = { share = 0.5 }
calibration = { conditions = [] }
"""


def run_train(*arguments):
    with reuse_traced_graphs():
        return CliRunner().invoke(main, ["train", *map(str, arguments), "--device", "cpu"], catch_exceptions=False)


def save_image(path, fake, index):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(
        str(path), create_scene((create_portrait(fake), 160 + index, 160, 120 + 3 * index), size=(320, 320))[..., ::-1]
    )
    return path


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("training")
    for index in range(10):
        save_image(directory / "data" / "real" / f"r{index}.png", False, index)
        save_image(directory / "data" / "fake" / f"f{index}.png", True, index)
    (directory / "recipe.toml").write_text(RECIPE)
    assert (
        run_train(directory / "recipe.toml", "--data", directory / "data", "--output", directory / "complete").exit_code
        == 0
    )
    return directory


def test_the_model_directory_is_complete_and_separates_the_labels(directory):
    model = Model.open(directory / "complete")
    assert {path.name for path in model.directory.iterdir()} == {
        "card.json",
        "data.json",
        "model.onnx",
        "recipe.toml",
        "tensorrt.json",
    }
    assert model.card.results["validation"]["auc"] > 0.8


def test_an_interrupted_run_ends_with_the_same_weights(directory, monkeypatch):
    noise_calls, add_input_noise = [], trainer.add_input_noise

    def add_noise_or_interrupt(*arguments):
        noise_calls.append(None)
        if len(noise_calls) == 4:
            monkeypatch.setattr(trainer, "SAVE_INTERVAL_S", 60)
            raise KeyboardInterrupt
        return add_input_noise(*arguments)

    monkeypatch.setattr(trainer, "SAVE_INTERVAL_S", 0)
    monkeypatch.setattr(trainer, "add_input_noise", add_noise_or_interrupt)
    arguments = ("--data", directory / "data", "--output", directory / "resumed")
    assert run_train(directory / "recipe.toml", *arguments).exit_code != 0
    assert (
        "unfinished run of another recipe"
        in run_train("recalibrate", *arguments, "--model", directory / "complete").stderr
    )
    assert run_train(directory / "recipe.toml", *arguments).exit_code == 0
    assert len(noise_calls) == 51
    assert Model.open(directory / "resumed").sha256 == Model.open(directory / "complete").sha256


def test_fine_tuning_moves_the_weights_slightly_and_keeps_the_accuracy(directory):
    start = Model.open(directory / "complete")
    recipe = RECIPE.replace('"random"', '"model"').replace("steps = 50", "steps = 2").replace("3e-3", "1e-4")
    (directory / "tune.toml").write_text(recipe)
    arguments = ("--data", directory / "data", "--model", start.directory, "--output", directory / "tuned")
    assert run_train(directory / "tune.toml", *arguments).exit_code == 0
    tuned = Model.open(directory / "tuned")
    before, after = read_matrices(start), read_matrices(tuned)
    assert 0 < max(np.abs(after[name] - before[name]).max() for name in before) < 2e-3
    assert tuned.card.results["validation"]["auc"] >= start.card.results["validation"]["auc"] - 0.1
    assert start.version in tuned.card.terms


def read_matrices(model):
    tensors = onnx.load(model.weights_path).graph.initializer
    return {each.name: onnx.numpy_helper.to_array(each).astype(np.float32) for each in tensors if len(each.dims) > 1}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[optimiser]\nstep = 3", "optimiser.step"),
        ("seed = ", "not TOML"),
        ("validation = { share = 0.1 }", "5 real people"),
        ('calibration = { conditions = ["fog"] }', "no condition named 'fog'"),
        ("refit_last_layer = true", "optimiser.steps = 0"),
        (RECIPE, "is not empty"),
    ],
)
def test_an_invalid_recipe_is_rejected_before_any_training(directory, tmp_path, text, cause):
    (tmp_path / "recipe.toml").write_text(text)
    result = run_train(tmp_path / "recipe.toml", "--data", directory / "data", "--output", tmp_path)
    assert result.exit_code == 2
    assert cause in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["recipe.toml"]


@pytest.mark.parametrize(
    "path", [*RECIPES_DIRECTORY.glob("*.toml"), *get_models_directory().glob("*/recipe.toml")], ids=str
)
def test_a_shipped_recipe_is_valid_and_describes_its_model(path):
    recipe = read_recipe(path)
    if path.parent != RECIPES_DIRECTORY:
        card = Model.open_metadata(path.parent).card
        assert (recipe.network, recipe.crop) == (card.network, card.crop)
    assert sum(pool.share for pool in recipe.pools) == pytest.approx(1)
