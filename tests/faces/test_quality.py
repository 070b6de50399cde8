import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from callguard.faces.crop import CropSpec, crop_face
from callguard.faces.quality import _get_percentiles, get_quality_issue
from callguard.faces.tracker import FaceTracker
from tests.analysis.synthetic_media import create_portrait


@pytest.fixture(scope="module")
def points():
    with FaceTracker() as tracker:
        return tracker.update(create_portrait(), 0)[0].points


def get_issue(image, points):
    return get_quality_issue(crop_face(np.clip(image, 0, 255).astype(np.uint8), points, CropSpec()), points)


@pytest.mark.parametrize("exposure", [0.15, 0.4, 1, 1.3])
def test_a_sharp_face_can_be_judged_whether_dark_or_light(points, exposure):
    assert get_issue(create_portrait() * float(exposure), points) is None


def test_a_small_face_asks_to_be_enlarged(points):
    small = cv2.resize(create_portrait(), None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
    assert "enlarge this person" in get_issue(small, points * 0.25)


def test_bad_light_is_named(points):
    assert "dark" in get_issue(create_portrait() * 0.05, points)
    assert "washed out" in get_issue(create_portrait() * 0.1 + 235, points)


@pytest.mark.parametrize(("blur_px", "noise"), [(5, 0), (12, 0), (8, 4), (8, 15)])
def test_blur_is_named(points, blur_px, noise):
    blurred = cv2.GaussianBlur(create_portrait(), (0, 0), blur_px)
    assert "blurred" in get_issue(blurred + np.random.default_rng(0).normal(0, noise, blurred.shape), points)


@given(st.lists(st.floats(0, 255, width=32), min_size=2), st.integers(0, 99))
def test_percentiles_are_numpys(values, rank):
    values = np.array(values, np.float32)
    assert _get_percentiles(values, rank) == pytest.approx([np.percentile(values, rank)], abs=1e-3)


def test_dimming_does_not_make_a_darker_face_unusable_before_a_lighter_one(points):
    contrast = (create_portrait() - 100.0) * 0.2
    assert get_issue(contrast + 18, points) is get_issue(contrast + 60, points) is None
