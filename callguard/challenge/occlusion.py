"""Estimates occlusion from pixels, because the mesh may either continue or fail under a hand.

Intensity is sampled at the mesh points, which follow turns and expressions, and is correlated with a recent reference.
Skin colour is not used, so a hand is indistinguishable from any other occluder.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from callguard.challenge.observation import MAX_CLEAR_OCCLUSION
from callguard.faces.crop import Points, RgbImage, Square, crop_square, get_bounding_square

REFRESH_INTERVAL_S = 0.5
MAX_REFERENCE_AGE_S = 4.0
"""After this, any frontal view replaces the reference: the lighting may have changed, or glasses been put on."""
MIN_SCENE_CORRELATION = 0.4
"""For the region that holds the top of the head and the background beside it."""
_FACE_PX, _MAX_SHIFT_PX = 64, 4

_FloatArray = NDArray[np.float32]


@dataclass(frozen=True)
class _Reference:
    time_s: float
    points: Points
    """In image widths, so that they are independent of the resolution."""
    inner_mask: NDArray[np.bool_]
    intensities: _FloatArray
    upper_region: _FloatArray


class OcclusionEstimator:
    """Compares each frame with a recent clear view of the face."""

    def __init__(self) -> None:
        self._reference: _Reference | None = None

    def update(self, image: RgbImage, time_s: float, points: Points | None, *, is_frontal: bool) -> tuple[float, bool]:
        """Return `occlusion` and `is_scene_stable` for `image`. `points` is None if the face was not found."""
        reference, width_px, occlusion, is_scene_stable = self._reference, image.shape[1], 0.0, True
        if reference:
            # A hand can displace the mesh, and the face can move, so a match at either position is accepted.
            meshes = [reference.points * width_px, *([] if points is None else [points])]
            scene = max(_correlate(_crop_upper_region(image, mesh), reference.upper_region) for mesh in meshes)
            samples = (_sample_intensities(image, mesh)[reference.inner_mask] for mesh in meshes)
            occlusion = 1 - max(0.0, *(_correlate(sample, reference.intensities) for sample in samples))
            is_scene_stable = scene >= MIN_SCENE_CORRELATION
        age_s = time_s - reference.time_s if reference else math.inf
        max_age_s = REFRESH_INTERVAL_S if occlusion < MAX_CLEAR_OCCLUSION / 2 else MAX_REFERENCE_AGE_S
        if points is not None and is_frontal and age_s >= max_age_s:
            mask = _get_inner_mask(points)
            region = _crop_upper_region(image, points)[_MAX_SHIFT_PX:, _MAX_SHIFT_PX:-_MAX_SHIFT_PX]
            self._reference = _Reference(
                time_s, points / width_px, mask, _sample_intensities(image, points)[mask], region
            )
        return occlusion, is_scene_stable


def _crop_gray(image: RgbImage, square: Square, size_px: int) -> _FloatArray:
    return np.asarray(cv2.cvtColor(crop_square(image, square, size_px), cv2.COLOR_RGB2GRAY), np.float32)


def _get_crop_coordinates(points: Points) -> _FloatArray:
    matrix = get_bounding_square(points).get_crop_matrix(_FACE_PX)
    return np.asarray(points[:, :2] @ matrix[:, :2].T + matrix[:, 2], np.float32)


def _get_inner_mask(points: Points) -> NDArray[np.bool_]:
    """Return which `points` are on the eyes, nose and mouth. Contour points would sample the background."""
    return np.asarray(np.hypot(*((_get_crop_coordinates(points) / _FACE_PX - 0.5) / (0.33, 0.42)).T) < 1)


def _sample_intensities(image: RgbImage, points: Points) -> _FloatArray:
    """Return the intensities at `points`, band-passed to remove the lighting gradient that a hand would share."""
    gray = _crop_gray(image, get_bounding_square(points), _FACE_PX)
    detail = cv2.GaussianBlur(gray, (0, 0), 1.5) - cv2.GaussianBlur(gray, (0, 0), 8)
    x, y = np.clip(_get_crop_coordinates(points).round().astype(int), 0, _FACE_PX - 1).T
    return np.asarray(detail[y, x, None], np.float32)


def _crop_upper_region(image: RgbImage, points: Points) -> _FloatArray:
    """Return the region above the face at `points`, which an arm from below or from the side does not cover."""
    return _crop_gray(image, get_bounding_square(points, 2.0, level_eyes=False), 40)[:15]


def _correlate(patch: _FloatArray, template: _FloatArray) -> float:
    """Return the highest normalised correlation of `template` over all its positions in `patch`."""
    return float(cv2.matchTemplate(patch, template, cv2.TM_CCOEFF_NORMED).max())
