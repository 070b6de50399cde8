"""A live stream of decoded images, analysed on a thread of this process."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from callguard.analysis.engine import Engine
from callguard.analysis.events import Event, GuardStatus, HealthCode
from callguard.api.analysis_thread import AnalysisThread
from callguard.api.base_feed import BaseFeed
from callguard.challenge.observation import Observation
from callguard.challenge.observer import EVERY_FRAME, Observer
from callguard.media.frame import Frame
from callguard.media.image_input import ImageInput, copy_frame, to_frame
from callguard.media.sampler import Sampler
from callguard.workers.large_scheduler import LargeCrop


class Feed(BaseFeed):
    """Created by `Guard.feed`. Its methods may be called from any thread, except for `verify`."""

    def __init__(self, thread: AnalysisThread, name: str, gallery: bool) -> None:
        super().__init__(name, thread.models)
        self._thread, self._sampler = thread, Sampler()
        self._start_s: float | None = None
        self._sample: Frame | None = None
        self._observer: Observer | None = None
        self._interruption: GuardStatus | None = None
        self._wakeup = asyncio.Event()
        self._task = asyncio.create_task(self._analyse_samples(gallery))
        self._task.add_done_callback(self._handle_task_end)

    def put(self, picture: ImageInput | Frame, time_s: float | None = None) -> None:
        """Offer `picture` as the newest frame. `time_s` is its media time, by default the time since the first."""
        frame = picture if isinstance(picture, Frame) else to_frame(picture, 0.0)
        with self._lock:
            if self.closed:
                return
            now_s = self._loop.time()
            if self._start_s is None:
                self._start_s = now_s
            self._health.record_frame(now_s)
            time_s = self._clock.get_frame_time(now_s - self._start_s if time_s is None else time_s, now_s)
            if sample := self._sampler.offer(replace(frame, time_s=time_s, arrival_s=now_s)):
                self.dropped_frames += self._sample is not None
                self._sample = copy_frame(sample)
                self._loop.call_soon_threadsafe(self._wakeup.set)

    def interrupt(self, cause: str) -> None:
        """Report `cause` as the reason why no frames are arriving, until another frame has been analysed."""
        with self._lock:
            self._interruption, self._sample = GuardStatus.from_code(self.name, HealthCode.INTERRUPTED, cause), None
            self._reset_sampler()  # The old sampler could still select the last frame before the gap.

    def observe(self, on_observation: Callable[[Observation], None] | None, face_id: int | None = None) -> None:
        with self._lock:
            super().observe(on_observation)
            self._observer = Observer(face_id) if on_observation else None
            self._reset_sampler()

    def close(self) -> None:
        """End the stream. Its events end after the last sampled frame has been analysed."""
        with self._lock:
            if not self.closed:
                self.closed = True
                self._loop.call_soon_threadsafe(self._wakeup.set)

    async def wait_closed(self) -> None:
        """Wait until the last event has been queued."""
        await asyncio.wait([self._task])

    async def take_large_crop(self) -> LargeCrop | None:
        """Implement `CropSource`."""
        request, self.large_priority = await self._thread.run_job(
            lambda _: (self._pipeline.take_large_request(), self._pipeline.get_large_priority())
        )
        return LargeCrop(request.crop.tobytes(), request.set_result) if request else None

    def _process_frame(self, engine: Engine, frame: Frame) -> tuple[list[Event], float | None]:
        return engine.process_batch([(self._pipeline, frame)]), self._pipeline.get_large_priority()

    def _reset_sampler(self) -> None:
        self._sampler = Sampler(samples_per_s=EVERY_FRAME) if self._observer else Sampler()

    def _get_status(self, now_s: float) -> GuardStatus:
        return self._interruption or super()._get_status(now_s)

    async def _analyse_samples(self, gallery: bool) -> None:
        self._pipeline = pipeline = await self._thread.run_job(Engine.open_pipeline, self.name, gallery)
        while True:
            self._wakeup.clear()
            with self._lock:
                frame, self._sample, interruption, is_closed = self._sample, None, self._interruption, self.closed
            if frame is None:
                if is_closed:
                    return
                await self._wakeup.wait()
                continue
            pipeline.observer = observer = self._observer
            events, self.large_priority = await self._thread.run_job(self._process_frame, frame)
            if observer and observer is self._observer and self._on_observation:
                self._on_observation(observer.observation)
            with self._lock:
                if self._interruption is interruption:
                    self._interruption = None
            for event in events:
                self._publish_event(event)

    def _handle_task_end(self, task: asyncio.Task[None]) -> None:
        self.close()
        self._end_events(None if task.cancelled() else task.exception())
