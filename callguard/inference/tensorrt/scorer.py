"""The GPU back end: TensorRT computes, and PyCUDA manages the memory and the streams."""

import threading
from contextlib import suppress
from typing import Any

import numpy as np

from callguard.errors import CallguardError
from callguard.inference.cache import lock_path
from callguard.inference.model import CROPS, SCORES, Model
from callguard.inference.scorer import Crops, Logits, Scorer
from callguard.inference.tensorrt.cuda_stream import CudaStreamContext, Launch, run_batches
from callguard.inference.tensorrt.plan_cache import build_plan, get_cache_entry
from callguard.inference.tensorrt.runtime import GpuError, get_first_gpu, load_tensorrt
from callguard.inference.tensorrt.self_test import check_against_cpu


class TensorRtScorer(Scorer):
    """Loads the cached plan, or builds one. Raises `GpuError` unless its scores match the CPU's."""

    def __init__(self, model: Model, cancel: threading.Event | None = None) -> None:
        super().__init__(model)
        self._trt, self._gpu = load_tensorrt(), get_first_gpu()
        self._streams: list[tuple[CudaStreamContext, Launch]] = []
        self._resources: list[Any] = []  # Each must outlive those that follow it.
        self._kernel_cache: Any = None
        self._is_verified = False
        self._kernel_entry = get_cache_entry(model, self._gpu, ".kernels")

        entry = get_cache_entry(model, self._gpu)
        with lock_path(entry.path, cancel):  # On a cold cache one process compiles, and the others load its plan.
            if plan := entry.read():
                with suppress(GpuError):  # The plan is stale, as after a driver change, so it is rebuilt.
                    self._load_plan(plan, self._kernel_entry.read())
                    return
            plan = build_plan(model, self._gpu, cancel)
            self._load_plan(plan, None)
            with suppress(CallguardError):  # A read-only cache only makes the next start slower.
                entry.write(plan)

    @property
    def description(self) -> str:
        return f"{self._trt.version} fp16 on {self._gpu.name}"

    @property
    def is_accelerated(self) -> bool:
        return True

    def _load_plan(self, plan: bytes, kernels: bytes | None) -> None:
        try:
            with self._gpu.use_context():
                self._open_streams(plan, kernels)
            check_against_cpu(self)  # Also the warm-up: TensorRT-RTX compiles its kernels on first use.
            self._is_verified = True
            self._save_kernels()
        except BaseException:
            self.close()
            raise

    def _open_streams(self, plan: bytes, kernels: bytes | None) -> None:
        trt, resources, size = self._trt, self._resources, self.model.card.crop.size_px
        resources.append(runtime := trt.api.Runtime(trt.logger))
        resources.append(engine := trt.check_result(runtime.deserialize_cuda_engine(plan), "load the plan"))
        resources.append(config := trt.check_result(engine.create_runtime_config(), "configure the plan"))
        if trt.is_rtx:
            # Replaying a CUDA graph avoids a launch for each of some hundred small kernels.
            config.cuda_graph_strategy = trt.api.CudaGraphStrategy.WHOLE_GRAPH_CAPTURE
            self._kernel_cache = trt.check_result(config.create_runtime_cache(), "create a kernel cache")
            resources.insert(-1, self._kernel_cache)
            if kernels:
                self._kernel_cache.deserialize(kernels)  # It rejects another driver's kernels, and stays empty.
            trt.check_result(config.set_runtime_cache(self._kernel_cache), "use its kernel cache")
        for _ in range(2):
            context = trt.check_result(engine.create_execution_context(config), "create an execution context")
            shape = (self.model.profile.max_batch, size, size, 3)
            stream = CudaStreamContext(self._gpu.driver, shape, len(self.model.score_outputs))
            self._streams.append((stream, self._bind_buffers(context, stream)))

    def _bind_buffers(self, context: Any, stream: CudaStreamContext) -> Launch:
        """Return the launcher of an execution `context`, which serves only `stream` and its fixed buffers."""
        trt, size = self._trt, self.model.card.crop.size_px
        trt.check_result(context.set_tensor_address(CROPS, int(stream.device_crops)), "bind the input")
        trt.check_result(context.set_tensor_address(SCORES, int(stream.device_scores)), "bind the output")
        current_batch_size = 0

        def launch(batch_size: int) -> None:
            nonlocal current_batch_size
            if batch_size != current_batch_size:
                shape = (batch_size, size, size, 3)
                trt.check_result(context.set_input_shape(CROPS, shape), f"accept a batch of {batch_size}")
                current_batch_size = batch_size
            trt.check_result(context.execute_async_v3(stream.stream.handle), "run the model")

        return launch

    def _save_kernels(self) -> None:
        if self._kernel_cache is not None:
            with suppress(CallguardError), self._gpu.use_context():
                kernels = self._trt.check_result(self._kernel_cache.serialize(), "save its kernels")
                self._kernel_entry.write(bytes(kernels))

    def _run(self, crops: Crops) -> Logits:
        with self._gpu.use_context():
            scores = run_batches(self._streams, crops)
        if not np.isfinite(scores).all():
            raise GpuError("The GPU returned a score that is not finite.")
        return scores.T

    def close(self) -> None:
        if self._is_verified:  # Kernels for the batch sizes in use have been compiled since the load.
            self._is_verified = False
            self._save_kernels()
        streams = [stream for stream, _ in self._streams]
        # After a CUDA error the context rejects every call, and the driver frees everything when the process ends.
        with suppress(GpuError), self._gpu.use_context():
            for stream in streams:
                stream.stream.synchronize()
            self._streams.clear()  # This releases the execution contexts, which the launchers own.
            self._kernel_cache = None
            while self._resources:
                self._resources.pop()
            for stream in streams:
                stream.close()
