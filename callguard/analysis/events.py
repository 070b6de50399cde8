"""The events that analysis emits, and the enumerations in them."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, Self, TypeAlias

from callguard.media.bitstream import MAX_LIVE_SIZE_PX

Box: TypeAlias = tuple[float, float, float, float]


class State(StrEnum):
    """The classification of a face. There is no "real": the best state is that no signs were found."""

    CHECKING = "checking"
    NO_SIGNS = "no_signs"
    SUSPECT = "suspect"
    CANNOT_TELL = "cannot_tell"


STATES_WORST_FIRST = (State.SUSPECT, State.CANNOT_TELL, State.CHECKING, State.NO_SIGNS)


def get_worst_state(states: Iterable[State]) -> State:
    """Return the most severe of `states`, which must not be empty."""
    return min(states, key=STATES_WORST_FIRST.index)


class Cue(StrEnum):
    """A temporal anomaly. It is a notice, never a warning: alone, it makes a face `cannot_tell`."""

    FLICKER = "flicker"
    LOOPED = "looped"
    STILL_PICTURE = "still_picture"

    @property
    def reason(self) -> str:
        """The text shown to the user."""
        return _CUE_REASONS[self]


_CUE_REASONS = {
    Cue.FLICKER: "the face changed for an instant and changed back, as when a face swap or a filter slips",
    Cue.LOOPED: "the same movements repeat exactly, as in a recording played in a loop",
    Cue.STILL_PICTURE: "the face does not move at all, as in a photograph or a frozen video",
}


def apply_cues(cues: tuple[Cue, ...], state: State) -> State:
    """Return `state`, or `cannot_tell` if there are `cues` and `state` is not `suspect`."""
    return State.CANNOT_TELL if cues and state is not State.SUSPECT else state


class HealthCode(StrEnum):
    """Why a stream is analysed less than it should be, or not at all."""

    RESTARTING = "restarting"
    SLOWED = "slowed"
    PACKET_LOSS = "packet_loss"
    DAMAGED_FILE = "damaged_file"
    STALLED = "stalled"
    OVERLOADED = "overloaded"
    UNDECODABLE = "undecodable"
    QUARANTINED = "quarantined"
    INTERRUPTED = "interrupted"

    @property
    def is_unchecked(self) -> bool:
        """Whether no frame is being analysed, as opposed to fewer frames."""
        return self in _UNCHECKED_CAUSES

    @property
    def message(self) -> str:
        """The text shown to the user."""
        return self.format_message((_DEGRADED_CAUSES | _UNCHECKED_CAUSES)[self])

    def format_message(self, cause: str) -> str:
        """Return the text shown to the user, with `cause` as its explanation."""
        return f"{'not being checked' if self.is_unchecked else 'guard degraded'}: {cause}"


_DEGRADED_CAUSES = {
    HealthCode.RESTARTING: "the analysis stopped, and is restarting",
    HealthCode.SLOWED: "this machine is too busy, so the video is checked less often",
    HealthCode.PACKET_LOSS: "much of the video is lost or damaged, so it is checked less often",
    HealthCode.DAMAGED_FILE: "some of the file could not be read",
}
_UNCHECKED_CAUSES = {
    HealthCode.STALLED: "no video is arriving",
    HealthCode.OVERLOADED: "this machine is too busy",
    HealthCode.UNDECODABLE: "the video cannot be decoded, or is larger than {} x {}".format(*MAX_LIVE_SIZE_PX),
    HealthCode.QUARANTINED: "this video keeps crashing the analysis",
    HealthCode.INTERRUPTED: "the video was interrupted",
}


@dataclass(frozen=True)
class FaceReport:
    """One face in one frame. `box` is left, top, width and height, as fractions of the image."""

    id: int
    box: Box
    state: State
    score: float | None
    """The score pooled over the last seconds, 0 to 1, or None before the face could be scored."""
    reasons: tuple[str, ...] = ()
    """Text for the user: why the state is `suspect` or `cannot_tell`."""
    in_sight: bool = True
    """False for a warned face that is no longer visible. Its warning stays open, but `box` may hold another face."""
    cues: tuple[Cue, ...] = ()
    """The active notices. The text of each is among the `reasons`."""
    inconclusive: bool = False
    """Whether the state is `cannot_tell` because the score is between the two thresholds."""
    too_small: bool = False
    """Whether the face has too few pixels to be scored."""
    background: bool = False
    """Whether it is a static image beside a moving face, such as a poster. It does not set the stream's state."""


@dataclass(frozen=True)
class FrameChecked:
    """A sampled frame was analysed."""

    stream: str
    time_s: float
    faces: tuple[FaceReport, ...]
    models: tuple[str, ...] = ()
    """The names of the models whose scores currently count, the small model first."""


@dataclass(frozen=True)
class WarningChanged:
    """A face's warning was raised or cleared."""

    stream: str
    time_s: float
    face: FaceReport
    change: Literal["raised", "cleared"]


@dataclass(frozen=True)
class GuardStatus:
    """A stream's health changed. `problem` is the text for `code`; both are None once the stream has recovered."""

    stream: str
    problem: str | None
    code: HealthCode | None = None

    @classmethod
    def from_code(cls, stream: str, code: HealthCode | None, cause: str | None = None) -> Self:
        """Return the event for `code`. `cause` replaces the code's default explanation."""
        if code is None:
            return cls(stream, None)
        return cls(stream, code.format_message(cause) if cause else code.message, code)


Event = FrameChecked | WarningChanged | GuardStatus
