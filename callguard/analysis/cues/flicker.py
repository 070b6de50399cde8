"""Detects a face that changes between two frames, and soon changes back, while its surroundings do not.

That is how a live face swap fails: when its detector misses, the real face shows for a few frames. So this runs on
every frame, not only the sampled ones, and must be cheap. A linear fit finds the jumps, and only a pair of jumps that
may reverse each other is measured with optical flow.
"""

import math
import statistics
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from callguard.analysis.cues.flicker_reversal import measure_reversal
from callguard.analysis.cues.patches import GrayImage, downsample_patches
from callguard.analysis.cues.regions import COARSE
from callguard.faces.crop import RgbImage

MAX_STEP_S = 0.15
"""Over a longer step, such as a stall, a real face changes as much as a swap does."""
MAX_REPEAT_CHANGE = 0.3
"""In gray levels, as the mean over the face. A frame that changes less repeats its predecessor, as in a screen capture
of a slower video, and the step continues to the next frame."""
MAX_FLICKER_S = 1.5
MIN_JUMP = 2.3
"""In gray levels. It is the median over the face, so a blink or speech counts for little."""
MIN_JUMP_RATIO = 1.2
"""A jump's size over the median step's."""
MIN_PREFILTER_SCORE = 0.8
"""A real face passes the prefilter in about one sample in fifteen."""
MIN_LOG_ODDS = 1.0
"""Above that of every real `train` clip, at its own frame rate, at half of it, and with frames dropped."""
MIN_CONTRAST = 13.0
"""The minimum in those clips. A face with less contrast does not get a lower threshold."""
_BASELINE_STEP_COUNT, _MEDIAN_STEP_COUNT = 4, 8

_DIAGONAL = np.eye(8)
_AFFINE = np.stack([np.ones_like(COARSE.x), COARSE.x, COARSE.y]).reshape(3, -1).take(COARSE.face, axis=1)
_NEIGHBOURS = COARSE.face + np.array([0, 1, COARSE.size_px, -1, -COARSE.size_px])[:, None]


@dataclass(frozen=True)
class _Jump:
    step_index: int
    time_s: float
    step_s: float
    size: float
    patches: RgbImage
    pattern: GrayImage
    """The fit's residual, with its outliers clipped, at unit length."""


@dataclass(frozen=True)
class _JumpPair:
    first: _Jump
    second: _Jump
    baseline_motion: float
    """The largest step just before the jumps, or between them."""

    @property
    def duration_s(self) -> float:
        return self.second.time_s - self.first.time_s

    @cached_property
    def prefilter_score(self) -> float:
        """A cheap estimate. The head may have moved, so the patterns are compared at offsets of up to 2 px."""
        fits = cv2.matchTemplate(self.first.pattern[6:-6, 8:-8], self.second.pattern[8:-8, 10:-10], cv2.TM_CCORR)
        abruptness = _log_levels(min(self.first.size, self.second.size)) - _log_levels(self.baseline_motion)
        return abruptness - 2 * float(fits.min()) - self.duration_s / 2

    @property
    def log_odds(self) -> float:
        """Of a flicker, by logistic regression on the corpus's `train` clips: see docs/cues.md."""
        if (reversal := measure_reversal(self.first.patches, self.second.patches)) is None:
            return -math.inf
        return (
            11.1
            + 3.6 * _log_levels(reversal.face)
            + 5.55 * _log_levels(reversal.shading)
            - 1.35 * _log_levels(reversal.rim)
            - 2.25 * _log_levels(self.baseline_motion)
            - 4.05 * _log_levels(max(reversal.contrast, MIN_CONTRAST))
            - 3.4 * self.duration_s
            - 54 * max(self.first.step_s, self.second.step_s)
        )


