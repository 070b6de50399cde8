"""The result of a scan, and the rule that combines its faces into one verdict."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Literal

from callguard.analysis.events import Cue, State

Verdict = Literal["suspect", "no_signs", "cannot_tell", "no_face", "error"]

PASSERBY_FRACTION = 0.25
PASSERBY_RANGE_S = (2.0, 5.0)
"""A passer-by is seen for less than that fraction of the longest-seen face's time, clamped to this range."""


@dataclass(frozen=True)
class FaceResult:
    """One face, over its whole track."""

    id: int
    verdict: State
    score: float | None
    first_warning_s: float | None
    first_seen_s: float
    last_seen_s: float
    seen_s: float
    scored_s: float
    reasons: tuple[str, ...]
    cues: tuple[Cue, ...] = ()
    background: bool = False
    """Whether it is a static image beside a moving face, such as a poster."""


@dataclass(frozen=True)
class ScanResult:
    """One recording. `duration_s` is how much of it was read, and `damage` says why that was not all of it."""

    source: str
    verdict: Verdict
    score: float | None = None
    first_warning_s: float | None = None
    scored_s: float = 0.0
    faces: tuple[FaceResult, ...] = ()
    duration_s: float = 0.0
    reasons: tuple[str, ...] = ()
    damage: str | None = None
    error: str | None = None

    @property
    def cues(self) -> tuple[Cue, ...]:
        """The cues detected on any face, at any time."""
        return tuple(cue for cue in Cue if any(cue in face.cues for face in self.faces))

    def as_json(self) -> dict[str, object]:
        """Return the object that `callguard scan --json` prints."""
        return {"format_version": 1, **asdict(self, dict_factory=_round_times), "cues": self.cues}


def _round_times(fields: list[tuple[str, object]]) -> dict[str, object]:
    return {key: round(value, 3) if key.endswith("_s") and isinstance(value, float) else value for key, value in fields}


def get_primary_faces(faces: Sequence[FaceResult]) -> list[FaceResult]:
    """Return the `faces` that determine a recording's verdict, most suspect first.

    They are all but background images and passers-by. A face with a warning or a cue is never a passer-by.
    """
    foreground = [face for face in faces if not face.background] or faces
    longest_s = max((face.seen_s for face in foreground), default=0)
    low_s, high_s = PASSERBY_RANGE_S
    min_seen_s = min(max(low_s, PASSERBY_FRACTION * longest_s), high_s, longest_s / 2)
    primary = [face for face in foreground if face.seen_s >= min_seen_s or face.verdict is State.SUSPECT or face.cues]
    return sorted(primary, key=lambda face: (face.verdict is not State.SUSPECT, -(face.score or 0)))
