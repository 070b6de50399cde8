"""The state of a whole stream, which every view displays. Pure logic on a monotonic clock that the caller supplies."""

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import Final, Literal, TypeAlias

from callguard.analysis.events import (
    STATES_WORST_FIRST,
    Cue,
    Event,
    FaceReport,
    FrameChecked,
    GuardStatus,
    HealthCode,
    State,
)

NOT_CHECKED: Final = "not_checked"
DisplayState: TypeAlias = State | Literal["not_checked"]

RESULT_TIMEOUT_S = 3.0
"""A result older than this is stale, and is not displayed."""
STARTUP_TIMEOUT_S = 8.0
"""How long a new video is `checking` without a first result."""
UNDECIDED_TIMEOUT_S = 20.0
"""Total time at `checking`, across restarts of the video, after which the state is `cannot_tell`."""
INCONCLUSIVE_TIMEOUT_S = 10.0
"""Total time with an inconclusive score after which `stays_inconclusive` is set."""


class StatusCause(StrEnum):
    """What determined a stream's state."""

    FACE = "face"
    NO_FACE = "no_face"
    STARTING = "starting"
    UNDECIDED = "undecided"
    HEALTH = "health"
    CAMERA_OFF = "camera_off"
    NO_VIDEO = "no_video"
    NO_RESULTS = "no_results"


_REASONS = {
    StatusCause.NO_FACE: "no face is in view",
    StatusCause.UNDECIDED: "the face has not stayed in view, or the video on, for long enough to judge",
    StatusCause.CAMERA_OFF: "their camera is off",
    StatusCause.NO_VIDEO: "no video is arriving",
    StatusCause.NO_RESULTS: "no results are coming from the guard",
}


@dataclass(frozen=True)
class StreamStatus:
    """A snapshot of a `StreamState`."""

    state: DisplayState
    cause: StatusCause
    reasons: tuple[str, ...]
    """Text for the user, including `problem`. Empty for `checking` and `no_signs`."""
    cues: tuple[Cue, ...]
    """The notices of the face that determined the state."""
    faces: tuple[FaceReport, ...]
    """Worst first. Empty when the last result is stale."""
    score: float | None
    """The highest score of a face that is not in the background."""
    problem: str | None
    health: HealthCode | None
    warned: bool
    """Whether a warning is open. It stays open while the stream is not checked."""
    inconclusive: bool
    stays_inconclusive: bool
    models: tuple[str, ...]


class StreamState:
    """Combines the events of one source. It outlives the source's streams, so that reconnecting resets nothing."""

    def __init__(self) -> None:
        self.warning_count = 0
        self._warnings: dict[int, FaceReport] = {}
        self._result: FrameChecked | None = None
        self._result_s = self._started_s = -math.inf
        self._health = GuardStatus("", None)
        self._stop_cause: StatusCause | None = StatusCause.NO_VIDEO
        self._undecided_s = self._inconclusive_s = 0.0
        self._previous: tuple[float, StreamStatus] | None = None

    @property
    def open_warnings(self) -> tuple[FaceReport, ...]:
        """The latest report of each face whose warning has not been cleared."""
        return tuple(self._warnings.values())

    def start_video(self, now_s: float) -> None:
        """Record that a stream began, or that the camera was turned on, at `now_s`."""
        if self._stop_cause is not StatusCause.CAMERA_OFF:
            self._health = GuardStatus("", None)
        self._result, self._stop_cause, self._started_s = None, None, now_s

    def stop_video(self, *, camera_off: bool = False) -> None:
        """Record that the stream ended or, with `camera_off`, that it is paused until `start_video`."""
        if not camera_off:
            self._health = GuardStatus("", None)
        self._result, self._stop_cause = None, StatusCause.CAMERA_OFF if camera_off else StatusCause.NO_VIDEO

    def handle_event(self, event: Event, now_s: float) -> None:
        """Apply `event`, which was received at `now_s`."""
        if isinstance(event, GuardStatus):
            self._health = event
        elif isinstance(event, FrameChecked):
            self._result, self._result_s = event, now_s
            self._warnings |= {face.id: face for face in event.faces if face.state is State.SUSPECT}
        elif event.change == "raised":
            self.warning_count += 1
            self._warnings[event.face.id] = event.face
        else:
            self._warnings.pop(event.face.id, None)
        self.get_status(now_s)

    def get_status(self, now_s: float) -> StreamStatus:
        """Return the status at `now_s`, and advance the undecided and inconclusive timers to it."""
        if self._previous:
            previous_s, previous = self._previous
            elapsed_s = min(max(now_s - previous_s, 0.0), RESULT_TIMEOUT_S)
            self._undecided_s += elapsed_s * (previous.state is State.CHECKING)
            self._inconclusive_s += elapsed_s * previous.inconclusive
        faces = self._get_current_faces(now_s)
        foreground = [face for face in faces or () if not face.background]
        worst = foreground[0] if foreground else None
        state, cause = self._classify(worst, faces is not None, now_s)
        if state in (State.NO_SIGNS, State.SUSPECT):
            self._undecided_s = self._inconclusive_s = 0.0
        elif state is State.CHECKING and self._undecided_s >= UNDECIDED_TIMEOUT_S:
            state, cause = State.CANNOT_TELL, StatusCause.UNDECIDED
        worst = worst if cause is StatusCause.FACE else None
        problem = None if cause is StatusCause.CAMERA_OFF else self._health.problem
        inconclusive = state is State.CANNOT_TELL and any(face.inconclusive for face in foreground)
        status = StreamStatus(
            state=state,
            cause=cause,
            reasons=tuple(filter(None, (*(worst.reasons if worst else ()), _REASONS.get(cause), problem))),
            cues=worst.cues if worst else (),
            faces=tuple(faces or ()),
            score=max((face.score for face in foreground if face.score is not None), default=None),
            problem=self._health.problem,
            health=self._health.code,
            warned=bool(self._warnings),
            inconclusive=inconclusive,
            stays_inconclusive=inconclusive and self._inconclusive_s >= INCONCLUSIVE_TIMEOUT_S,
            models=self._result.models if self._result else (),
        )
        self._previous = now_s, status
        return status

    def _get_current_faces(self, now_s: float) -> list[FaceReport] | None:
        """Return the faces of the last result, worst first, or None if that result no longer applies."""
        if not self._result or self._stop_cause is StatusCause.CAMERA_OFF or now_s - self._result_s >= RESULT_TIMEOUT_S:
            return None
        faces = sorted(self._result.faces, key=lambda face: (STATES_WORST_FIRST.index(face.state), not face.cues))
        if self._health.code and self._health.code.is_unchecked:
            return [face for face in faces if face.state is State.SUSPECT] or None
        return faces

    def _classify(self, worst: FaceReport | None, is_current: bool, now_s: float) -> tuple[DisplayState, StatusCause]:
        if self._stop_cause is StatusCause.CAMERA_OFF:
            return NOT_CHECKED, StatusCause.CAMERA_OFF
        if self._health.problem and not (worst and worst.state in (State.SUSPECT, State.CANNOT_TELL)):
            return State.CANNOT_TELL if is_current else NOT_CHECKED, StatusCause.HEALTH
        if worst:
            return worst.state, StatusCause.FACE
        if is_current:
            return State.CANNOT_TELL, StatusCause.NO_FACE
        if self._result:
            return NOT_CHECKED, StatusCause.NO_RESULTS
        if not self._stop_cause and now_s - self._started_s < STARTUP_TIMEOUT_S:
            return State.CHECKING, StatusCause.STARTING
        return NOT_CHECKED, self._stop_cause or StatusCause.NO_RESULTS
