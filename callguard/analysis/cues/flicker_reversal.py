"""Measures whether one sudden change of a face reverses another, in a way that motion does not explain.

Optical flow accounts for a blink, speech or a nod, and leaves only thin edges as a residual. A different face leaves
low-frequency shading, and the same shading when it disappears as when it appeared.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from callguard.analysis.cues.patches import GrayImage, downsample_patches
from callguard.analysis.cues.regions import COARSE, FINE
from callguard.faces.crop import RgbImage

SURROUNDINGS_LIMITS = (3.0, 8.0)
"""In gray levels. One side of the surroundings may reverse by as much as the face does, clamped to this range."""
MIN_TONE_RESIDUAL = 0.55
"""The fraction of a change that remains after the best tone curve."""
MIN_SHADING = 1.2
"""In gray levels. Optical flow is expensive, and this rejects most real motion after the first of three passes."""

_COORDINATES = np.indices((FINE.size_px, FINE.size_px), np.float32).T.copy()


@dataclass(frozen=True)
class ReversalMetrics:
    """What two changes have in common after motion compensation, in gray levels."""

    face: float
    rim: float
    shading: float
    """The low-frequency part of the weaker change."""
    contrast: float
    """The face's standard deviation, for scale."""


def measure_reversal(first_jump: RgbImage, second_jump: RgbImage) -> ReversalMetrics | None:
    """Return the metrics of two jumps, each a pair of consecutive fine patches.

    Return None if they are explained by motion, a cut, packet loss, or a change of exposure or light.
    """
    (before, first), (last, after) = first_jump.astype(np.float32), second_jump.astype(np.float32)
    if _changes_surroundings(before - first, after - last):
        return None
    if min(_get_tone_residual(before, first), _get_tone_residual(last, after)) < MIN_TONE_RESIDUAL:
        return None
    changes, shading = [], math.inf
    for during, outside in ((first, before), (last, after)):
        changes.append(_warp_patch(outside, _compute_flow(during, outside)) - during)
        if (shading := min(shading, _measure_shading(changes[-1]))) < MIN_SHADING:
            return None
    aligned = changes[0], _warp_patch(changes[1], _compute_flow(first, last))
    face, rim = (_get_common_change(*aligned, region) for region in (FINE.face, FINE.rim))
    return ReversalMetrics(face, rim, shading, float(first.take(FINE.face).std()))


def _changes_surroundings(one: GrayImage, other: GrayImage) -> bool:
    low, high = SURROUNDINGS_LIMITS
    limit = min(max(_get_common_change(one, other, FINE.face), low), high)
    return any(_get_common_change(one, other, side) > limit for side in FINE.sides)


def _measure_shading(change: GrayImage) -> float:
    low_pass = cv2.GaussianBlur(downsample_patches(change[None].clip(-20, 20))[0], (0, 0), 1)
    return float(np.median(np.abs(low_pass.take(COARSE.face).astype(np.float32))))


def _compute_flow(one: GrayImage, other: GrayImage) -> GrayImage:
    """Return the coordinates in `other` of each pixel of `one`."""
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    estimator.setFinestScale(0)
    estimator.setPatchSize(12)
    estimator.setPatchStride(6)
    estimator.setGradientDescentIterations(8)
    flow = estimator.calc(one.astype(np.uint8), other.astype(np.uint8), None)  # type: ignore[call-overload]
    return np.asarray(flow + _COORDINATES, np.float32)


def _warp_patch(patch: GrayImage, coordinates: GrayImage) -> GrayImage:
    return np.asarray(cv2.remap(patch, coordinates, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE))


def _get_tone_residual(one: GrayImage, other: GrayImage) -> float:
    bins, change = ((one + other).take(FINE.face) / 32).astype(int), (other - one).take(FINE.face)
    curve = np.bincount(bins, change) / np.maximum(np.bincount(bins), 1)
    return float(np.abs(change - curve[bins]).mean() / (np.abs(change).mean() + 1e-3))


def _get_common_change(one: GrayImage, other: GrayImage, region: NDArray[np.intp]) -> float:
    """Return the mean over `region` of the smaller of two changes, counted as negative where their signs differ."""
    one, other = one.take(region), other.take(region)
    return max(float((np.sign(one * other) * np.minimum(np.abs(one), np.abs(other))).mean()), 0.0)
