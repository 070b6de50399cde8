"""The API's entry point for decoded video."""

import asyncio
import math
from collections.abc import AsyncGenerator, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from os import PathLike
from pathlib import Path
from typing import Self
from weakref import WeakSet

from aiortc import MediaStreamTrack

from callguard.analysis.engine import Engine
from callguard.analysis.events import Event, GuardStatus, HealthCode
from callguard.api.analysis_thread import AnalysisThread
from callguard.api.feed import Feed
from callguard.api.track import GuardedTrack
from callguard.errors import CallguardError
from callguard.inference.model_set import ModelSet
from callguard.media.file_reader import open_video
from callguard.media.frame import Frame
from callguard.media.image_input import ImageInput, to_frame
from callguard.media.sampler import sample_frames
from callguard.workers.large_scheduler import LargeModelScheduler
from callguard.workers.process_transport import ProcessWorker, get_decoder_thread_count
from callguard.workers.protocol import LARGE_NICENESS, WorkerSetup


class Guard:
    """Loaded models for any number of streams. Use it in `async with`, and call it on the event loop.

    A stream is one person's camera unless `gallery` is set. On a camera, a new face inherits the evidence of a lost
    one, so leaving the frame does not clear a warning. In a gallery, such as a screen, a new face is another person.
    """

    def __init__(self, model: str | PathLike[str] | None = None, backend: str = "auto") -> None:
        self._model, self._backend = None if model is None else Path(model), backend
        self._resources: AsyncExitStack | None = None
        self._feeds: WeakSet[Feed] = WeakSet()  # An open feed is referenced by its health timer.

    async def __aenter__(self) -> Self:
        self.model_set = await asyncio.to_thread(ModelSet.open, self._model)
        self._large_scheduler: LargeModelScheduler | None = None
        async with AsyncExitStack() as stack:
            self._live_thread = self._offline_thread = AnalysisThread(self.model_set, self._backend)
            stack.push_async_callback(self._live_thread.close)
            if self.model_set.large:  # A recording waits for the large model, which must not delay the feeds.
                self._offline_thread = AnalysisThread(self.model_set, self._backend, is_offline=True)
                stack.push_async_callback(self._offline_thread.close)
            await self._live_thread.run_job(lambda _: None)  # Loads the engine, so that an error is raised here.
            self._resources = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        resources, self._resources, feeds = self._get_resources(), None, list(self._feeds)
        async with resources:
            for feed in feeds:
                feed.close()
            for feed in feeds:
                await feed.wait_closed()

    def file(self, path: str | PathLike[str], *, gallery: bool = True) -> AsyncGenerator[Event, None]:
        """Return the events of the video at `path`, unpaced, for the frames that `callguard scan` samples."""

        def read_file() -> Generator[Frame | Event, None, None]:
            with open_video(Path(path), threads=get_decoder_thread_count(1)) as recording:
                yield from sample_frames(recording.frames())
            if recording.damage:
                yield GuardStatus(str(path), recording.damage, HealthCode.DAMAGED_FILE)

        return _analyse_recording(self._get_offline_thread(), read_file(), str(path), gallery)

    def frames(
        self, frames: Iterable[tuple[ImageInput, float]], name: str = "frames", *, gallery: bool = False
    ) -> AsyncGenerator[Event, None]:
        """Return the events of `frames`, (image, time_s) pairs that are read on another thread with backpressure."""

        def read_frames() -> Generator[Frame, None, None]:
            previous_s = -math.inf
            for image, time_s in frames:
                if not previous_s < time_s < math.inf:
                    raise CallguardError(f"Each time_s must be finite and later than the last, and {time_s} is not.")
                previous_s = time_s
                yield to_frame(image, time_s)

        return _analyse_recording(
            self._get_offline_thread(), (each for each in sample_frames(read_frames())), name, gallery
        )

    def feed(self, name: str = "feed", *, gallery: bool = False) -> Feed:
        """Return a live stream named `name`. If analysis is slow, only its newest frame is kept."""
        resources = self._get_resources()
        if self.model_set.large and not self._large_scheduler:
            setup = WorkerSetup("large", self.model_set, self._backend, niceness=LARGE_NICENESS)
            self._large_scheduler = LargeModelScheduler(setup, ProcessWorker, lambda: self._feeds)
            resources.push_async_callback(self._large_scheduler.close)
        self._feeds.add(feed := Feed(self._live_thread, name, gallery))
        return feed

    def track(self, track: MediaStreamTrack, name: str | None = None, *, gallery: bool = False) -> GuardedTrack:
        """Return a wrapper of the aiortc `track` that analyses video frames as they are read. Audio has no events."""
        return GuardedTrack(track, self.feed(name or track.id, gallery=gallery))

    def _get_resources(self) -> AsyncExitStack:
        if self._resources is None:
            raise CallguardError("The guard is not open: use it inside `async with Guard() as guard`.")
        return self._resources

    def _get_offline_thread(self) -> AnalysisThread:
        self._get_resources()
        return self._offline_thread


async def _analyse_recording(
    thread: AnalysisThread, items: Generator[Frame | Event, None, None], name: str, gallery: bool
) -> AsyncGenerator[Event, None]:
    """Yield the events of `items`, which are read on a separate thread so that a slow source blocks no other stream."""
    pipeline = await thread.run_job(Engine.open_pipeline, name, gallery)
    reader = ThreadPoolExecutor(1, "callguard-reader")
    try:
        while item := await asyncio.wrap_future(reader.submit(lambda: next(items, None))):
            events = (
                await thread.run_job(Engine.process_batch, [(pipeline, item)]) if isinstance(item, Frame) else [item]
            )
            for event in events:
                yield event
    finally:
        reader.submit(items.close)
        reader.shutdown(wait=False)
