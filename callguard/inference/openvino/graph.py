"""Reads and compiles graphs with OpenVINO."""

from functools import cache
from pathlib import Path
from typing import Any

from callguard.errors import CallguardError
from callguard.inference.model import CROPS
from callguard.openvino_loader import openvino


def read_graph(path: Path, outputs: list[str], size_px: int, batch: int = 1) -> Any:
    """Return the ONNX file at `path` as an OpenVINO graph with a static input shape, pruned to `outputs`."""
    try:
        graph = openvino.Core().read_model(path)
    except RuntimeError as error:
        raise CallguardError(f"{path} is corrupt, or is not an ONNX file.") from error
    shape = openvino.PartialShape([batch, size_px, size_px, 3])
    try:
        is_compatible = graph.input(CROPS).partial_shape.compatible(shape)
        results = [graph.output(name).get_node() for name in outputs]
    except RuntimeError:
        is_compatible = False
    if not is_compatible:
        raise CallguardError(f"{path} does not have the crop size {size_px} and the outputs {', '.join(outputs)}.")
    graph.reshape({CROPS: shape})
    return openvino.Model(results, graph.get_parameters())


def create_config(*, bf16: bool = False, threads: int = 1) -> dict[str, object]:
    """Return OpenVINO's CPU settings for a precision and a number of `threads`."""
    return {
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_CPU_PINNING": False,  # Otherwise every worker process is pinned to the same core.
        "INFERENCE_PRECISION_HINT": "bf16" if bf16 else "f32",
    }


def compile_graph(graph: Any, *, bf16: bool = False, threads: int = 1) -> Any:
    """Return an inference request for `graph`. With one thread, it computes on the calling thread."""
    return openvino.Core().compile_model(graph, "CPU", create_config(bf16=bf16, threads=threads)).create_infer_request()


@cache
def has_bf16() -> bool:
    """Return whether the CPU has bf16 instructions: only then is bf16 OpenVINO's default."""
    return bool(openvino.Core().get_property("CPU", "INFERENCE_PRECISION_HINT") == openvino.Type.bf16)
