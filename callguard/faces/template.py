"""Follows a face that has barely changed by aligning a small template, which costs far less than fitting its mesh."""

from typing import NamedTuple

import cv2
import numpy as np

from callguard.faces.crop import Points, RgbImage, Square, crop_square

MIN_CORRELATION = 0.96
"""Above this, the crop is within training's jitter of a fitted mesh's. `scripts/measure_templates.py` measures it."""
MAX_COLOUR_CHANGE = 5.0
"""In levels, of each channel's mean. The correlation ignores colour, which may be what tells two people apart."""
_PATCH_PX, _BORDER_PX, _PATCH_MARGIN = 40, 4, 1.44
"""The template is a patch without its border, so it spans 1.15 faces."""
_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 4, 2e-3)


class _Patch(NamedTuple):
    gray: cv2.typing.MatLike
    mean_colour: cv2.typing.Scalar
    matrix: cv2.typing.MatLike
    """3 x 3, from the image's coordinates to the patch's."""


class FaceTemplate:
    """The face in `square` of `image`, whose mesh is `points`, at `time_s`."""

    def __init__(self, image: RgbImage, points: Points, square: Square, time_s: float) -> None:
        self.time_s = time_s
        self._patch, self._points = _extract_patch(image, square), points

    def find_points(self, image: RgbImage, square: Square) -> Points | None:
        """Return the mesh, moved rigidly onto the face near `square` in `image`, or None if the face has changed."""
        patch, template = (
            _extract_patch(image, square),
            self._patch.gray[_BORDER_PX:-_BORDER_PX, _BORDER_PX:-_BORDER_PX],
        )
        if np.abs(np.subtract(patch.mean_colour, self._patch.mean_colour)).max() > MAX_COLOUR_CHANGE:
            return None
        start = np.array([[1, 0, _BORDER_PX], [0, 1, _BORDER_PX]], np.float32)
        try:
            correlation, warp = cv2.findTransformECC(  # type: ignore[call-overload]
                template, patch.gray, start, cv2.MOTION_EUCLIDEAN, _CRITERIA, None, 3
            )
        except cv2.error:  # It did not converge.
            return None
        if not correlation >= MIN_CORRELATION:
            return None
        to_template = self._patch.matrix - _BORDER_PX * np.array([[0, 0, 1], [0, 0, 1], [0, 0, 0]])
        motion = np.linalg.solve(patch.matrix, np.vstack([warp, (0, 0, 1)]) @ to_template)
        points = self._points.copy()
        points[:, :2] = points[:, :2] @ motion[:2, :2].T + motion[:2, 2]
        return points


def _extract_patch(image: RgbImage, face: Square) -> _Patch:
    square = Square(face.x_px, face.y_px, face.side_px * _PATCH_MARGIN, face.angle_rad)
    crop = crop_square(image, square, _PATCH_PX, max_factor=2)
    matrix = np.vstack([square.get_crop_matrix(_PATCH_PX), (0, 0, 1)])
    return _Patch(cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY), cv2.mean(crop), matrix)
