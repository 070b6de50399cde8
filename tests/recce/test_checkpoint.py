import os
import zipfile

import numpy as np
import pytest
import safetensors.torch
import torch

from callguard.errors import CallguardError
from callguard.inference.card import NetworkSpec
from callguard.recce.checkpoint import load_weights, read_checkpoint
from callguard.recce.network import Recce

SPEC = NetworkSpec(encoder="mobilenetv2_035")
IMAGENET_HEAD = {"encoder.fc.weight": torch.zeros(10, 4), "encoder.fc.bias": torch.zeros(10)}


@pytest.fixture(scope="module")
def weights():
    return Recce(SPEC).state_dict()


def load_state(path):
    network = Recce(SPEC)
    load_weights(network, path)
    return network.state_dict()


@pytest.mark.parametrize("best", [torch.tensor(0.9), np.float64(0.9), np.float32(0.9)], ids=repr)
def test_the_authors_layout(tmp_path, weights, best):
    training_state = {"optimizer": {"state": {}, "param_groups": [{"lr": 2e-4}]}, "step": 9000, "eval_metric": "AUC"}
    torch.save({"model": weights | IMAGENET_HEAD, "best_metric": best, **training_state}, tmp_path / "best.bin")
    torch.testing.assert_close(load_state(tmp_path / "best.bin"), weights)
    assert read_checkpoint(tmp_path / "best.bin").layout == "recce"


def test_a_scalar_pickled_by_numpy_1(tmp_path, weights):
    torch.save({"model": weights, "best_metric": np.float64(0.9)}, tmp_path / "new.bin")
    with zipfile.ZipFile(tmp_path / "new.bin") as new, zipfile.ZipFile(tmp_path / "old.bin", "w") as old:
        for name in new.namelist():
            old.writestr(name, new.read(name).replace(b"numpy._core.", b"numpy.core."))
    assert b"numpy.core.multiarray" in (tmp_path / "old.bin").read_bytes()
    torch.testing.assert_close(load_state(tmp_path / "old.bin"), weights)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("bare.pt", torch.save),
        ("before-zip.pt", lambda weights, path: torch.save(weights, path, _use_new_zipfile_serialization=False)),
        ("parallel.pt", lambda weights, path: torch.save({f"module.{k}": v for k, v in weights.items()}, path)),
        ("weights.SAFETENSORS", safetensors.torch.save_file),
    ],
)
def test_a_bare_state_dict(tmp_path, weights, name, save):
    save(weights, tmp_path / name)
    torch.testing.assert_close(load_state(tmp_path / name), weights)


@pytest.mark.parametrize("prefix", ["", "module."])
def test_deepfakebenchs_two_logits_become_one_with_the_same_probability(tmp_path, weights, prefix):
    head = torch.nn.Linear(weights["fc.weight"].shape[1], 2)
    theirs = weights | IMAGENET_HEAD | {"fc.weight": head.weight.data, "fc.bias": head.bias.data}
    theirs = {f"model.{name}": tensor for name, tensor in theirs.items()} | {"backbone.conv1.weight": torch.zeros(3)}
    torch.save({prefix + name: tensor for name, tensor in theirs.items()}, tmp_path / "recce_best.pth")

    ours = load_state(tmp_path / "recce_best.pth")
    features = torch.randn(5, head.in_features)
    logit = torch.nn.functional.linear(features, ours["fc.weight"], ours["fc.bias"])[:, 0]
    torch.testing.assert_close(logit.sigmoid(), head(features).softmax(1)[:, 1])
    assert read_checkpoint(tmp_path / "recce_best.pth").layout == "deepfakebench"


def test_pickled_code_is_refused_and_not_run(tmp_path, weights):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"model": weights, "step": MakesAFolder()}, tmp_path / "bad.bin")
    with pytest.raises(CallguardError, match="would run code"):
        read_checkpoint(tmp_path / "bad.bin")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["a.bin", "a.onnx", "a.safetensors"])
@pytest.mark.parametrize(
    "content", [None, b"", b"hello, world", b"PK\x03\x04 cut short", b"\x80\x02X\x01\0\0\0\xff", b"J"]
)
def test_a_file_that_is_no_checkpoint_raises_a_clear_error(tmp_path, name, content):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(CallguardError, match=name):
        load_state(tmp_path / name)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda weights: weights.pop("fc.bias"), "lacks fc.bias"),
        (lambda weights: weights.update(extra=torch.zeros(1)), "has extra"),
        (lambda weights: weights.update({"fc.bias": torch.zeros(3)}), r"fc.bias in the shape \(3,\)"),
        (lambda weights: weights.update(step=3), "holds no network's weights"),
    ],
)
def test_a_mismatch_is_named_and_the_network_is_unchanged(tmp_path, weights, change, cause):
    changed = dict(weights)
    change(changed)
    torch.save(changed, tmp_path / "other.pt")
    network = Recce(SPEC)
    before = network.fc.weight.clone()
    with pytest.raises(CallguardError, match=cause):
        load_weights(network, tmp_path / "other.pt")
    assert torch.equal(network.fc.weight, before)
