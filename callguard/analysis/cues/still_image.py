"""Detects a face that does not move at all.

A frozen call and a photograph look the same, so their history separates them: a freeze stops a moving face in
position, whereas a photograph is there from the start, or appears with a cut.
"""

import math

import cv2
import numpy as np

from callguard.analysis.cues.fixed_window import WindowCrop
from callguard.analysis.cues.patches import GrayImage

STILL_TIMEOUT_S = 7.5
FREEZE_TIMEOUT_S = 60.0
"""The timeout for a face that was moving. No call recovers from such a freeze, and nobody sits that still."""
MAX_STEP_S = 1.0
"""Time in which no frame arrived does not count as motionless."""

MIN_SHIFT_PX = 0.09
"""In the window's pixels, of which a face spans about 24."""
MIN_LOCAL_CHANGE = 0.3
"""The change in one small area, such as an eye, as a fraction of the face's contrast."""
MIN_CUT_CHANGE = 0.45
"""The change over most of the window that counts as a cut, as a fraction of its contrast."""
MIN_MOTION_COUNT = 2
"""A single change may be the codec refining its first frame."""
MOTION_TIME_CONSTANT_S = 20.0
MIN_OBSERVED_S = 1.2
"""A face is motionless once it has been observed for this long without moving, which is less than a warning needs."""
_RIDGE = 1e-3 * np.eye(4)


class StillImageDetector:
    """Compares each crop with the one in which the face last moved, so that a slow drift accumulates."""

    def __init__(self) -> None:
        self._reference: WindowCrop | None = None
        self._time_s = self._still_s = 0.0
        self._motion_count = self._total_motion_count = 0
        self._recent_motion_count = self._observed_s = 0.0

    @property
    def has_moved(self) -> bool:
        """Whether the face has ever moved."""
        return self._total_motion_count >= MIN_MOTION_COUNT

    @property
    def is_moving(self) -> bool:
        """Whether the face has moved recently."""
        return self._recent_motion_count > MIN_MOTION_COUNT - 0.5

    @property
    def is_motionless(self) -> bool:
        """Whether the face has had time to move, and has not moved recently."""
        return self._observed_s >= MIN_OBSERVED_S and not self.is_moving

    def observe(self, crop: WindowCrop) -> bool:
        """Add `crop`, and return whether the face is a still image."""
        reference, step_s, self._time_s = self._reference, crop.time_s - self._time_s, crop.time_s
        step_s = min(step_s, MAX_STEP_S) if reference else 0.0
        self._observed_s += step_s
        self._recent_motion_count *= math.exp(-step_s / MOTION_TIME_CONSTANT_S)
        if reference is None or reference.window != crop.window:
            self._reference, self._still_s = crop, 0.0
        elif _has_motion(reference, crop):
            self._motion_count = 0 if _is_cut(reference, crop) else self._motion_count + 1
            self._total_motion_count += 1
            self._recent_motion_count += 1
            self._reference, self._still_s = crop, 0.0
        else:
            self._still_s += step_s
        return self._still_s >= (FREEZE_TIMEOUT_S if self._motion_count >= MIN_MOTION_COUNT else STILL_TIMEOUT_S)


def _has_motion(reference: WindowCrop, crop: WindowCrop) -> bool:
    """Return whether the face shifted or changed locally. Noise and coding errors are random, and do neither."""
    mean, change = (reference.patch + crop.patch) / 2, (crop.patch - reference.patch)[crop.face]
    basis = np.ones((4, *change.shape))
    basis[0], basis[1] = (cv2.Sobel(mean, -1, dx, 1 - dx, ksize=1, scale=0.5)[crop.face] for dx in (0, 1))
    basis[2] = mean[crop.face]
    rows = basis.reshape(4, -1)
    shift_y, shift_x, gain, offset = cv2.solve(rows @ rows.T + _RIDGE, rows @ change.reshape(-1, 1))[1].ravel()
    if math.hypot(shift_y, shift_x) > MIN_SHIFT_PX:
        return True
    residual = change - gain * basis[2] - offset
    return cv2.norm(cv2.blur(residual, (3, 2)), cv2.NORM_INF) > MIN_LOCAL_CHANGE * _get_contrast(mean[crop.face])


def _is_cut(reference: WindowCrop, crop: WindowCrop) -> bool:
    """Return whether most of the window changed, and not only the head."""
    change = crop.patch - reference.patch
    is_changed = np.abs(change - cv2.mean(change)[0]) > MIN_CUT_CHANGE * _get_contrast(crop.patch)
    return bool(np.count_nonzero(is_changed) > is_changed.size / 2)


def _get_contrast(patch: GrayImage) -> float:
    return float(cv2.meanStdDev(patch)[1][0, 0]) + 5
