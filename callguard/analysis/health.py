"""Diagnoses whether a live stream is being analysed. Pure logic on arrival times."""

import math
from collections import deque

from callguard.analysis.events import HealthCode
from callguard.media.sampler import SAMPLES_PER_S

STALL_TIMEOUT_S = 3.0
MAX_GAP_S = 2.0
"""Frames that arrive for longer than this without an analysis are reported."""
OVERLOAD_GAP_S = 6.0
"""A gap caused by load is `SLOWED` up to this length, and `OVERLOADED` beyond it."""
WINDOW_S = 4.0
RECOVERY_S = 8.0
"""An episode of overload ends after this long at the full rate, so that fluctuating load is reported once."""

BUSY_CODES = (HealthCode.SLOWED, HealthCode.OVERLOADED)


class HealthMonitor:
    """Compares arriving frames with analysed frames, so that a gap is reported whatever its cause."""

    def __init__(self, now_s: float) -> None:
        self._last_frame_s = now_s + STALL_TIMEOUT_S  # Allows time to connect.
        self._flow_start_s = now_s
        self._first_unanalysed_s: float | None = None
        self._pause_s: float | None = None
        self._damage_s = self._backlog_s = self._gap_s = self._busy_s = -math.inf
        self._frame_times_s: deque[float] = deque(maxlen=round(WINDOW_S * SAMPLES_PER_S))
        """The arrival times of as many frames as should be analysed."""
        self._analysis_times_s: deque[float] = deque(maxlen=round(WINDOW_S * SAMPLES_PER_S))
        self._code: HealthCode | None = None
        self._has_new_analysis = False

    def record_frame(self, now_s: float) -> None:
        """Record that a frame arrived."""
        if not self._frame_times_s or now_s - self._last_frame_s > STALL_TIMEOUT_S:
            self._flow_start_s, self._first_unanalysed_s = now_s, None
        if self._pause_s is not None and now_s - self._pause_s > 1:  # Frames in flight still arrive after a pause.
            self._pause_s = None
        if self._first_unanalysed_s is None:
            self._first_unanalysed_s = now_s
        self._last_frame_s = now_s
        if not self._frame_times_s or now_s - self._frame_times_s[-1] >= 0.9 / SAMPLES_PER_S:
            self._frame_times_s.append(now_s)

    def record_analysis(self, now_s: float) -> None:
        """Record that a frame was analysed."""
        self._first_unanalysed_s, self._has_new_analysis = None, True
        self._analysis_times_s.append(now_s)

    def record_damage(self, now_s: float) -> None:
        """Record that a frame was lost in transit, or could not be decoded."""
        self._damage_s = now_s

    def record_backlog(self, now_s: float) -> None:
        """Record that frames were dropped for lack of CPU time. As a cause, this takes precedence over damage."""
        self._backlog_s = now_s

    def record_pause(self, now_s: float) -> None:
        """Record that the camera was turned off on purpose."""
        self._pause_s = now_s

    def record_interruption(self, now_s: float) -> None:
        """Record that the stream has no worker."""
        self._code, self._has_new_analysis = HealthCode.RESTARTING, False
        self._flow_start_s, self._first_unanalysed_s = now_s, None

    def get_code(self, now_s: float) -> HealthCode | None:
        """Return the stream's health issue at `now_s`, or None. An issue ends only after another analysis."""
        if self._pause_s is not None and (not self._frame_times_s or now_s - self._last_frame_s > 0.5):
            self._code = None
            return None
        code = self._diagnose(now_s)
        if code in BUSY_CODES:
            self._busy_s = now_s
        if self._code in BUSY_CODES and code in (None, HealthCode.SLOWED) and now_s - self._busy_s < RECOVERY_S:
            code = self._code if now_s - self._gap_s < WINDOW_S else HealthCode.SLOWED
        if code:
            self._code, self._has_new_analysis = code, False
        elif self._has_new_analysis:
            self._code = None
        return self._code

    def _diagnose(self, now_s: float) -> HealthCode | None:
        if now_s - self._last_frame_s > STALL_TIMEOUT_S:
            return HealthCode.STALLED
        is_damaged = now_s - self._damage_s < WINDOW_S <= now_s - self._backlog_s
        gap_s = 0.0 if self._first_unanalysed_s is None else self._last_frame_s - self._first_unanalysed_s
        if gap_s > MAX_GAP_S:
            if is_damaged:
                return HealthCode.UNDECODABLE
            self._gap_s = now_s
            return HealthCode.OVERLOADED if gap_s > OVERLOAD_GAP_S else HealthCode.SLOWED
        expected_count, actual_count = (
            sum(now_s - time_s < WINDOW_S for time_s in times_s)
            for times_s in (self._frame_times_s, self._analysis_times_s)
        )
        min_fraction = 0.7 if self._code in (*BUSY_CODES, HealthCode.PACKET_LOSS) else 0.5
        # The last window of a stream that has stopped would otherwise count as slow.
        is_flowing = now_s - self._flow_start_s >= WINDOW_S and now_s - self._last_frame_s < 0.5
        if is_flowing and actual_count < min_fraction * expected_count - 1:
            return HealthCode.PACKET_LOSS if is_damaged else HealthCode.SLOWED
        return None
