"""Tracks the missing packets of an RTP stream, and schedules NACKs for them."""

from callguard.rtc.rtp import unwrap_counter

MAX_MISSING = 512
LOSS_TIMEOUT_S = 1.5
NACK_INTERVAL_S = 0.09
MAX_REORDER_DELAY_S = 0.06


class NackTracker:
    """Unwraps sequence numbers into indexes, and rejects duplicates."""

    def __init__(self) -> None:
        self.highest = -1
        self.missing: dict[int, float] = {}
        """Time at which each missing index was detected, oldest first."""
        self.expected = 0
        self._nacked_s: dict[int, float] = {}
        self._reorder_delay_s = 0.0
        """Recent reordering delay. A NACK sent sooner would cause a needless retransmission."""

    def accept(self, sequence: int, now_s: float, *, is_retransmission: bool = False) -> int | None:
        """Return the index of `sequence`, or None for a duplicate or a packet that has timed out."""
        if sequence == self.highest + 1 & 0xFFFF:
            self.highest += 1
            self.expected += 1
            self._reorder_delay_s *= 0.999
            return self.highest
        if self.highest < 0:
            self.highest, self.expected = sequence, 1
            return sequence
        index = unwrap_counter(sequence, self.highest, 16)
        if index <= self.highest:
            if (since_s := self.missing.pop(index, None)) is None:
                return None
            if not is_retransmission and now_s - since_s < MAX_REORDER_DELAY_S:
                self._reorder_delay_s = max(self._reorder_delay_s, now_s - since_s)
            return index
        if len(self.missing) + index - self.highest > MAX_MISSING:
            self.missing.clear()  # A keyframe is cheaper than this many retransmissions.
        else:
            self.missing.update(dict.fromkeys(range(self.highest + 1, index), now_s))
        self.expected += index - self.highest
        self.highest = index
        return index

    def collect_nacks(self, now_s: float) -> list[int]:
        """Return the indexes to NACK at `now_s`, and forget those missing for over `LOSS_TIMEOUT_S`."""
        self.missing = {index: since_s for index, since_s in self.missing.items() if now_s - since_s < LOSS_TIMEOUT_S}
        recent = {index: at_s for index, at_s in self._nacked_s.items() if now_s - at_s < NACK_INTERVAL_S}
        due = [
            index
            for index, at_s in self.missing.items()
            if index not in recent and now_s - at_s >= self._reorder_delay_s
        ]
        self._nacked_s = recent | dict.fromkeys(due, now_s)
        return due
