"""The API's entry point for encoded video."""

import asyncio
import math
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Self

from callguard.analysis.events import FaceReport
from callguard.api.encoded_feed import EncodedFeed
from callguard.cluster.client import ClusterClient
from callguard.cluster.transport import RayWorker
from callguard.errors import CallguardError
from callguard.inference.model_set import ModelSet
from callguard.media.bitstream import Codec
from callguard.workers.gpu_service import share_gpu
from callguard.workers.large_scheduler import LargeModelScheduler
from callguard.workers.pool import WorkerPool
from callguard.workers.process_transport import ProcessWorker
from callguard.workers.protocol import LARGE_NICENESS, STREAM_NICENESS, StartWorker, WorkerSetup

RAY_WORKERS_PER_LARGE_WORKER = 4


class GuardPool:
    """Worker processes for any number of live streams. Use it in `async with`.

    `on_stage` receives the seconds that each frame spent in `decode`, `track` and `score`, and in `total` from `feed`
    to its event. `ray` is the address of a Ray cluster for the workers, or `local` to start one.
    """

    def __init__(
        self,
        model: str | PathLike[str] | None = None,
        backend: str = "auto",
        workers: int | None = None,
        *,
        pictures: bool = False,
        on_stage: Callable[[str, float], None] = lambda *_: None,
        ray: str | None = None,
    ) -> None:
        if workers is not None and workers < 1:
            raise CallguardError(f"workers must be at least 1, not {workers}.")
        self.model_set = ModelSet.open(None if model is None else Path(model))
        self.feeds: dict[str, EncodedFeed] = {}
        """The open feeds, by name."""
        self._on_stage, self._closed_feeds_dropped_frames, self._is_open = on_stage, 0, False
        self._cluster = None if ray is None else ClusterClient(ray, self.model_set, backend)
        start_worker: StartWorker = partial(RayWorker, self._cluster) if self._cluster else ProcessWorker
        self._setup = WorkerSetup("streams", self.model_set, backend, pictures, niceness=STREAM_NICENESS)
        self._pool = WorkerPool(self._setup, start_worker, workers, on_stage)

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            if self._cluster:
                stack.push_async_callback(asyncio.to_thread, self._cluster.close)
            else:
                self._pool.setup = await stack.enter_async_context(share_gpu(self._setup))
            await stack.enter_async_context(self._pool)
            if self.model_set.large:
                stack.push_async_callback(self._start_large_scheduler().close)
            self._resources = stack.pop_all()
        self._is_open = True
        return self

    async def __aexit__(self, *_: object) -> None:
        self._is_open = False
        for feed in list(self.feeds.values()):
            feed.close()
        await self._resources.aclose()

    @property
    def model(self) -> str:
        """The versions of the configured models, joined with `+`."""
        return self.model_set.version

    @property
    def models(self) -> tuple[str, ...]:
        """The names of the configured models, small first."""
        return tuple(model.card.name for model in self.model_set.members)

    @property
    def workers(self) -> int:
        """The number of loaded, responsive workers, including the spare."""
        return self._pool.responsive_worker_count

    @property
    def stream_capacity(self) -> int:
        """The number of streams like the current ones that the workers can analyse, from their measured load."""
        return self._pool.stream_capacity

    @property
    def has_capacity(self) -> bool:
        """Whether another stream can be analysed without slowing the open ones. `encoded` does not enforce it."""
        return len(self.feeds) < self.stream_capacity

    @property
    def worker_failures(self) -> int:
        """The number of workers that have exited or hung."""
        return self._pool.failure_count

    @property
    def dropped_frames(self) -> int:
        """The total over all feeds, open and closed."""
        return self._closed_feeds_dropped_frames + sum(feed.dropped_frames for feed in self.feeds.values())

    def encoded(
        self,
        name: str,
        codec: Codec,
        request_keyframe: Callable[[], None],
        *,
        gallery: bool = False,
        warned_faces: Iterable[FaceReport] = (),
    ) -> EncodedFeed:
        """Return a feed for VP8, or for H.264 in Annex B. `request_keyframe` is called when the decoder needs one.

        `warned_faces` resumes the open warnings of the sender's previous feed.
        """
        if not self._is_open:
            raise CallguardError("The pool is not open: use it inside `async with GuardPool() as pool`.")
        if codec not in ("vp8", "h264"):
            raise CallguardError(f"The codec must be vp8 or h264, not {codec}.")
        if name in self.feeds:
            raise CallguardError(f"A stream named {name} is already open.")
        self.feeds[name] = feed = EncodedFeed(
            name,
            self.model_set,
            codec,
            request_keyframe,
            gallery=gallery,
            warned_faces=warned_faces,
            on_stage=self._on_stage,
            on_close=self._remove_feed,
        )
        self._pool.add_stream(feed.assignment)
        return feed

    def _start_large_scheduler(self) -> LargeModelScheduler:
        setup = replace(self._setup, role="large", niceness=LARGE_NICENESS)
        if not self._cluster:
            return LargeModelScheduler(setup, ProcessWorker, self.feeds.values)
        start_worker = partial(RayWorker, self._cluster, reserves_core=False)  # It uses only idle CPU time.
        worker_count = math.ceil(self._pool.worker_count / RAY_WORKERS_PER_LARGE_WORKER)
        return LargeModelScheduler(setup, start_worker, self.feeds.values, worker_count)

    def _remove_feed(self, feed: EncodedFeed) -> None:
        self._closed_feeds_dropped_frames += feed.dropped_frames
        del self.feeds[feed.name]
