"""Detects a recording that is played repeatedly.

A live face is always closer to its recent frames than to frames from many seconds ago. In a loop the reverse holds,
repeatedly, at one delay. That comparison needs no absolute scale, so noise and compression only weaken it, and a
motionless face or a frozen video gives no evidence.
"""

import numpy as np
from numpy.typing import NDArray

from callguard.analysis.cues.fixed_window import WINDOW_PX, WindowCrop

MIN_PERIOD_S = 2.0
MAX_PERIOD_S = 62.0
HISTORY_LENGTH = 360
"""In crops: 72 s of them, and 0.8 MB."""
STEP_S = 0.02
TOLERANCE_STEPS = 2
"""Sampling is random, so a sample is seldom the exact frame that was sampled one period earlier."""
MAX_NEIGHBOUR_AGE_S = 0.7
"""Without a crop this recent, the face's motion cannot be estimated."""

MIN_MOTION = 1.0
"""In gray levels. Less than this is the codec's own periodic noise."""
MAX_MATCH_RATIO = 0.7
MIN_MISMATCH_RATIO = 1.5
"""Both are relative to the distance to the closest recent crop."""
MISMATCH_PENALTY = 1.0
MATCH_DECAY_PER_S = 0.1
MIN_SPAN_S = 2.5

_STEP_COUNT = round(MAX_PERIOD_S / STEP_S) + TOLERANCE_STEPS + 1
_STEP_OFFSETS = np.arange(-TOLERANCE_STEPS, TOLERANCE_STEPS + 1)
_MIN_MATCHES = np.clip(2 * STEP_S * np.arange(_STEP_COUNT), 6, 12)
"""For each delay. A long call has many chances of a false match, so only the shortest loops need few."""


class LoopDetector:
    """Counts the matches at each delay."""

    def __init__(self) -> None:
        self._patches = np.zeros((HISTORY_LENGTH, WINDOW_PX, WINDOW_PX), np.uint8)
        self._times_s = np.full(HISTORY_LENGTH, -np.inf)
        self._windows = np.zeros(HISTORY_LENGTH, np.int64)
        self._crop_count = 0
        self._match_counts = np.zeros(_STEP_COUNT)
        self._first_match_s = np.zeros(_STEP_COUNT)

    def copy_history(self, other: "LoopDetector") -> None:
        """Copy the crops of `other`, but not its match counts."""
        self._patches, self._times_s = other._patches.copy(), other._times_s.copy()
        self._windows, self._crop_count = other._windows.copy(), other._crop_count

    def observe(self, crop: WindowCrop) -> bool:
        """Add `crop` to the history, and return whether it is another match in a detected loop."""
        ages_s, window = crop.time_s - self._times_s, hash(crop.window)
        (comparable,) = np.nonzero((ages_s <= MAX_PERIOD_S) & (self._windows == window))
        self._match_counts = np.maximum(self._match_counts - MATCH_DECAY_PER_S * ages_s.min(), 0)
        is_detected = False
        if comparable.size and ages_s[comparable].min() <= MAX_NEIGHBOUR_AGE_S:
            change = self._patches[comparable, *crop.face].reshape(comparable.size, -1).astype(np.float32)
            change -= crop.patch[crop.face].ravel()
            area = change.shape[1]
            variances = np.einsum("ij,ij->i", change, change) / area - (np.einsum("ij->i", change) / area) ** 2
            is_detected = self._count_matches(crop.time_s, ages_s[comparable], np.sqrt(np.abs(variances)))
        slot, self._crop_count = self._crop_count % HISTORY_LENGTH, self._crop_count + 1
        self._patches[slot], self._times_s[slot], self._windows[slot] = crop.patch.round(), crop.time_s, window
        return is_detected

    def _count_matches(self, time_s: float, ages_s: NDArray[np.float64], distances: NDArray[np.float32]) -> bool:
        counts, is_old = self._match_counts, ages_s >= MIN_PERIOD_S
        motion = distances[~is_old].min()
        steps = np.round(ages_s[is_old] / STEP_S).astype(int)[:, None] + _STEP_OFFSETS
        mismatched = steps[distances[is_old] > MIN_MISMATCH_RATIO * motion]
        counts[mismatched] = np.maximum(counts[mismatched] - MISMATCH_PENALTY, 0)
        if motion < MIN_MOTION:
            return False
        matched = steps[distances[is_old] < MAX_MATCH_RATIO * motion].ravel()
        self._first_match_s[matched[counts[matched] == 0]] = time_s
        counts[matched] = np.minimum(counts[matched] + 1, 2 * _MIN_MATCHES[matched])
        spans_s = time_s - self._first_match_s[matched]
        return bool(np.any((counts[matched] >= _MIN_MATCHES[matched]) & (spans_s >= MIN_SPAN_S)))
