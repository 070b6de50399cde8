"""Compiles a model into a TensorRT plan. `plan_cache` runs this module as a process: DIRECTORY OUTPUT [CAPABILITY]."""

import os
import sys
import threading
from pathlib import Path

from callguard.errors import CallguardError
from callguard.inference.model import CROPS, Model
from callguard.inference.tensorrt.runtime import GpuError, load_tensorrt


def compile_plan(model: Model, capability: str | None) -> bytes:
    """Return the plan of `model` for a compute `capability` such as "89"; with None, for Ampere and later (RTX)."""
    trt = load_tensorrt()
    try:
        from callguard.inference.tensorrt.fp16 import convert_to_fp16
    except ImportError as error:
        raise GpuError(f"Compiling needs {error.name}: install callguard with its `tensorrt` extra.") from error

    builder = trt.api.Builder(trt.logger)
    network = builder.create_network(1 << int(trt.api.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.api.OnnxParser(network, trt.logger)  # It owns the weights, so it must outlive the build.
    trt.check_result(parser.parse(convert_to_fp16(model).SerializeToString()), "read the model")

    size = model.card.crop.size_px
    batch_sizes = (1, model.profile.usual_batch, model.profile.max_batch)
    profile = builder.create_optimization_profile()
    profile.set_shape(CROPS, *[(batch_size, size, size, 3) for batch_size in batch_sizes])
    config = builder.create_builder_config()
    config.add_optimization_profile(profile)
    if trt.is_rtx and (target := getattr(trt.api.ComputeCapability, f"SM{capability}", None)):
        config.num_compute_capabilities = 1
        trt.check_result(config.set_compute_capability(target, 0), "target this GPU")
    return bytes(trt.check_result(builder.build_serialized_network(network, config), "compile the model"))


def _exit_with_parent() -> None:
    """Start a thread that ends this process when the parent's end of the standard input pipe closes."""
    # On Windows, loading a DLL blocks while a read of standard input is pending, so the pipe is moved off it.
    parent_pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def wait_for_eof() -> None:
        os.read(parent_pipe, 1)
        os._exit(2)

    threading.Thread(target=wait_for_eof, daemon=True).start()


if __name__ == "__main__":
    _exit_with_parent()
    directory, output, *capability = sys.argv[1:]
    try:
        Path(output).write_bytes(compile_plan(Model.open(directory), capability[0] if capability else None))
    except CallguardError as error:
        sys.exit(str(error))
