"""One participant's record over a whole call. Pure logic on a monotonic clock that the caller supplies."""

import time
from dataclasses import replace

from callguard.analysis.stream_state import NOT_CHECKED
from callguard.incidents.calls import ParticipantRecord
from callguard.incidents.incident import Json
from callguard.incidents.timeline import MAX_SAMPLE_SPAN_S, StateTimeline

MAX_NAMES = 20


class ParticipantStats:
    """Continues from `record`, which is new or was loaded from the log. It outlives leaving and rejoining."""

    def __init__(self, record: ParticipantRecord) -> None:
        self.record = record
        self.timeline = StateTimeline(record.seconds)
        self.is_present = False
        self.verification: Json | None = None
        """The outcome of the last Verify now, for the tile."""
        self._updated_s = 0.0

    def record_join(self, name: str, now_s: float) -> None:
        """Record that the participant joined as `name` or, if they are present, took that name."""
        names = tuple(dict.fromkeys((*self.record.names, name)))[-MAX_NAMES:]
        self.record = replace(self.record, name=name, names=names, left_at_s=None)
        if not self.is_present:
            self.is_present = True
            self.record_state(NOT_CHECKED, None, now_s)

    def record_leave(self, now_s: float) -> None:
        self.timeline.stop(now_s)
        self.record, self.is_present = replace(self.record, left_at_s=time.time()), False

    def record_state(self, state: str, score: float | None, now_s: float) -> None:
        if self.is_present and self.record.is_checked:
            self.timeline.update(state, score, now_s)
            self._updated_s = now_s

    def record_warnings(self, count: int = 1) -> None:
        self.record = replace(self.record, warning_count=self.record.warning_count + count)

    def record_verification(self, result: Json) -> None:
        """Record `result`, a `VerificationResult` as JSON."""
        has_signs = bool(result["signs"])
        self.verification = {"outcome": result["outcome"], "words": result["words"], "has_signs": has_signs}
        self.record = replace(self.record, has_verification_signs=self.record.has_verification_signs or has_signs)

    def get_record(self, now_s: float) -> ParticipantRecord:
        """Return the record with the seconds in each state. Time without results up to `now_s` is not checked."""
        if now_s - self._updated_s > MAX_SAMPLE_SPAN_S:
            self.record_state(NOT_CHECKED, None, now_s)
        return replace(self.record, seconds=self.timeline.seconds) if self.record.is_checked else self.record
