"""A coarse appearance descriptor, to detect that a tile now shows another person.

This is not face recognition, which would treat a swap being switched on as a new person. It is the shading and the
colours of the hair, face and neck, in cells a tenth of a face wide. It excludes the area beside the head, because
colleagues share a virtual background.
"""

from typing import NamedTuple, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from callguard.faces.crop import RgbImage, Square, crop_square

Cells: TypeAlias = NDArray[np.float32]

MAX_DISTANCE_NEARBY = 0.1
"""This, the regions and the weights were chosen on training clips. `scripts/measure_gallery.py` counts the errors."""
MAX_DISTANCE_ANYWHERE = 0.08
"""Stricter, for when position and time are no evidence and there are many candidates."""

_PERSON, _FACE, _NECK = np.s_[3:20, 6:14], np.s_[6:14, 7:13], np.s_[15:20, 5:15]
_WEIGHTS = np.array([0.2, 0.2, 0.1, 0.3, 0.2])


class Appearance(NamedTuple):
    """20 x 20 cells, with the face in the centre. The values are logarithms, so that exposure cancels out."""

    gray: Cells
    colour: Cells
    is_flat: NDArray[np.bool_]
    """Whether a cell is in or beside an area of uniform colour."""


def compute_appearance(image: RgbImage, face: Square) -> Appearance:
    """Return the descriptor of the person whose face is the square `face` of `image`."""
    crop = crop_square(image, Square(face.x_px, face.y_px, face.side_px * 2, face.angle_rad), 40)
    cells = np.log(cv2.resize(crop, (20, 20), interpolation=cv2.INTER_AREA).astype(np.float32) + 24)
    gray = cells.mean(axis=2)
    flat = cv2.morphologyEx(crop, cv2.MORPH_GRADIENT, np.ones((2, 11), np.uint8)).max(axis=2) <= 2
    dilated = cv2.dilate(flat * np.uint8(255), np.ones((4, 11), np.uint8))
    return Appearance(gray, cells - gray[..., None], cv2.resize(dilated, (20, 20), interpolation=cv2.INTER_AREA) > 0)


def compute_distance(one: Appearance, other: Appearance) -> float:
    """Return the dissimilarity of two descriptors.

    It is a geometric mean, so that any unchanged term keeps it low: the neck when a swap is switched on, the shading
    when the light changes colour, the colours when the head turns. Another person changes them all.
    """
    is_informative = ~(one.is_flat & other.is_flat)  # A gallery's margin below a close face is the same for everybody.
    is_informative[_FACE] = True
    person, neck = is_informative[_PERSON], is_informative[_NECK]
    grays = one.gray[_PERSON], other.gray[_PERSON]
    counts = person.sum(axis=1)
    colour_changes = np.sort(np.abs(one.colour[_FACE] - other.colour[_FACE]).mean(axis=2), axis=None)
    face_change = neck_change = colour_changes[len(colour_changes) // 2]  # A median, so that a hand counts for little.
    if neck.sum() >= 10:  # Sorted, because the neck and collar move relative to the face.
        neck_change = np.abs(np.sort(one.colour[_NECK][neck], 0) - np.sort(other.colour[_NECK][neck], 0)).mean()
    changes = [
        _compare_shading(*(gray[person] for gray in grays)),
        _compare_shading(one.gray[_FACE].ravel(), other.gray[_FACE].ravel()),
        # The vertical profile, which a turn of the head changes least.
        _compare_shading(*((gray * person).sum(axis=1)[counts > 0] / counts[counts > 0] for gray in grays)),
        face_change,
        neck_change,
    ]
    return float(np.exp(_WEIGHTS @ np.log(np.array(changes) + 0.003)))


def _compare_shading(one: Cells, other: Cells) -> float:
    """Return 0 for identical patterns, and about 1 for uncorrelated ones."""
    one, other = one - one.mean(), other - other.mean()
    return float((one - other) @ (one - other) / (one @ one + other @ other + 1e-4 * len(one)))
