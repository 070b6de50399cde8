"""Completes a `trained.onnx` with its pretrained encoder's tensors, without PyTorch.

In `trained.onnx` each pretrained tensor is a graph input named `encoder.<timm key>`. A low-rank adapter is a pair of
unreferenced initialisers, `<layer>.adapter_down` and `<layer>.adapter_up`, whose product is added to `<layer>.weight`.
"""

import shutil
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import numpy_helper

from callguard.atomic_file import write_atomically
from callguard.errors import CallguardError
from callguard.inference.cache import lock_path
from callguard.inference.encoder import find_encoder, read_encoder_tensor
from callguard.inference.model import WEIGHTS_FILE, Model, get_models_directory

_ENCODER_PREFIX = "encoder."
_ADAPTER_SUFFIXES = (".adapter_up", ".adapter_down")
MAX_CACHED_GRAPHS = 4
"""Older assembled graphs are deleted, and are assembled again if their model is opened."""


def load_onnx(path: Path) -> onnx.ModelProto:
    """Return the ONNX model at `path`."""
    try:
        return onnx.load(path, load_external_data=False)
    except DecodeError as error:
        raise CallguardError(f"{path} is corrupt, or is not an ONNX file.") from error


def assemble_model(model: Model, encoder_path: Path | None = None) -> None:
    """Write `model.weights_path` if it is missing. `encoder_path` defaults to the downloaded encoder."""
    with lock_path(model.cache_directory.parent):
        if model.weights_path.is_file():
            return
        encoder_path = encoder_path or find_encoder(model.card.network.encoder)
        if encoder_path is None:
            name = model.directory.name if model.directory.parent == get_models_directory() else model.directory
            raise CallguardError(f"{model.card.name} needs its pretrained encoder: run `callguard models pull {name}`.")
        assemble_graph(model.stored_graph_path, encoder_path, model.weights_path)
        graph_paths = model.cache_directory.parent.glob(f"*/{WEIGHTS_FILE}")
        for stale_path in sorted(graph_paths, key=lambda path: path.stat().st_mtime_ns)[:-MAX_CACHED_GRAPHS]:
            shutil.rmtree(stale_path.parent, ignore_errors=True)


def assemble_graph(trained_path: Path, encoder_path: Path, output_path: Path) -> None:
    """Write the graph at `trained_path` to `output_path`, with the tensors of the checkpoint at `encoder_path`."""
    trained = load_onnx(trained_path)
    graph = trained.graph
    encoder_inputs = [value for value in graph.input if value.name.startswith(_ENCODER_PREFIX)]
    adapter_tensors = [tensor for tensor in graph.initializer if tensor.name.endswith(_ADAPTER_SUFFIXES)]
    adapters = {tensor.name: numpy_helper.to_array(tensor).astype(np.float32) for tensor in adapter_tensors}
    for value in encoder_inputs:
        graph.input.remove(value)
    for tensor in adapter_tensors:
        graph.initializer.remove(tensor)

    with write_atomically(output_path, create_parents=True) as temporary_path, temporary_path.open("wb") as file:
        file.write(trained.SerializeToString())
        for value in encoder_inputs:
            weights = read_encoder_tensor(encoder_path, value.name.removeprefix(_ENCODER_PREFIX))
            expected_shape = tuple(dimension.dim_value for dimension in value.type.tensor_type.shape.dim)
            if weights.shape != expected_shape:
                raise CallguardError(f"{trained_path} expects {value.name} of {expected_shape}, not {weights.shape}.")
            up_name, down_name = (value.name.removesuffix(".weight") + suffix for suffix in _ADAPTER_SUFFIXES)
            if up_name in adapters and down_name in adapters:
                weights = weights + (adapters.pop(up_name) @ adapters.pop(down_name)).reshape(weights.shape)
            initializer = numpy_helper.from_array(weights.astype("f2" if weights.ndim > 1 else "f4"), value.name)
            # Concatenated protobuf messages parse as their merge, so only one tensor is in memory at a time.
            file.write(onnx.ModelProto(graph=onnx.GraphProto(initializer=[initializer])).SerializeToString())
        if adapters:
            raise CallguardError(f"{trained_path} has an adapter that matches no encoder weight: {min(adapters)}.")
