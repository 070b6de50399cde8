"""Schedules the detector over tiles. Its input is 192 px, so the small faces of a large screen need many passes."""

import math
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from callguard.faces.crop import RgbImage, Square
from callguard.faces.detector import FaceDetector

TILE_PX = 400
"""The detector finds a face of 48 px in a tile of this size, and misses one in five at 640. Above 1440p, tiles grow."""
OVERLAP_FRACTION = 0.15
SWEEP_PERIOD_S = 3.0
"""Every tile is searched once in this time, a few in each frame."""
SLOW_SWEEP_PERIOD_S = 12.0
"""The period up to 720p, where a pass over the whole image finds the faces that are large enough to score, and for a
close-up of one person, where small new faces are rare."""
CLOSE_UP_FRACTION = 0.25
"""A lone face that spans this fraction of the image's shorter side is a close-up."""


class Tile(NamedTuple):
    """A square region of an image."""

    left_px: int
    top_px: int
    side_px: int


@lru_cache(maxsize=16)
def get_tiles(width_px: int, height_px: int) -> tuple[Tile, ...]:
    """Return overlapping tiles that cover an image, largest first, at each scale that a whole-image pass misses."""

    def get_offsets(length_px: int, side_px: int) -> list[int]:
        range_px = max(length_px - side_px, 0)
        step_count = math.ceil(range_px / (side_px * (1 - OVERLAP_FRACTION)))
        return [round(range_px * step / max(step_count, 1)) for step in range(step_count + 1)]

    longer_px = max(width_px, height_px)
    fine_px = max(TILE_PX, longer_px * TILE_PX // 2560)
    sides = [side for side in (fine_px * 5 // 2, fine_px) if longer_px > 1.5 * side]
    return tuple(
        Tile(x, y, side) for side in sides for y in get_offsets(height_px, side) for x in get_offsets(width_px, side)
    )


def detect_in_tile(detector: FaceDetector, image: RgbImage, tile: Tile) -> list[Square]:
    """Return the faces in `tile`, in the coordinates of `image`."""
    left, top, side = tile
    return [
        Square(face.x_px + left, face.y_px + top, face.side_px, face.angle_rad)
        for face in detector.detect(image[top : top + side, left : left + side])
    ]


def detect_close_up(detector: FaceDetector, image: RgbImage) -> list[Square]:
    """Return the faces in a padded copy of `image`. Without padding, the detector misses a face that fills it."""
    scale = 96 / max(image.shape[:2])
    padded = np.pad(_resize_image(image, scale), ((48, 48), (48, 48), (0, 0)))
    return [
        Square((face.x_px - 48) / scale, (face.y_px - 48) / scale, face.side_px / scale, face.angle_rad)
        for face in detector.detect(padded)
    ]


def detect_rotated(detector: FaceDetector, image: RgbImage) -> list[Square]:
    """Return the faces of `image` that are sideways or upside down, which the detector mostly misses."""
    scale = min(1.0, TILE_PX / max(image.shape[:2]))
    small = _resize_image(image, scale)
    faces = []
    for quarter_turns in (1, 2, 3):
        rotated = np.rot90(small, quarter_turns)
        for face in detector.detect(rotated) or detect_close_up(detector, np.ascontiguousarray(rotated)):
            offset = complex(face.x_px - rotated.shape[1] / 2, face.y_px - rotated.shape[0] / 2)
            centre = (offset * 1j**quarter_turns + complex(small.shape[1] / 2, small.shape[0] / 2)) / scale
            angle_rad = face.angle_rad + quarter_turns * math.pi / 2
            faces.append(Square(centre.real, centre.imag, face.side_px / scale, angle_rad))
    return faces


def _resize_image(image: RgbImage, scale: float) -> RgbImage:
    size = (max(1, round(image.shape[1] * scale)), max(1, round(image.shape[0] * scale)))
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.uint8)


class TileScheduler:
    """Spreads the tiles over time, so that searching has a constant cost per second."""

    def __init__(self) -> None:
        self._position = 0.0
        self._time_s = self._full_sweep_s = -math.inf

    def get_due_tiles(
        self, size_px: tuple[int, int], time_s: float, faces: list[Square], *, layout_changed: bool
    ) -> list[Tile]:
        """Return the tiles to search at `time_s`: all of them at first and, rate-limited, if `layout_changed`."""
        is_close_up = len(faces) == 1 and faces[0].side_px >= CLOSE_UP_FRACTION * min(size_px)
        period_s = SLOW_SWEEP_PERIOD_S if is_close_up or max(size_px) <= 1280 else SWEEP_PERIOD_S
        tiles, elapsed_s, self._time_s = get_tiles(*size_px), max(time_s - self._time_s, 0.0), time_s
        if elapsed_s >= period_s or (layout_changed and time_s - self._full_sweep_s >= SWEEP_PERIOD_S):
            self._full_sweep_s = time_s
            return list(tiles)
        start, self._position = self._position, self._position + len(tiles) * elapsed_s / period_s
        return [tiles[index % len(tiles)] for index in range(int(start), int(self._position))]
