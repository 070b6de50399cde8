"""Exports a network to ONNX: the graph that back ends run, and the only copy of the weights."""

import copy
import logging
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxscript.optimizer
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor

from callguard.atomic_file import write_atomically
from callguard.errors import CallguardError
from callguard.inference.model import CROPS, RECONSTRUCTION, TRAINED_FILE, WEIGHTS_FILE
from callguard.inference.openvino.graph import compile_graph, read_graph
from callguard.inference.scorer import Crops
from callguard.inference.synthetic_crops import generate_synthetic_crops
from callguard.recce.adapters import merge_adapters
from callguard.recce.network import Recce
from callguard.recce.scorer import DeployedNetwork

OPSET = 18
_PREFIX = "network."


def export_weights(network: Recce, crop_size_px: int, directory: Path) -> None:
    """Write the graph of `network` into `directory`, once it matches PyTorch's outputs. `network` is unchanged.

    The graph computes in fp32. Its initialisers are the weights under PyTorch's names, stored as fp16 where that loses
    little. A network with a downloaded encoder is written to `TRAINED_FILE`, without the downloaded tensors.
    """
    deployed = DeployedNetwork(copy.deepcopy(network)).cpu().float().to(memory_format=torch.contiguous_format).eval()
    adapters = merge_adapters(deployed.network) if network.downloaded_names else {}
    weights = {name: tensor for name, tensor in deployed.network.state_dict().items() if tensor.is_floating_point()}
    stored = {name: _convert_for_storage(name, tensor) for name, tensor in weights.items()}
    deployed.network.load_state_dict(stored, strict=False)

    crops = generate_synthetic_crops(crop_size_px, 3)
    with torch.no_grad():
        expected = deployed(torch.from_numpy(crops))
    model = _trace_graph(deployed, crops, list(expected))
    _store_weights(model.graph, stored)

    file_name = TRAINED_FILE if network.downloaded_names else WEIGHTS_FILE
    with write_atomically(directory / file_name, create_parents=True) as temporary_path:
        onnx.save(model, temporary_path)
        onnx.checker.check_model(temporary_path)
        _compare_outputs(temporary_path, crops, expected)
        if network.downloaded_names:
            _remove_weights(model.graph, network.downloaded_names)
            for name, tensor in adapters.items():
                model.graph.initializer.append(numpy_helper.from_array(tensor.half().numpy(), name))
            onnx.save(model, temporary_path)


def _convert_for_storage(name: str, tensor: Tensor) -> Tensor:
    if not tensor.isfinite().all():
        raise CallguardError(f"The network cannot be exported: {name} holds a non-finite value.")
    # Batch norms' statistics span more than fp16's range, and are small.
    return tensor.half() if tensor.dim() > 1 and tensor.half().isfinite().all() else tensor


def _trace_graph(deployed: DeployedNetwork, crops: Crops, outputs: list[str]) -> onnx.ModelProto:
    """Return the simplified graph, with each weight as an input so that simplifying neither merges nor renames it."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            deployed,
            (torch.from_numpy(crops),),
            input_names=[CROPS],
            output_names=outputs,
            dynamic_shapes=({0: "batch"},),
            opset_version=OPSET,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    graph = program.model.graph
    for name in sorted(graph.initializers.keys() & deployed.state_dict().keys()):
        value = graph.initializers.pop(name)
        value.const_value = None
        graph.inputs.append(value)
    onnxscript.optimizer.optimize(program.model)
    model: onnx.ModelProto = program.model_proto
    # The exporter's metadata holds stack traces, with the paths of this machine.
    for holder in [model, model.graph, *model.graph.node, *model.graph.input, *model.graph.output]:
        del holder.metadata_props[:]  # type: ignore[attr-defined]
    del model.graph.value_info[:]
    return model


def _store_weights(graph: onnx.GraphProto, weights: dict[str, Tensor]) -> None:
    """Make the weights the graph's only initialisers, each cast to fp32 where the graph took it as an input."""
    nodes = [helper.make_node("Constant", [], [constant.name], value=constant) for constant in graph.initializer]
    for value in graph.input[1:]:
        nodes.append(helper.make_node("Cast", [value.name.removeprefix(_PREFIX)], [value.name], to=TensorProto.FLOAT))
    nodes += graph.node
    del graph.input[1:], graph.initializer[:], graph.node[:]
    graph.node.extend(nodes)
    graph.initializer.extend(numpy_helper.from_array(tensor.numpy(), name) for name, tensor in weights.items())


def _remove_weights(graph: onnx.GraphProto, names: frozenset[str]) -> None:
    """Turn the initialisers with those `names` into graph inputs."""
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name in names:
            tensor = graph.initializer.pop(index)
            graph.input.append(helper.make_tensor_value_info(tensor.name, TensorProto.FLOAT, tensor.dims))


def _compare_outputs(path: Path, crops: Crops, expected: dict[str, Tensor]) -> None:
    request = compile_graph(read_graph(path, list(expected), crops.shape[1], len(crops)))
    for (name, reference), actual in zip(expected.items(), request.infer(crops).to_tuple(), strict=True):
        error = np.abs(actual.astype(np.float32) - reference.float().numpy()).max()
        tolerance = 1 if name == RECONSTRUCTION else 1e-3 * max(1, float(reference.abs().max()))
        if not error <= tolerance:
            raise CallguardError(f"The exported graph's {name} differs from PyTorch's by {error:.3g}.")
