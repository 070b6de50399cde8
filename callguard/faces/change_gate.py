"""Skips the search for new faces in a region that has not changed since it was last searched."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from callguard.faces.crop import RgbImage, Square
from callguard.faces.tile_search import Tile

CELL_PX = 16
"""The smallest face that is found covers 2 x 2 whole cells."""
MIN_CHANGE = 6
"""In gray levels, of a cell's mean. Sensor noise and compression stay below it."""
TRACKED_MARGIN = 1.5
"""Changes within this multiple of a tracked face's square belong to that face."""
IMAGE_TIMEOUT_S = 4.0
TILE_TIMEOUT_S = 30.0
"""After these intervals an unchanged region is searched anyway, since the detector may have missed a face."""
_SUBSAMPLING = 4
_KERNEL = np.ones((2, 2), np.uint8)


class ChangeGate:
    """Stores a thumbnail of each region of one stream, as it was when the region was last searched."""

    def __init__(self) -> None:
        self._searches: dict[Tile | None, tuple[float, cv2.typing.MatLike]] = {}

    def should_search(self, image: RgbImage, tile: Tile | None, tracked: list[Square], time_s: float) -> bool:
        """Return whether `tile` of `image`, or all of it if None, needs a search. If so, it counts as searched."""
        left, top, side = tile or (0, 0, max(image.shape))
        thumbnail = _create_thumbnail(image[top : top + side, left : left + side])
        searched_s, previous = self._searches.get(tile, (-math.inf, thumbnail))
        if time_s - searched_s < (TILE_TIMEOUT_S if tile else IMAGE_TIMEOUT_S) and previous.shape == thumbnail.shape:
            is_changed: NDArray[np.uint8] = (cv2.absdiff(thumbnail, previous) >= MIN_CHANGE).astype(np.uint8)
            for face in tracked:
                radius_px = face.side_px * TRACKED_MARGIN / 2
                is_changed[_get_cells(face.y_px - top, radius_px), _get_cells(face.x_px - left, radius_px)] = 0
            if not cv2.erode(is_changed, _KERNEL).any():
                return False
        self._searches[tile] = time_s, thumbnail
        return True


def _create_thumbnail(image: RgbImage) -> cv2.typing.MatLike:
    """Return the mean green level of each cell of `image`."""
    size = max(1, image.shape[1] // CELL_PX), max(1, image.shape[0] // CELL_PX)
    whole_cells = image[: size[1] * CELL_PX : _SUBSAMPLING, : size[0] * CELL_PX : _SUBSAMPLING, 1]
    return cv2.resize(np.ascontiguousarray(whole_cells), size, interpolation=cv2.INTER_AREA)


def _get_cells(centre_px: float, radius_px: float) -> slice:
    return slice(*(max(0, round((centre_px + sign * radius_px) / CELL_PX)) for sign in (-1, 1)))
