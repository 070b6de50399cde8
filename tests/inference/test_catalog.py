"""`callguard models`, and the assembly of a shipped large model whose encoder is a miniature."""

import json
import shutil

import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from onnx import helper, numpy_helper
from safetensors.numpy import save

from callguard.cli import main
from callguard.errors import CallguardError
from callguard.inference import assembly, encoder
from callguard.inference.cache import hash_file
from callguard.inference.card import NetworkSpec
from callguard.inference.model import Model, write_json_record
from callguard.inference.model_set import PULL_HINT, ModelSet
from callguard.inference.openvino.scorer import OpenVinoScorer
from tests.inference.large_model import write_large_model

LAYER = "encoder.blocks.0.attn.proj"
CROPS = np.full((1, 64, 64, 3), (10, 20, 40), np.uint8)


def write_trained_graph(directory, adapter_gain, layer=LAYER):
    """Write a graph whose logit is (pretrained weights + `adapter_gain` * [1, 0, 0]) times a tenth of the colour."""
    model = onnx.load(write_large_model(directory, name="recce-large") / "model.onnx")
    (directory / "model.onnx").unlink()
    graph = model.graph
    del graph.initializer[-2]
    graph.input.append(helper.make_tensor_value_info(f"{LAYER}.weight", onnx.TensorProto.FLOAT, [1, 3]))
    graph.node.insert(0, helper.make_node("Cast", [f"{LAYER}.weight"], ["fc.weight"], to=onnx.TensorProto.FLOAT))
    for name, values in ("adapter_up", [[adapter_gain]]), ("adapter_down", [[1, 0, 0]]):
        graph.initializer.append(numpy_helper.from_array(np.array(values, np.float16), f"{layer}.{name}"))
    onnx.save(model, directory / "trained.onnx")
    card = Model.open_metadata(directory).card
    write_json_record(card.model_copy(update={"network": NetworkSpec(encoder="tiny")}), directory / "card.json")
    return directory


@pytest.fixture
def large_directory(tmp_path, monkeypatch, live_model):
    """The shipped large model, in a replacement for `engines/`. Downloading its encoder copies a local file."""
    engines = tmp_path / "engines"
    shutil.copytree(live_model.directory, engines / "recce-live")
    for module in ("model", "model_set", "catalog", "assembly"):
        monkeypatch.setattr(f"callguard.inference.{module}.get_models_directory", lambda: engines)
    remote = tmp_path / "remote"
    remote.write_bytes(save({"visual.transformer.resblocks.0.attn.out_proj.weight": np.array([[0, 1, 2]], "f4")}))
    monkeypatch.setitem(encoder.ENCODER_SOURCES, "tiny", encoder.EncoderSource("a/b", "c", hash_file(remote), 1))
    monkeypatch.setattr(encoder, "_download_remainder", lambda source, path: remote.rename(path))
    return write_trained_graph(engines / "recce-large", 3)


def run_models(*arguments):
    return CliRunner().invoke(main, ["models", *map(str, arguments)], catch_exceptions=False)


def get_states():
    return {
        entry["name"]: entry["state"] for entry in map(json.loads, run_models("list", "--json").stdout.splitlines())
    }


def compute_logit(model):
    with OpenVinoScorer(model, "fp32") as scorer:
        return scorer.score(CROPS).logits[0]


def test_nothing_but_a_pull_downloads_and_then_both_models_are_the_default(large_directory):
    assert get_states() == {"recce-large": "not_pulled", "recce-live": "ready"}
    assert ModelSet.open().hint == PULL_HINT
    with pytest.raises(CallguardError, match="run `callguard models pull recce-large`"):
        ModelSet.open("recce-large")
    for _ in range(2):
        assert run_models("pull", "recce-large").stdout.endswith("is ready.\n")
    assert get_states() == {"recce-large": "ready", "recce-live": "ready"}
    models = ModelSet.open()
    assert (models.hint, models.large.directory) == (None, large_directory)
    assert compute_logit(models.large) == pytest.approx(3 * 1 + 1 * 2 + 2 * 4)
    onnx.checker.check_model(models.large.weights_path)
    assert ModelSet.open("recce-live").large is None


def test_new_trained_weights_are_assembled_without_a_pull_and_old_graphs_are_evicted(large_directory, cache_directory):
    run_models("pull", "recce-large")
    for gain in range(4, 9):
        write_trained_graph(large_directory, gain)
        assert compute_logit(ModelSet.open().large) == pytest.approx(gain + 10)
    assert len(list(cache_directory.rglob("model.onnx"))) == assembly.MAX_CACHED_GRAPHS


def test_a_deleted_encoder_leaves_the_small_model_and_says_why(large_directory, cache_directory):
    run_models("pull", "recce-large")
    for name in ("encoders", "models"):
        shutil.rmtree(cache_directory / name)
    models = ModelSet.open()
    assert models.large is None
    assert "needs its pretrained encoder" in models.hint


def test_pulling_a_users_directory_does_not_change_the_default(large_directory, tmp_path):
    assert run_models("pull", write_trained_graph(tmp_path / "own", 5)).exit_code == 0
    assert compute_logit(ModelSet.open(tmp_path / "own").large) == pytest.approx(15)
    assert ModelSet.open().large is None


def test_an_unmatched_adapter_is_an_error_and_leaves_no_graph(large_directory, cache_directory):
    write_trained_graph(large_directory, 1, layer="encoder.other")
    result = run_models("pull", "recce-large")
    assert (result.exit_code, "encoder.other.adapter_down" in result.stderr) == (2, True)
    assert not list(cache_directory.rglob("*.onnx"))


def test_an_unknown_name_points_to_the_list(large_directory):
    assert "`callguard models list`" in run_models("pull", "recce-huge").stderr
