"""Reads weights: callguard's own, and checkpoints in the authors' and DeepfakeBench's layouts."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnx
import safetensors.torch
import torch
from torch import Tensor, nn

from callguard.errors import CallguardError
from callguard.inference.encoder import download_encoder, read_encoder_tensor
from callguard.inference.model import TRAINED_FILE, Model
from callguard.recce.network import Recce

# The authors' trainer may store its best AUC as a NumPy scalar, under NumPy 1's or NumPy 2's constructor name.
_make_scalar = np.float64(0).__reduce__()[0]
_NUMPY_SCALARS: list[Any] = [
    (_make_scalar, "numpy.core.multiarray.scalar"),
    _make_scalar,
    np.dtype,
    np.dtypes.Float32DType,
    np.dtypes.Float64DType,
]


@dataclass(frozen=True)
class Checkpoint:
    """Weights under the names that `Recce` gives them, and the layout in which they were found."""

    weights: dict[str, Tensor]
    layout: Literal["recce", "deepfakebench"]


def read_checkpoint(path: Path) -> Checkpoint:
    """Return the weights in an `.onnx`, a `.safetensors` or a PyTorch checkpoint, executing no code from it."""
    weights = {name.removeprefix("module."): tensor for name, tensor in _read_tensors(path).items()}
    is_bench = "model.fc.weight" in weights
    if is_bench:
        # Beside `model.` lies a second, unused Xception. The head has two logits, of which the second is "fake".
        weights = {name.removeprefix("model."): t for name, t in weights.items() if name.startswith("model.")}
        for name in ("fc.weight", "fc.bias"):
            if len(weights.get(name, ())) == 2:
                weights[name] = weights[name][1:] - weights[name][:1]
    unused = ("encoder.fc.",)  # ImageNet's head.
    weights = {name: tensor for name, tensor in weights.items() if not name.startswith(unused)}
    return Checkpoint(weights, "deepfakebench" if is_bench else "recce")


def load_network(model: Model) -> Recce:
    """Return the network of `model` with its weights."""
    network = Recce(model.card.network)
    trained_path = model.directory / TRAINED_FILE
    if not trained_path.is_file():
        load_weights(network, model.weights_path)
        return network
    load_pretrained_vit(network)
    downloaded = {name: tensor for name, tensor in network.state_dict().items() if name in network.downloaded_names}
    apply_checkpoint(network, Checkpoint(downloaded | read_checkpoint(trained_path).weights, "recce"), trained_path)
    return network


def load_pretrained_vit(network: Recce) -> None:
    """Fill the encoder of `network` from its download, and freeze all of it except the layer norms and adapters."""
    path = download_encoder(network.spec.encoder)
    for name, parameter in network.encoder.named_parameters():
        if ".adapter_" not in name:
            parameter.data.copy_(torch.tensor(read_encoder_tensor(path, name)).reshape(parameter.shape))
            if "norm" not in name:
                parameter.requires_grad_(False)
                network.downloaded_names |= {f"encoder.{name}"}


def load_weights(network: nn.Module, path: Path) -> None:
    """Fill `network` from any file that `read_checkpoint` reads. On a mismatch, `network` is unchanged."""
    apply_checkpoint(network, read_checkpoint(path), path)


def apply_checkpoint(network: nn.Module, checkpoint: Checkpoint, path: Path) -> None:
    """Fill `network` from a `checkpoint` that was read from `path`."""
    expected, actual = _drop_batch_counters(network.state_dict()), _drop_batch_counters(checkpoint.weights)
    mismatches = [
        *(f"lacks {name}" for name in expected if name not in actual),
        *(f"has {name}, which the network lacks" for name in actual if name not in expected),
        *(
            f"has {name} in the shape {tuple(actual[name].shape)} rather than {tuple(tensor.shape)}"
            for name, tensor in expected.items()
            if name in actual and actual[name].shape != tensor.shape
        ),
    ]
    if mismatches:
        more = f" (and differs in {len(mismatches) - 1} more entries)" if len(mismatches) > 1 else ""
        raise CallguardError(f"{path} does not fit this network: it {mismatches[0]}{more}.")
    network.load_state_dict(actual, strict=False)


def _drop_batch_counters(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: tensor for name, tensor in weights.items() if not name.endswith(".num_batches_tracked")}


def _read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        match path.suffix.lower():
            case ".onnx":
                return _read_onnx(path)
            case ".safetensors":
                return safetensors.torch.load_file(path)
            case _:
                return _read_pickled(path)
    except OSError as error:
        raise CallguardError(f"{path} cannot be read: {error.strerror or error}.") from error
    except CallguardError:
        raise
    except Exception as error:  # An unpickler fails on arbitrary bytes with errors of every kind.
        if code := re.search(r"GLOBAL (\S+)", str(error)):
            raise CallguardError(f"{path} was refused, since loading it would run code ({code[1]}).") from error
        raise CallguardError(f"{path} is damaged, or is not a checkpoint.") from error


def _read_onnx(path: Path) -> dict[str, Tensor]:
    """In an exported graph, the initialisers are exactly the network's weights."""
    graph = onnx.load(path, load_external_data=False).graph
    return {entry.name: torch.tensor(onnx.numpy_helper.to_array(entry)) for entry in graph.initializer}


def _read_pickled(path: Path) -> dict[str, Tensor]:
    with torch.serialization.safe_globals(_NUMPY_SCALARS):
        content = torch.load(path, map_location="cpu", weights_only=True)
    if isinstance(content, dict):
        content = content.get("model", content.get("state_dict", content))
    if not isinstance(content, dict) or not all(isinstance(tensor, Tensor) for tensor in content.values()):
        raise CallguardError(f"{path} holds no network's weights.")
    return {str(name): tensor for name, tensor in content.items()}
