import numpy as np
import pytest
import torch
from click.testing import CliRunner

from callguard.cli import main
from callguard.faces.crop import CropSpec
from callguard.inference.card import NetworkSpec
from callguard.inference.model import Model
from callguard.inference.openvino.scorer import OpenVinoScorer
from callguard.inference.synthetic_crops import generate_synthetic_crops
from callguard.recce.network import Recce


def run_import(*arguments):
    return CliRunner().invoke(main, ["engine", "import", *map(str, arguments)])


def test_a_deepfakebench_checkpoint_becomes_a_model_that_gives_its_scores(tmp_path):
    torch.manual_seed(0)
    network, head = Recce(NetworkSpec(encoder="xception")).eval(), torch.nn.Linear(2048, 2)
    weights = network.state_dict() | {"fc.weight": head.weight.data, "fc.bias": head.bias.data + torch.tensor([0, 2])}
    torch.save({f"model.{name}": tensor for name, tensor in weights.items()}, tmp_path / "recce_best.pth")

    result = run_import(tmp_path / "recce_best.pth", "--output", tmp_path / "model", "--size", 96)
    assert result.exit_code == 0, result.output
    assert "not calibrated" in result.output
    model = Model.open(tmp_path / "model")
    assert model.card.crop == CropSpec(size_px=96, margin=1.6, level_eyes=True, lift=0.1)

    crops = generate_synthetic_crops(96, 2)
    with torch.no_grad(), OpenVinoScorer(model, "fp32") as scorer:
        two_logits = head(network(torch.from_numpy(crops).permute(0, 3, 1, 2) / 127.5 - 1).features.mean((2, 3)))
        np.testing.assert_allclose(scorer.score(crops).logits, two_logits[:, 1] + 2 - two_logits[:, 0], atol=0.01)


@pytest.mark.parametrize(("occupied", "cause"), [(True, "already holds a model"), (False, "does not fit")])
def test_a_refused_import_changes_nothing(tmp_path, tiny_model, occupied, cause):
    before = tiny_model.weights_path.stat().st_mtime_ns
    result = run_import(tiny_model.weights_path, "--output", tiny_model.directory if occupied else tmp_path / "new")
    assert result.exit_code == 2
    assert cause in result.output
    assert tiny_model.weights_path.stat().st_mtime_ns == before
    assert not (tmp_path / "new").exists()
