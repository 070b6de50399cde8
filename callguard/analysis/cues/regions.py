"""The regions of a square patch around a face, as indices into its pixels."""

import numpy as np
from numpy.typing import NDArray

MARGIN = 1.6
"""A patch's side, in faces."""


class Regions:
    """For patches of one size. `x` and `y` are each pixel's coordinates, in faces from the centre."""

    def __init__(self, size_px: int) -> None:
        self.size_px = size_px
        self.y, self.x = y, x = (np.indices((size_px, size_px), np.float32) - (size_px - 1) / 2) * MARGIN / size_px
        outside = ~self._get_ellipse_mask(0.5, 0.58)
        self.face = np.flatnonzero(self._get_ellipse_mask(0.36, 0.44))
        self.rim = np.flatnonzero(outside & self._get_ellipse_mask(0.75, 0.83))
        """Hair, ears and neck, which move with a face, but which a swap does not alter."""
        self.sides = [np.flatnonzero(outside & side) for side in (x > abs(y), -x > abs(y), y > abs(x), -y > abs(x))]

    def _get_ellipse_mask(self, half_width: float, half_height: float) -> NDArray[np.bool_]:
        return np.asarray((self.x / half_width) ** 2 + (self.y / half_height) ** 2 < 1)


FINE, COARSE = Regions(80), Regions(40)
