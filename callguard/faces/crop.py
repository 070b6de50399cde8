"""The one face crop, shared by training and inference."""

import math
from dataclasses import dataclass
from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

RgbImage: TypeAlias = NDArray[np.uint8]
"""Height x width x 3, RGB."""

Points: TypeAlias = NDArray[np.float32]
"""The 468 points of MediaPipe's Face Mesh, one row each: x, y and perhaps depth, in pixels of the image."""

OUTER_EYE_CORNERS = (33, 263)


@dataclass(frozen=True)
class CropSpec:
    """The framing that a model expects. `margin` is the crop's side over the longer side of the mesh."""

    size_px: int = 192
    margin: float = 1.0
    level_eyes: bool = True
    lift: float = 0.0
    """Upward shift of the centre along the face's vertical axis, as a fraction of the crop's side."""

    def __repr__(self) -> str:
        """Return the text that keys cached crops, which omits a `lift` of zero."""
        lift = f", lift={self.lift}" if self.lift else ""
        return f"CropSpec(size_px={self.size_px}, margin={self.margin}, level_eyes={self.level_eyes}{lift})"


@dataclass(frozen=True)
class Square:
    """A square of an image, rotated clockwise about its centre."""

    x_px: float
    y_px: float
    side_px: float
    angle_rad: float = 0.0

    def get_crop_matrix(self, size_px: int) -> NDArray[np.float64]:
        """Return the 2 x 3 matrix that maps image coordinates to a crop of this square at `size_px`."""
        scale = size_px / self.side_px
        cos, sin = scale * math.cos(self.angle_rad), scale * math.sin(self.angle_rad)
        centre = (size_px - 1) / 2
        return np.array(
            [
                [cos, sin, centre - cos * self.x_px - sin * self.y_px],
                [-sin, cos, centre + sin * self.x_px - cos * self.y_px],
            ]
        )


def get_bounding_square(points: Points, margin: float = 1.0, *, level_eyes: bool = True) -> Square:
    """Return the square around the mesh `points`, scaled by `margin`, and rotated with the eyes if `level_eyes`."""
    eye_axis = points[OUTER_EYE_CORNERS[1], :2] - points[OUTER_EYE_CORNERS[0], :2]
    angle = math.atan2(eye_axis[1], eye_axis[0]) if level_eyes else 0.0
    rotation = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
    rotated = rotation @ points[:, :2].T
    low, high = rotated.min(axis=1), rotated.max(axis=1)
    x, y = rotation.T @ ((low + high) / 2)
    return Square(float(x), float(y), max(float((high - low).max()) * margin, 1.0), angle)


def crop_square(image: RgbImage, square: Square, size_px: int, *, max_factor: int = 4) -> RgbImage:
    """Return `square` of `image` at `size_px`, supersampled by up to `max_factor`, with the border replicated."""
    # Bilinear sampling aliases when it shrinks, and aliasing looks like a generator's artefacts.
    factor = min(max_factor, 1 if square.side_px < 1.25 * size_px else 2 if square.side_px < 2.5 * size_px else 4)
    side = size_px * factor
    crop = cv2.warpAffine(image, square.get_crop_matrix(side), (side, side), borderMode=cv2.BORDER_REPLICATE)
    if factor > 1:
        crop = cv2.resize(crop, (size_px, size_px), interpolation=cv2.INTER_AREA)
    return np.asarray(crop, dtype=np.uint8)


def apply_crop_spec(image: RgbImage, square: Square, spec: CropSpec) -> RgbImage:
    """Return the crop of `image` for `square`, a face's bounding square at margin 1, with the framing of `spec`."""
    side_px, angle_rad = square.side_px * spec.margin, square.angle_rad
    x_px = square.x_px + spec.lift * side_px * math.sin(angle_rad)
    y_px = square.y_px - spec.lift * side_px * math.cos(angle_rad)
    return crop_square(image, Square(x_px, y_px, side_px, angle_rad), spec.size_px)


def crop_face(image: RgbImage, points: Points, spec: CropSpec) -> RgbImage:
    """Return the face at `points` in `image`, framed by `spec`."""
    return apply_crop_spec(image, get_bounding_square(points, level_eyes=spec.level_eyes), spec)
