import math

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from callguard.faces.crop import CropSpec, Square, crop_face, crop_square
from callguard.faces.tracker import FaceTracker
from tests.analysis.synthetic_media import create_portrait


@given(st.floats(0, 999), st.floats(0, 999), st.floats(1, 999), st.floats(-math.pi, math.pi))
def test_a_square_fills_its_crop(x, y, side, angle):
    matrix = Square(x, y, side, angle).get_crop_matrix(101)
    assert matrix @ (x, y, 1) == pytest.approx((50, 50))
    right_edge = (x + side / 2 * math.cos(angle), y + side / 2 * math.sin(angle), 1)
    assert matrix @ right_edge == pytest.approx((100.5, 50))


def test_the_crop_is_the_same_however_the_face_is_turned_or_scaled():
    moved = cv2.warpAffine(
        create_portrait(), cv2.getRotationMatrix2D((100, 100), -20, 1.5), (900, 900), flags=cv2.INTER_CUBIC
    )
    crops = []
    for image in (create_portrait(), moved):
        with FaceTracker() as tracker:
            crops.append(crop_face(image, tracker.update(image, 0)[0].points, CropSpec(96)))
    assert crops[0].shape == (96, 96, 3)
    assert np.corrcoef(crops[0].ravel(), crops[1].ravel())[0, 1] > 0.9


def test_shrinking_does_not_alias():
    stripes = np.zeros((600, 600, 3), np.uint8)
    stripes[:, ::2] = 255
    assert crop_square(stripes, Square(300, 300, 390), 100).std() < 15


def test_a_square_that_overhangs_repeats_the_edge():
    assert (crop_square(np.full((50, 50, 3), 77, np.uint8), Square(0, 0, 80, 0.3), 64) == 77).all()


@pytest.mark.parametrize("quarter_turns", range(4))
def test_lift_moves_the_crop_towards_the_forehead(quarter_turns):
    image = np.zeros((101, 101, 3), np.uint8)
    image[:30] = 255
    points = np.full(468, 50 + 50j)
    points[[33, 263]] += np.array([-20, 20]) * (-1j) ** quarter_turns
    mesh, rotated = np.float32(np.c_[points.real, points.imag]), np.ascontiguousarray(np.rot90(image, quarter_turns))
    assert crop_face(rotated, mesh, CropSpec(40)).max() == 0
    assert crop_face(rotated, mesh, CropSpec(40, lift=0.25))[:9].min() == 255
