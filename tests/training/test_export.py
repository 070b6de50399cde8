import copy

import numpy as np
import pytest
import torch

from callguard.errors import CallguardError
from callguard.inference.card import NetworkSpec
from callguard.inference.openvino.graph import compile_graph, read_graph
from callguard.inference.synthetic_crops import generate_synthetic_crops
from callguard.recce import attention
from callguard.recce.checkpoint import load_weights
from callguard.recce.network import Recce
from callguard.training.export import export_weights


@pytest.fixture
def network(tiny_model):
    network = Recce(tiny_model.card.network)
    load_weights(network, tiny_model.weights_path)
    return network


def test_weights_round_trip_and_the_network_is_unchanged(tmp_path):
    spec = NetworkSpec(encoder="mobilenetv2_035", reconstruction=False, graph_reasoning=False, guided_attention=False)
    network = Recce(spec).train()
    network.encoder.bn1.running_var[:2] = torch.tensor([1e-9, 1e6])  # Neither fits fp16.
    before = copy.deepcopy(network.state_dict())
    export_weights(network, 64, tmp_path)
    assert network.training
    torch.testing.assert_close(network.state_dict(), before, rtol=0, atol=0)

    load_weights(reloaded := Recce(spec), tmp_path / "model.onnx")
    torch.testing.assert_close(reloaded.state_dict(), before, rtol=1e-3, atol=1e-7)
    assert torch.equal(reloaded.encoder.bn1.running_var, before["encoder.bn1.running_var"])
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]


@pytest.mark.parametrize("batch", [1, 5])
def test_the_graph_takes_bytes_and_any_batch(tiny_model, network, batch):
    crops = generate_synthetic_crops(64, batch)
    with torch.no_grad():
        expected = network.eval()(torch.from_numpy(crops).permute(0, 3, 1, 2) / 127.5 - 1)
    graph = read_graph(tiny_model.weights_path, ["logit", "kind_logit", "reconstruction"], 64, batch)
    logit, kind_logit, image = compile_graph(graph).infer(crops).to_tuple()
    np.testing.assert_allclose(logit, expected.logit, atol=1e-3)
    np.testing.assert_allclose(kind_logit, expected.kind_logit, atol=1e-3)
    np.testing.assert_allclose(image, (expected.reconstruction.permute(0, 2, 3, 1) + 1) * 127.5, atol=0.6)


def test_the_file_is_half_size_and_names_no_path(tiny_model, network):
    content = tiny_model.weights_path.read_bytes()
    assert len(content) < 0.7 * sum(4 * parameter.numel() for parameter in network.parameters())
    assert b".py" not in content


def test_a_graph_that_differs_from_pytorch_does_not_replace_the_old_file(tmp_path, network, monkeypatch):
    original = attention.compute_sampled_error
    monkeypatch.setattr(attention, "compute_sampled_error", lambda *arguments: 9 * original(*arguments))
    (tmp_path / "model.onnx").write_text("old")
    with pytest.raises(CallguardError, match="differs from PyTorch"):
        export_weights(network, 64, tmp_path)
    assert (tmp_path / "model.onnx").read_text() == "old"


def test_a_diverged_network_is_refused(tmp_path, network):
    network.fc.bias.data[0] = torch.nan
    with pytest.raises(CallguardError, match=r"fc\.bias"):
        export_weights(network, 64, tmp_path)
