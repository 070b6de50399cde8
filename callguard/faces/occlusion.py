"""Detects, in one frame, a face whose eyes or mouth are hidden. The mesh fits under a mask or a hand regardless.

A hidden feature lowers the mesh's confidence, and changes its amount of detail relative to the other features. Only
relative luminance is used, so skin tone, exposure and the colour cast of a crude swap have no direct effect.
"""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from callguard.faces.crop import RgbImage, crop_square, get_bounding_square
from callguard.faces.tracker import Face

WEIGHTS = np.array([-1.286, -0.912, 4.418, 4.011])
BIAS = 12.90
"""The logistic regression that `scripts/measure_quality.py --fit` prints."""

MIN_CONFIDENCE = 15.0
"""The confidence is clamped to this. A crude forgery lowers it too, and must not be rejected for that alone."""

RECHECK_INTERVAL_S = 1.0
RECHECK_CONFIDENCE_DROP = 3.0
"""A face that was not occluded is tested again after that interval, or once its confidence has fallen by this much."""

_SIZE_PX = 64
_FEATURE_POINTS = (
    [33, 133, 159, 145, 160, 158, 153, 144],  # The right eye.
    [263, 362, 386, 374, 387, 385, 380, 373],  # The left eye.
    [61, 291, 13, 14, 0, 17, 37, 267, 84, 314, 81, 311, 178, 402],  # The mouth.
)


class OcclusionGate:
    """Runs `is_occluded` on one face, in the frames in which the result may have changed."""

    def __init__(self) -> None:
        self._clear_s, self._clear_confidence = -math.inf, 0.0

    def check_face(self, image: RgbImage, face: Face, time_s: float) -> bool:
        """Return whether `face` is occluded in `image`, the frame at `time_s`."""
        is_recent = time_s - self._clear_s < RECHECK_INTERVAL_S
        if is_recent and face.confidence > self._clear_confidence - RECHECK_CONFIDENCE_DROP:
            return False
        result = is_occluded(image, face)
        self._clear_s, self._clear_confidence = -math.inf if result else time_s, face.confidence
        return result


def is_occluded(image: RgbImage, face: Face) -> bool:
    """Return whether an eye or the mouth of `face` is hidden in `image`."""
    return bool(WEIGHTS @ compute_occlusion_features(image, face) + BIAS > 0)


def compute_occlusion_features(image: RgbImage, face: Face) -> NDArray[np.float64]:
    """Return the mesh's confidence, the mouth's log detail, and how far the mouth, and an eye, lack detail."""
    square = get_bounding_square(face.points)
    gray = cv2.cvtColor(crop_square(image, square, _SIZE_PX, max_factor=2), cv2.COLOR_RGB2GRAY).astype(np.float32)
    log_gray = np.log(gray + np.float32(0.08 * gray[16:48, 16:48].mean() + 1))
    detail = cv2.blur(np.abs(log_gray - cv2.GaussianBlur(log_gray, (0, 0), 1.5)), (5, 5))
    matrix = square.get_crop_matrix(_SIZE_PX)
    x, y = np.clip((face.points[:, :2] @ matrix[:, :2].T + matrix[:, 2]).round().astype(int), 0, _SIZE_PX - 1).T
    *eyes, mouth = (np.log(detail[y[indices], x[indices]].mean() + 0.004) for indices in _FEATURE_POINTS)
    return np.array([max(face.confidence, MIN_CONFIDENCE), mouth, max(max(eyes) - mouth, 0), max(mouth - min(eyes), 0)])
