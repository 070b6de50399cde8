"""Converts a model's graph to fp16. TensorRT's networks are strongly typed, so the graph must carry the precision."""

import sys

import numpy as np
import onnx
import onnxscript.optimizer
from onnx import TensorProto, helper, numpy_helper

from callguard.errors import CallguardError
from callguard.inference.assembly import load_onnx
from callguard.inference.model import SCORES, Model


def convert_to_fp16(model: Model) -> onnx.ModelProto:
    """Return a graph from uint8 crops to one fp32 output, `SCORES`, with a column for each of `model.score_outputs`."""
    converted = load_scoring_graph(model)
    _convert_tensors(converted.graph)
    _concatenate_outputs(converted.graph, model.score_outputs)
    return converted


def load_scoring_graph(model: Model) -> onnx.ModelProto:
    """Return the fp32 graph of `model`, pruned to `model.score_outputs`, with its constants folded."""
    original = load_onnx(model.weights_path)
    outputs = [output for output in original.graph.output if output.name in model.score_outputs]
    if len(outputs) != len(model.score_outputs):
        raise CallguardError(f"{model.weights_path} lacks one of the outputs {', '.join(model.score_outputs)}.")
    del original.graph.output[:]
    original.graph.output.extend(outputs)

    # Batch norms are folded into their convolutions while still in fp32, since their variances overflow fp16.
    return onnxscript.optimizer.optimize(original, input_size_limit=sys.maxsize, output_size_limit=sys.maxsize)


def _convert_tensors(graph: onnx.GraphProto) -> None:
    # ONNX requires a Resize's scales in fp32.
    scales = {name for node in graph.node if node.op_type == "Resize" for name in node.input[2:3]}
    for constant in graph.initializer:
        if constant.data_type == TensorProto.FLOAT and constant.name not in scales:
            values = numpy_helper.to_array(constant)
            if np.abs(values).max(initial=0) > np.finfo(np.float16).max:
                raise CallguardError(f"The model cannot run in fp16: {constant.name} is out of range.")
            constant.CopyFrom(numpy_helper.from_array(values.astype(np.float16), constant.name))
    for node in graph.node:
        for attribute in node.attribute:
            if (node.op_type, attribute.name, attribute.i) == ("Cast", "to", TensorProto.FLOAT):
                attribute.i = TensorProto.FLOAT16
    del graph.value_info[:]


def _concatenate_outputs(graph: onnx.GraphProto, names: list[str]) -> None:
    """Replace the outputs `names` with one, which needs only one copy from the GPU."""
    columns = [f"{name}.column" for name in names]
    graph.node.extend(
        helper.make_node("Flatten", [name], [column], axis=1) for name, column in zip(names, columns, strict=True)
    )
    graph.node.append(helper.make_node("Concat", columns, [f"{SCORES}.fp16"], axis=1))
    graph.node.append(helper.make_node("Cast", [f"{SCORES}.fp16"], [SCORES], to=TensorProto.FLOAT))
    del graph.output[:]
    graph.output.append(helper.make_tensor_value_info(SCORES, TensorProto.FLOAT, ["batch", len(names)]))
