"""The stored record of a call and its participants. Times are Unix seconds."""

import time
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from callguard.incidents.incident import Json

CallKind: TypeAlias = Literal["call", "meeting", "scan", "watch"]


@dataclass(frozen=True)
class CallRecord:
    """A relay call, a meeting in another application, or one run of `scan` or `watch`."""

    room: str
    title: str = ""
    kind: CallKind = "call"
    created_at_s: float = field(default_factory=time.time)
    starts_at_s: float | None = None
    """The planned start."""
    started_at_s: float | None = None
    ended_at_s: float | None = None
    links_expire_s: int = 0
    verify_policy: str = "manual"
    operator: str = ""
    """The name of the operator who created the call."""
    model: str = ""
    """The version of the models in use."""
    model_results: Json = field(default_factory=dict)
    """The `results` of the model's card, so that a report gives the error rates that applied at the time."""

    @property
    def time_s(self) -> float:
        """The time by which calls are sorted: the actual start, else the planned start, else the creation."""
        return self.started_at_s or self.starts_at_s or self.created_at_s


@dataclass(frozen=True)
class ParticipantRecord:
    """One participant over a whole call, including reconnections."""

    room: str
    id: str
    name: str
    names: tuple[str, ...] = ()
    """Every name that the participant used."""
    role: str = "guest"
    browser: str | None = None
    """A hash that is equal for the tabs of one browser."""
    joined_at_s: float = field(default_factory=time.time)
    left_at_s: float | None = None
    seconds: dict[str, float] = field(default_factory=dict)
    """The time in each state, including `not_checked`. Empty for a host, a scanned file, and a version 1 log."""
    warning_count: int = 0
    false_positive_count: int = 0
    """The number of warnings whose latest review is `false_positive`."""
    has_verification_signs: bool = False
    earlier: tuple[Json, ...] = ()
    """Earlier warnings in this call that may be about the same person, each with the `name` used then."""
    verdict: str | None = None
    """The verdict on a scanned file."""

    @property
    def is_checked(self) -> bool:
        """Whether the role is one whose video is analysed."""
        return self.role not in ("host", "viewer")

    @property
    def outcome(self) -> str:
        """The state that summarises the call. `no_signs` requires that state for half the time, `checking` aside."""
        if self.warning_count or self.has_verification_signs or self.seconds.get("suspect"):
            return "suspect"
        if self.verdict:
            return self.verdict
        no_signs_s, cannot_tell_s = self.seconds.get("no_signs", 0), self.seconds.get("cannot_tell", 0)
        if no_signs_s and no_signs_s >= cannot_tell_s + self.seconds.get("not_checked", 0):
            return "no_signs"
        return "cannot_tell" if no_signs_s or cannot_tell_s or self.seconds.get("checking") else "not_checked"


class TraceSample(NamedTuple):
    """The state at one time, with the score if there is one."""

    time_s: float
    score: float | None
    state: str


class StoredCall(NamedTuple):
    call: CallRecord
    participants: list[ParticipantRecord]
