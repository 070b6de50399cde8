"""A viewer's bandwidth estimate (REMB), corrected for suspensions of its video."""

import math

VALID_AGE_RANGE_S = (0.8, 3.0)
"""Time since an estimate's first decrease in which it is valid. Earlier it has not converged; later it is stale."""


class BandwidthEstimate:
    """A pause in the video lowers a browser's estimate for many seconds, although the bandwidth is unchanged.

    An estimate that was valid before a pause is therefore a lower bound until the first decrease after the pause.
    """

    def __init__(self, default_bps: int) -> None:
        self._default_bps = default_bps
        self._reported_bps: int | None = None
        self._before_pause_bps = 0
        self._falling_since_s = math.inf
        self._paused_until_s = -math.inf

    @property
    def bitrate_bps(self) -> int:
        """The corrected estimate, or `default_bps` before the first report."""
        return self._default_bps if self._reported_bps is None else max(self._reported_bps, self._before_pause_bps)

    def update(self, bitrate_bps: int, now_s: float) -> bool:
        """Record the reported `bitrate_bps`, and return whether it is below the previous report."""
        previous_bps, self._reported_bps = self._reported_bps or 0, bitrate_bps
        if bitrate_bps > previous_bps:
            self._falling_since_s = math.inf
        elif bitrate_bps < previous_bps and now_s >= self._paused_until_s:
            self._falling_since_s, self._before_pause_bps = min(self._falling_since_s, now_s), 0
        return bitrate_bps < previous_bps

    def pause(self, now_s: float, until_s: float) -> None:
        """Record a pause that starts at `now_s`. Decreases before `until_s` are attributed to it."""
        min_age_s, max_age_s = VALID_AGE_RANGE_S
        is_valid = min_age_s <= now_s - self._falling_since_s <= max_age_s
        self._before_pause_bps = (self._reported_bps or 0) if is_valid else 0
        self._falling_since_s, self._paused_until_s = math.inf, until_s
