"""Crops a face through a window that does not move, so that the tracker's jitter is not measured as motion."""

import math
from dataclasses import dataclass

from callguard.analysis.cues.patches import GrayImage, downsample_patches, extract_gray_patches
from callguard.faces.crop import Square
from callguard.media.frame import Frame

WINDOW_PX = 48


@dataclass(frozen=True)
class WindowCrop:
    """One sampled frame. Two crops are comparable only if they have the same `window`."""

    time_s: float
    window: Square
    """In image widths, so that a change of resolution does not move it."""
    patch: GrayImage
    face: tuple[slice, slice]
    """The inner face's rows and columns. The rest is no evidence: a virtual background may be static, or loop."""


class FixedWindowCropper:
    """Keeps a window, two faces wide, until the face nears its edge."""

    def __init__(self) -> None:
        self._window: Square | None = None

    def crop_window(self, frame: Frame, face: Square) -> WindowCrop:
        """Return the window of `frame` around `face`. The window moves afterwards, so a cut shows in the old one."""
        width_px = frame.image.shape[1]
        face = _scale_square(face, 1 / width_px)
        window = self._window or _get_window(face)
        offset_x, offset_y = (face.x_px - window.x_px) / window.side_px, (face.y_px - window.y_px) / window.side_px
        size = face.side_px / window.side_px
        self._window = window if max(abs(offset_x), abs(offset_y)) < 0.3 and 0.33 < size < 0.75 else _get_window(face)
        patch = downsample_patches(extract_gray_patches([frame], _scale_square(window, width_px), 2 * WINDOW_PX))[0]
        inner_face = _get_slice(offset_y, 0.38 * size), _get_slice(offset_x, 0.3 * size)
        return WindowCrop(frame.time_s, window, patch, inner_face)


def _scale_square(square: Square, scale: float) -> Square:
    """Return `square` scaled about the image's corner, which is half a pixel from the first pixel's centre."""
    return Square((square.x_px + 0.5) * scale - 0.5, (square.y_px + 0.5) * scale - 0.5, square.side_px * scale)


def _get_window(face: Square) -> Square:
    """Return a window on a lattice, so that a `face` that returns to a position gets the same window again."""
    side = 2 ** (round(2 * math.log2(2 * face.side_px)) / 2)
    step = side / 4
    return Square(round(face.x_px / step) * step, round(face.y_px / step) * step, side)


def _get_slice(offset: float, radius: float) -> slice:
    """Return the pixels within `radius` of `offset`, both in windows. It is never empty."""
    centre, radius = 0.5 + min(max(offset, -0.4), 0.4), max(radius, 0.08)
    return slice(max(round(WINDOW_PX * (centre - radius)), 0), round(WINDOW_PX * (centre + radius)))
