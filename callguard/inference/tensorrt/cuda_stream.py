"""Pipelines batches through the GPU. Every call here needs the GPU's context to be current."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from callguard.inference.scorer import Crops, Logits

Launch: TypeAlias = Callable[[int], None]
"""Enqueues the computation for a batch of the given size on one stream."""


class CudaStreamContext:
    """A CUDA stream with its own pinned and device buffers, allocated once."""

    def __init__(self, driver: Any, crops_shape: tuple[int, ...], output_count: int) -> None:
        self._driver = driver
        self.max_batch = crops_shape[0]
        self.stream = driver.Stream()
        self._done = driver.Event(driver.event_flags.DISABLE_TIMING)
        self._pinned_crops = driver.pagelocked_empty(crops_shape, np.uint8)
        self._pinned_scores = driver.pagelocked_empty((self.max_batch, output_count), np.float32)
        self.device_crops = driver.mem_alloc(self._pinned_crops.nbytes)
        self.device_scores = driver.mem_alloc(self._pinned_scores.nbytes)
        self._batch_size = 0

    def start_batch(self, crops: Crops, launch: Launch) -> None:
        """Enqueue the upload of `crops`, then `launch`, then the download, without waiting."""
        self._batch_size = batch_size = len(crops)
        self._pinned_crops[:batch_size] = crops
        self._driver.memcpy_htod_async(self.device_crops, self._pinned_crops[:batch_size], self.stream)
        launch(batch_size)
        self._driver.memcpy_dtoh_async(self._pinned_scores[:batch_size], self.device_scores, self.stream)
        self._done.record(self.stream)

    def finish_batch(self) -> Logits:
        """Wait for the batch, and return a row of scores for each of its crops."""
        self._done.synchronize()
        return np.array(self._pinned_scores[: self._batch_size])

    def close(self) -> None:
        """Free the buffers. The stream must be idle."""
        self.device_crops.free()
        self.device_scores.free()
        del self._pinned_crops, self._pinned_scores, self._done, self.stream


def run_batches(streams: list[tuple[CudaStreamContext, Launch]], crops: Crops) -> Logits:
    """Return a row of scores for each of `crops`. Batches alternate over `streams`, so uploads overlap compute."""
    batch_size = streams[0][0].max_batch
    pending: list[CudaStreamContext] = []
    scores = []
    for index, start in enumerate(range(0, len(crops), batch_size)):
        if len(pending) == len(streams):
            scores.append(pending.pop(0).finish_batch())
        stream, launch = streams[index % len(streams)]
        stream.start_batch(crops[start : start + batch_size], launch)
        pending.append(stream)
    return np.concatenate(scores + [stream.finish_batch() for stream in pending])
