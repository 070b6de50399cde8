import cv2
import numpy as np
import pytest

from callguard.evaluation.codec_simulation import CodecSimulator, get_effective_pixel_count
from callguard.evaluation.conditions import CONDITIONS
from callguard.media.frame import Frame
from tests.analysis.synthetic_media import FACE_PX, create_portrait


def transform_portrait(name):
    return CONDITIONS[name].transform(create_portrait(), FACE_PX, np.random.default_rng(0))


def measure_detail(image):
    """Return the median absolute Laplacian of the face."""
    return np.median(np.abs(cv2.Laplacian(image[150:300, 210:320, 1], cv2.CV_32F)))


def test_each_transform_matches_its_description():
    assert transform_portrait("dim").mean() == pytest.approx(0.4 * create_portrait().mean(), rel=0.03)
    assert np.std(transform_portrait("dim") - 0.4 * create_portrait()) == pytest.approx(5, rel=0.15)
    assert measure_detail(transform_portrait("blurred")) < measure_detail(create_portrait()) / 3
    assert len(transform_portrait("tiny")) == round(len(create_portrait()) * 80 / FACE_PX)


def test_beautifying_flattens_texture_and_keeps_edges():
    rng = np.random.default_rng(0)
    image = rng.normal(60, 6, (64, 64, 3)).astype(np.uint8)
    image[:, 32:] += 120
    smooth = CONDITIONS["beautified"].transform(image, FACE_PX, rng)
    assert smooth[:, :20].std() < image[:, :20].std() / 3
    assert smooth[:, 32].mean() - smooth[:, 31].mean() > 100


@pytest.mark.parametrize("codec", ["vp8", "h264"])
def test_a_codec_meets_its_bitrate_and_preserves_timestamps(codec):
    rng = np.random.default_rng(0)
    frames = []
    for index in range(60):
        shifted = np.roll(create_portrait(), index // 2, axis=1)[60:393, 100:433]  # An odd size, which encoders reject.
        frames.append(Frame(cv2.add(shifted, rng.integers(0, 9, shifted.shape, np.uint8)), index / 30))
    errors = []
    for condition in (CONDITIONS[f"{codec}-good"], CONDITIONS[f"{codec}-poor"]):
        simulator = CodecSimulator(codec, condition.bits_per_pixel, FACE_PX)
        received = list(simulator.received(frames))
        assert [frame.time_s for frame in received] == [frame.time_s for frame in frames]
        assert simulator.bits_per_pixel == pytest.approx(condition.bits_per_pixel, rel=0.35)
        errors.append(cv2.absdiff(cv2.resize(received[-1].image, (333, 333)), frames[-1].image).mean())
    assert errors[0] < errors[1] < 12


def test_only_a_window_around_a_face_gets_more_than_its_area():
    assert get_effective_pixel_count(360 * 360, 200) == pytest.approx(3 * 360 * 360)
    assert get_effective_pixel_count(1280 * 720, 500) == 1280 * 720
    assert get_effective_pixel_count(640 * 480, 150) == 640 * 480
