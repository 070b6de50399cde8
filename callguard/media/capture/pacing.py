"""Keeps a source's frames in step with the wall clock. Pure logic."""

MAX_LAG_S = 1.0
MAX_GAP_S = 2.0
MIN_IDLE_S = 0.1


class RealTimePacer:
    """Paces a source that can be read faster than real time: a file or a segmented stream."""

    def __init__(self) -> None:
        self._offset_s: float | None = None

    def get_delay_s(self, media_s: float, now_s: float) -> float:
        """Return how long to delay the frame stamped `media_s`. A timestamp jump or a stall resets the offset."""
        if self._offset_s is None or not -MAX_LAG_S <= media_s + self._offset_s - now_s <= MAX_GAP_S:
            self._offset_s = now_s - media_s
        return max(0.0, media_s + self._offset_s - now_s)


class LagLimiter:
    """Drops packets of a live source that arrives faster than it is decoded, so that latency stays bounded.

    Timestamps alone do not show lag, because the sender's clock may be slow. A reader that blocks has no lag.
    """

    def __init__(self) -> None:
        self._offset_s: float | None = None
        self._blocked_s = 0.0
        self._is_dropping = False

    def should_drop(self, media_s: float, now_s: float, blocked_s: float, *, is_keyframe: bool) -> bool:
        """Return whether to drop a packet whose read blocked for `blocked_s`. Decoding resumes at a keyframe."""
        self._blocked_s += blocked_s
        if self._offset_s is None or self._blocked_s >= MIN_IDLE_S or now_s - media_s < self._offset_s:
            self._offset_s, self._blocked_s = now_s - media_s, 0.0
        self._is_dropping = now_s - media_s - self._offset_s > MAX_LAG_S or (self._is_dropping and not is_keyframe)
        return self._is_dropping
