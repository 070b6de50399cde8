"""Loads NVIDIA's libraries and opens the GPU, on demand."""

import ctypes
import importlib
import importlib.metadata
import importlib.util
import re
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

from callguard.errors import CallguardError

MIN_TENSORRT_VERSION = (10, 11)
"""The first release of the `tensorrt` package with `create_runtime_config`."""

_CUDA_ERROR_STUB_LIBRARY = 34


class GpuError(CallguardError):
    """The GPU is unavailable, or has failed."""


def _get_tensorrt_version() -> tuple[int, ...]:
    """Return the version of the `tensorrt` package without importing it, as a process can load only one runtime."""
    names = importlib.metadata.packages_distributions().get("tensorrt", [])
    return max((tuple(map(int, re.findall(r"\d+", importlib.metadata.version(name)))) for name in names), default=())


def find_runtime_name() -> str | None:
    """Return the TensorRT package to use, or None. A recent `tensorrt` is preferred, as it supports more GPUs."""
    names = [name for name in ("tensorrt", "tensorrt_rtx") if importlib.util.find_spec(name)]
    if len(names) == 2 and _get_tensorrt_version() < MIN_TENSORRT_VERSION:
        return "tensorrt_rtx"
    return next(iter(names), None)


def is_gpu_extra_installed() -> bool:
    """Return whether the packages for running on a GPU are installed."""
    return bool(importlib.util.find_spec("pycuda") and find_runtime_name())


class TensorRt:
    """A TensorRT package, with the single logger that it allows per process."""

    def __init__(self, name: str) -> None:
        self.api: Any = importlib.import_module(name)
        self.is_rtx = name == "tensorrt_rtx"
        self.version = f"{'TensorRT-RTX' if self.is_rtx else 'TensorRT'} {self.api.__version__}"
        if not hasattr(self.api.ICudaEngine, "create_runtime_config"):
            minimum = "{}.{}".format(*MIN_TENSORRT_VERSION)
            raise GpuError(f"{self.version} is too old: install tensorrt {minimum} or later, or the `gpu` extra.")
        self._errors: deque[str] = deque(maxlen=3)
        api, errors = self.api, self._errors

        class Logger(api.ILogger):  # type: ignore[misc, name-defined]
            def log(self, severity: Any, message: str) -> None:
                if severity in (api.ILogger.Severity.ERROR, api.ILogger.Severity.INTERNAL_ERROR):
                    errors.append(" ".join(message.split()))

        self.logger = Logger()

    def check_result(self, result: Any, action: str) -> Any:
        """Return `result`, or raise GpuError if it is None or False. TensorRT gives the cause only to its logger."""
        cause = "; ".join(self._errors).rstrip(".") or "it gave no cause"
        self._errors.clear()
        if result is None or result is False:
            raise GpuError(f"{self.version} could not {action}: {cause}.")
        return result


@cache
def load_tensorrt() -> TensorRt:
    """Return the installed TensorRT."""
    name = find_runtime_name()
    if name is None:
        raise GpuError("TensorRT is not installed: install callguard with its `gpu` extra.")
    try:
        return TensorRt(name)
    except ImportError as error:
        raise GpuError(f"{name} is installed but cannot be loaded: {error}.") from error


@dataclass(frozen=True)
class Gpu:
    """A device and its primary context, which PyCUDA shares with TensorRT."""

    driver: Any
    """The module `pycuda.driver`."""
    context: Any
    name: str
    capability: tuple[int, int]

    @contextmanager
    def use_context(self) -> Iterator[None]:
        """Make the context current on this thread, and convert CUDA errors to GpuError."""
        try:
            self.context.push()
            try:
                yield
            finally:
                self.context.pop()
        except self.driver.Error as error:
            raise GpuError(f"The GPU failed: {error}.") from error


@cache  # The context is retained for the life of the process: PyCUDA cannot release one from another thread.
def get_first_gpu() -> Gpu:
    """Return the first GPU that `CUDA_VISIBLE_DEVICES` allows."""
    if not importlib.util.find_spec("pycuda"):
        raise GpuError("PyCUDA is not installed: install callguard with its `gpu` extra.")
    try:
        driver = importlib.import_module("pycuda.driver")
    except ImportError as error:
        raise GpuError(f"PyCUDA cannot load NVIDIA's driver: {error}.") from error
    # Without a driver the toolkit's stub may load instead, and PyCUDA crashes when it formats the stub's error.
    if sys.platform == "linux" and ctypes.CDLL("libcuda.so.1").cuInit(0) == _CUDA_ERROR_STUB_LIBRARY:
        raise GpuError("No NVIDIA GPU can be used: libcuda.so.1 is the CUDA toolkit's stub, and not the driver.")
    try:
        driver.init()
        device = driver.Device(0)
        return Gpu(driver, device.retain_primary_context(), device.name(), device.compute_capability())
    except driver.Error as error:
        raise GpuError(f"No NVIDIA GPU can be used: {error}.") from error
