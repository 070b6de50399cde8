"""Deduplicates notices for a log or a notification."""

from callguard.analysis.events import Cue, Event, FaceReport, FrameChecked

REPEAT_TIMEOUT_S = 60.0


class NoticeFilter:
    """A notice repeats only after `REPEAT_TIMEOUT_S` of absence, because a face may merely have looked away."""

    def __init__(self) -> None:
        self._active_s: dict[tuple[int, Cue], float] = {}

    def get_new_notices(self, event: Event) -> list[tuple[FaceReport, Cue]]:
        """Return the notices in `event`, the stream's next, that were not recently active."""
        if not isinstance(event, FrameChecked):
            return []
        recent = {key: time_s for key, time_s in self._active_s.items() if event.time_s - time_s < REPEAT_TIMEOUT_S}
        active = [(face, cue) for face in event.faces for cue in face.cues]
        self._active_s = recent | {(face.id, cue): event.time_s for face, cue in active}
        return [(face, cue) for face, cue in active if (face.id, cue) not in recent]
