"""Shares the large model among live streams.

The model runs in its own process at the lowest priority: one copy serves all workers, and unlike a thread, a starved
process holds no interpreter lock. A crop is requested only when that process is idle, so no queue can build up.
"""

import asyncio
import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol

from callguard.errors import CallguardError
from callguard.workers.protocol import (
    ScoreReply,
    ScoreRequest,
    StartWorker,
    WorkerSetup,
)
from callguard.workers.supervisor import SupervisedWorker, supervise_worker

logger = logging.getLogger(__name__)

POLL_INTERVAL_S = 0.05
MIN_CPU_PRIORITY = 0.9
"""On a CPU, this limits a decided face to about one score a second, and an undecided face to about three."""
GPU_BATCH_SIZE = 16
SCORE_TIMEOUT_S = 120.0


@dataclass(frozen=True)
class LargeCrop:
    """The RGB bytes of one crop, and the callback that receives its raw logit."""

    data: bytes
    set_logit: Callable[[float], None]


class CropSource(Protocol):
    """A live stream that has faces for the large model."""

    closed: bool
    large_priority: float | None
    """Its pipeline's latest `get_large_priority()`."""

    async def take_large_crop(self) -> LargeCrop | None:
        """Return the crop with the highest priority, or None if there is none now."""


class LargeModelScheduler:
    """Runs `worker_count` workers for `setup`, and gives each the highest-priority faces of `get_sources()`."""

    def __init__(
        self,
        setup: WorkerSetup,
        start_worker: StartWorker,
        get_sources: Callable[[], Iterable[CropSource]],
        worker_count: int = 1,
    ) -> None:
        self._get_sources = get_sources
        self._sources_in_flight: set[CropSource] = set()
        self._tasks = [
            asyncio.create_task(supervise_worker(start_worker, setup, self._score_crops, _log_error))
            for _ in range(worker_count)
        ]

    async def close(self) -> None:
        """Stop the workers."""
        for task in self._tasks:
            task.cancel()
        await asyncio.wait(self._tasks)

    async def _score_crops(self, worker: SupervisedWorker) -> None:
        """Keep `worker` supplied with batches, and deliver its logits."""
        is_accelerated = False
        while True:
            sources = await self._reserve_sources(is_accelerated)
            try:
                crops = list(filter(None, await asyncio.gather(*(source.take_large_crop() for source in sources))))
                if crops:
                    worker.send(ScoreRequest([crop.data for crop in crops]))
                    reply = await worker.receive(SCORE_TIMEOUT_S)
                    assert isinstance(reply, ScoreReply)
                    is_accelerated = reply.is_accelerated
                    for crop, logit in zip(crops, reply.logits, strict=True):
                        crop.set_logit(logit)
            finally:
                self._sources_in_flight.difference_update(sources)

    async def _reserve_sources(self, is_accelerated: bool) -> list[CropSource]:
        """Wait until a source is due, and return those of the next batch, marked as in flight."""
        min_priority, batch_size = (0.0, GPU_BATCH_SIZE) if is_accelerated else (MIN_CPU_PRIORITY, 1)
        while True:
            priorities = {
                source: priority
                for source in self._get_sources()
                if (priority := source.large_priority) is not None
                and priority >= min_priority
                and not (source.closed or source in self._sources_in_flight)
            }
            if sources := sorted(priorities, key=priorities.__getitem__, reverse=True)[:batch_size]:
                self._sources_in_flight.update(sources)
                for source in sources:
                    source.large_priority = None
                return sources
            await asyncio.sleep(POLL_INTERVAL_S)


def _log_error(error: CallguardError) -> None:
    logger.warning("The large model is not running, so the small one is used alone until it restarts. %s", error)
