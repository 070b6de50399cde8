"""TensorRT plans: compiled in a child process, and cached by model, runtime and GPU."""

import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from callguard.atomic_file import write_atomically
from callguard.inference.cache import CacheEntry
from callguard.inference.model import Model
from callguard.inference.tensorrt.runtime import Gpu, GpuError, get_first_gpu, load_tensorrt

_PLAN_VERSION = 1
"""Increment it when a change to `fp16` or `compiler` invalidates cached plans."""


def get_cache_entry(model: Model, gpu: Gpu | None, suffix: str = ".plan") -> CacheEntry:
    """Return the cache entry for the plan of `model` on `gpu`, or for another file with the same dependencies."""
    device = (gpu.name, gpu.capability) if gpu else None
    shapes = (model.card.crop.size_px, model.score_outputs, model.profile)
    key = repr((_PLAN_VERSION, shapes, load_tensorrt().version, device))
    return CacheEntry.from_key(key, suffix, model.cache_directory)


def save_plan(model: Model, output: Path | None) -> str:
    """Compile `model` for this machine's GPU, if any, into `output` or else the cache. Returns a line for the user."""
    trt = load_tensorrt()
    try:
        gpu = get_first_gpu()
    except GpuError:
        if not trt.is_rtx:
            raise
        gpu = None
    plan, entry = build_plan(model, gpu), get_cache_entry(model, gpu)
    if output:
        with write_atomically(output, create_parents=True) as temporary_path:
            temporary_path.write_bytes(plan)
    else:
        entry.write(plan)
    target = gpu.name if gpu else "any RTX card from Ampere on, as no GPU was found here"
    return (
        f"Compiled {model.version} with {trt.version} for {target}: {output or entry.path} ({len(plan) / 1e6:.0f} MB)"
    )


def build_plan(model: Model, gpu: Gpu | None, cancel: threading.Event | None = None) -> bytes:
    """Return the plan of `model` for `gpu`. A child process compiles it, so `cancel` works and the memory is freed."""
    version = load_tensorrt().version
    cancel = cancel or threading.Event()
    with tempfile.TemporaryDirectory() as directory:
        plan_path, log_path = Path(directory) / "plan", Path(directory) / "log"
        command = [sys.executable, "-P", "-m", f"{__package__}.compiler", str(model.directory), str(plan_path)]
        if gpu:
            command.append("{}{}".format(*gpu.capability))
        # The child exits when its standard input closes, so it cannot outlive this process.
        with (
            log_path.open("wb") as log_file,
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log_file, stderr=log_file) as child,
        ):
            try:
                while child.poll() is None:
                    if cancel.wait(0.05):
                        raise GpuError("Compiling was cancelled.")
            finally:
                child.kill()
        if child.returncode == 0:
            return plan_path.read_bytes()
        if child.returncode == 1:
            raise GpuError(log_path.read_text(errors="replace").strip().rpartition("\n")[2])
        raise GpuError(f"{version} crashed while compiling the model (status {child.returncode}).")
