"""Removes interlacing, whose comb pattern masks a forgery's artefacts. Re-encoded video seldom flags it."""

import numpy as np

from callguard.faces.crop import Points, RgbImage

MIN_COMB_RATIO = 0.95
"""The maximum on 936 progressive training faces is 0.86. An interlaced face in motion gives 1 to 4."""

_BLOCK_ROWS, _MAX_COLUMNS = 8, 48
_FILTERS = np.hanning(_BLOCK_ROWS + 2)[1:-1] * np.exp(2j * np.pi * np.outer([0.5, 0.3], np.arange(_BLOCK_ROWS)))
"""Vertical band-pass filters, at one cycle in two rows and at a lower reference frequency."""


def deinterlace_if_combed(image: RgbImage, points: Points) -> RgbImage:
    """Return `image` or, if the face at `points` is combed, a copy with the odd rows interpolated from the even."""
    (left, top), (right, bottom) = (np.maximum(each(points[:, :2], axis=0), 0).astype(int) for each in (np.min, np.max))
    region = image[top:bottom, left : right : (right - left) // _MAX_COLUMNS + 1, 1]
    block_count = len(region) // _BLOCK_ROWS
    if not block_count or not region.size:
        return image
    blocks = region[: block_count * _BLOCK_ROWS].reshape(block_count, _BLOCK_ROWS, -1).astype(np.float32)
    gradients = np.diff(blocks, axis=1, prepend=2 * blocks[:, :1] - blocks[:, 1:2])
    comb, reference = np.abs(_FILTERS @ gradients).mean(axis=(0, 2))
    if comb < MIN_COMB_RATIO * (reference + 0.5):
        return image
    progressive = image.copy()
    progressive[1:-1:2] = (image[:-2:2].astype(np.uint16) + image[2::2]) // 2
    return progressive