class FlickerDetector:
    """Stores the recent jumps, and searches them for one that a new jump reverses."""

    def __init__(self) -> None:
        self._step_sizes: deque[float] = deque(maxlen=128)
        self._jumps: deque[_Jump] = deque(maxlen=8)
        self._step_count = 0
        self._repeated_s = 0.0

    def observe(self, times_s: Sequence[float], patches: RgbImage) -> bool:
        """Return whether a flicker ends in `patches`, the fine patches of consecutive frames at `times_s`."""
        coarse = downsample_patches(patches)
        residuals = _compute_residuals(coarse)
        changes = np.abs(np.diff(coarse.reshape(len(coarse), -1).take(COARSE.face, axis=1), axis=0)).mean(axis=1)
        is_detected = False
        for index, size in enumerate(np.sort(np.abs(residuals))[:, COARSE.face.size // 2].tolist()):
            time_s, step_s = times_s[index + 1], times_s[index + 1] - times_s[index] + self._repeated_s
            if changes[index] < MAX_REPEAT_CHANGE:
                self._repeated_s = step_s
                continue
            self._repeated_s = 0.0
            is_jump = size >= MIN_JUMP and step_s <= MAX_STEP_S and size >= MIN_JUMP_RATIO * self._get_median_step()
            self._step_sizes.append(size)
            self._step_count += 1
            if is_jump:
                pattern = _create_pattern(residuals[index], size)
                jump = _Jump(self._step_count, time_s, step_s, size, patches[index : index + 2].copy(), pattern)
                is_detected |= self._is_reversal(jump)
                self._jumps.append(jump)
        return is_detected

    def _get_median_step(self) -> float:
        return statistics.median(list(self._step_sizes)[-_MEDIAN_STEP_COUNT:] or [0]) + 0.3

    def _is_reversal(self, second: _Jump) -> bool:
        pairs = [
            _JumpPair(first, second, self._get_baseline_motion(first))
            for first in self._jumps
            if second.time_s - first.time_s <= MAX_FLICKER_S
        ]
        best = max(pairs, key=lambda pair: pair.prefilter_score, default=None)
        return best is not None and best.prefilter_score > MIN_PREFILTER_SCORE and best.log_odds > MIN_LOG_ODDS

    def _get_baseline_motion(self, first: _Jump) -> float:
        """Return the largest step just before the jump `first`, or between it and the newest step."""
        sizes, index = list(self._step_sizes), first.step_index - self._step_count - 1
        return max(sizes[index - _BASELINE_STEP_COUNT : index] + sizes[index + 1 : -1], default=math.inf)


def _log_levels(levels: float) -> float:
    """Return the logarithm of gray `levels`, offset so that a fraction of a level changes it little."""
    return math.log(levels + 0.3)


def _compute_residuals(patches: GrayImage) -> GrayImage:
    """Return, for each step between `patches`, the face's change after the best affine motion, gain and offset."""
    neighbours = patches.reshape(len(patches), -1).take(_NEIGHBOURS, axis=1)
    sums, change = neighbours[1:] + neighbours[:-1], neighbours[1:, 0] - neighbours[:-1, 0]
    gradients, intensity = sums[:, 1:3] - sums[:, 3:], sums[:, 0]
    basis = np.ones((len(change), 8, COARSE.face.size), np.float32)
    basis[:, :6] = (gradients[:, :, None] * _AFFINE).reshape(len(change), 6, -1)
    basis[:, 6] = intensity - intensity.mean(axis=1, keepdims=True)
    normal = basis @ basis.transpose(0, 2, 1)
    coefficients = np.linalg.solve(normal + (1e-5 * normal + 0.01) * _DIAGONAL, basis @ change[..., None])
    return np.asarray(change - (coefficients.astype(np.float32).transpose(0, 2, 1) @ basis)[:, 0], np.float32)


def _create_pattern(residual: GrayImage, size: float) -> GrayImage:
    pattern = np.zeros((COARSE.size_px, COARSE.size_px), np.float32)
    clipped = np.clip(residual, -2.5 * size, 2.5 * size)
    pattern.flat[COARSE.face] = clipped / np.linalg.norm(clipped)
    return pattern
