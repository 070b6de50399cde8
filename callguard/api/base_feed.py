"""What all live streams have in common: the event queue, the clock, health, and verification."""

import asyncio
import threading
from collections.abc import Callable, Iterable
from typing import Self

from callguard.analysis.events import Event, FaceReport, FrameChecked, GuardStatus, State, WarningChanged
from callguard.analysis.health import HealthMonitor
from callguard.api.event_queue import EventQueue
from callguard.challenge.observation import Observation
from callguard.challenge.schedule import Prompt
from callguard.challenge.verification import Verification
from callguard.errors import CallguardError
from callguard.inference.model_set import ModelSet
from callguard.media.bitstream import MediaClock

HEALTH_INTERVAL_S = 0.25


class BaseFeed:
    """An async iterator of one live stream's events. No method waits for the analysis."""

    def __init__(self, name: str, models: ModelSet, warned_faces: Iterable[FaceReport] = ()) -> None:
        self.name = name
        self.closed = False
        self.dropped_frames = 0
        """The number of frames that were dropped before analysis."""
        self.models: tuple[str, ...] = (models.small.card.name,)
        """The names of the models whose scores counted in the last analysed frame."""
        self.warned_faces = tuple(warned_faces)
        """The faces that have an open warning."""
        self.large_priority: float | None = None
        self._model_set = models
        self._loop, self._lock = asyncio.get_running_loop(), threading.Lock()
        self._clock, self._health = MediaClock(), HealthMonitor(self._loop.time())
        self._events, self._status = EventQueue(), GuardStatus(name, None)
        self._on_observation: Callable[[Observation], None] | None = None
        self._health_timer = self._loop.call_later(HEALTH_INTERVAL_S, self._poll_health)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        return await self._events.get()

    @property
    def model(self) -> str:
        """The versions of `models`, joined with `+`, as in `recce-live@3fa9c01b22d7`."""
        return "+".join(model.version for model in self._model_set.members[: len(self.models)])

    @property
    def problem(self) -> str | None:
        """The `problem` of the last `GuardStatus`."""
        return self._status.problem

    @property
    def dropped_events(self) -> int:
        """The number of events that were dropped because the queue was full."""
        return self._events.dropped_count

    def pause(self) -> None:
        """Report that the camera is off on purpose, so that no stall is reported. The next frame resumes the feed."""
        with self._lock:
            self._health.record_pause(self._loop.time())

    def verify(self, on_prompt: Callable[[Prompt], None], face_id: int | None = None) -> Verification:
        """Start and return a challenge of `face_id`, or else of the largest face. Call this on the event loop."""
        if self._on_observation:
            raise CallguardError("A verification of this stream is already running.")
        return Verification(self, on_prompt, face_id)

    def observe(self, on_observation: Callable[[Observation], None] | None, face_id: int | None = None) -> None:
        """Implement `Observable`."""
        self._on_observation = on_observation

    def update_health(self) -> None:
        """Queue a `GuardStatus` if the stream's health has changed."""
        with self._lock:
            status = self._get_status(self._loop.time())
        if status != self._status:
            self._status = status
            self._events.put(status)

    def _get_status(self, now_s: float) -> GuardStatus:
        return GuardStatus.from_code(self.name, self._health.get_code(now_s))

    def _poll_health(self) -> None:
        """Run on a timer, so that an analysis that hangs is reported too."""
        self._health_timer = self._loop.call_later(HEALTH_INTERVAL_S, self._poll_health)
        self.update_health()

    def _publish_event(self, event: Event) -> None:
        if isinstance(event, FrameChecked):
            self.warned_faces = tuple(face for face in event.faces if face.state is State.SUSPECT)
            self.models = event.models or self.models
            with self._lock:
                self._health.record_analysis(self._loop.time())
            self.update_health()
        elif isinstance(event, WarningChanged):  # The worker could exit before it sends the `FrameChecked`.
            others = tuple(face for face in self.warned_faces if face.id != event.face.id)
            self.warned_faces = (*others, event.face) if event.change == "raised" else others
        self._events.put(event)

    def _end_events(self, error: BaseException | None = None) -> None:
        self._health_timer.cancel()
        self._events.close(error)
