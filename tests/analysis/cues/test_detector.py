import pickle

import cv2
import numpy as np
import pytest

from callguard.analysis.cues.detector import CueDetector
from callguard.analysis.events import Cue
from callguard.media.frame import Frame
from callguard.media.sampler import sample_frames
from tests.analysis.cues.cue_fixtures import (
    RATE,
    add_motion,
    add_noise,
    create_face_image,
    create_live_images,
    create_swapped_image,
    detect_cues,
    get_mesh,
    repeat_image,
)

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("amplitude_px", [0.5, 3, 8])
def test_a_live_face_has_no_cue_however_little_they_move(amplitude_px):
    assert detect_cues(add_noise(create_live_images(20, amplitude_px=amplitude_px))) == {}


@pytest.mark.parametrize(("period_s", "codec"), [(3, "vp8"), (7.3, "h264"), (60, "h264")])
def test_a_loop_is_detected_by_its_third_pass(period_s, codec):
    actual = detect_cues(add_noise((create_live_images(period_s) * 3)[: round((period_s + 12) * RATE)]), codec)
    assert list(actual) == [Cue.LOOPED] and period_s < actual[Cue.LOOPED] < 3 * period_s


def test_a_looping_background_is_not_a_loop():
    head = cv2.ellipse(np.zeros((176, 192), np.uint8), (96, 88), (52, 64), 0, 0, 360, 1, -1)[..., None] > 0
    waves = (
        list(add_motion(repeat_image(np.ascontiguousarray(create_face_image()[::-1]), 4), seed=5, amplitude_px=10)) * 4
    )
    assert (
        detect_cues(
            [np.where(head, *pair) for pair in zip(create_live_images(16, amplitude_px=0.5), waves, strict=True)]
        )
        == {}
    )


@pytest.mark.parametrize("codec", ["vp8", "h264"])
def test_a_still_is_detected_within_ten_seconds(codec):
    assert list(detect_cues(add_noise(repeat_image(create_face_image(), 10)), codec)) == [Cue.STILL_PICTURE]


def test_a_still_stays_one_while_the_resolution_climbs():
    large, detector = cv2.resize(create_face_image(), None, fx=4, fy=4, interpolation=cv2.INTER_CUBIC), CueDetector()
    for index in range(45):
        scale = (0.75, 1, 1.5, 2, 4)[index // 9]
        image = cv2.resize(large, None, fx=scale / 4, fy=scale / 4, interpolation=cv2.INTER_AREA)
        detector.update(Frame(image, index / 5), get_mesh() * scale)
    assert detector.active_cues == (Cue.STILL_PICTURE,)


def test_a_blink_is_enough_not_to_be_a_still():
    blink = create_face_image().copy()
    x, y = get_mesh()[[159, 386], :2].mean(axis=0).round().astype(int)
    blink[y - 2 : y + 5, x - 26 : x + 26] = create_face_image()[y + 20, x - 20]
    assert (
        detect_cues(
            repeat_image(create_face_image(), 4) + repeat_image(blink, 0.3) + repeat_image(create_face_image(), 12)
        )
        == {}
    )


def test_a_freeze_is_not_a_still_until_it_has_lasted_a_minute():
    before = create_live_images(3)
    actual = detect_cues(before + repeat_image(before[-1], 63))
    assert list(actual) == [Cue.STILL_PICTURE] and actual[Cue.STILL_PICTURE] > 62


def test_a_photograph_that_replaces_a_live_face_is_a_still():
    assert list(detect_cues(create_live_images(3) + repeat_image(255 - create_face_image(), 10))) == [Cue.STILL_PICTURE]


def test_time_without_pictures_is_not_stillness():
    detector = CueDetector()
    for time_s in (0, 0.2, 30, 30.2):
        detector.update(Frame(create_face_image(), time_s), get_mesh())
    assert detector.detected_cues == ()


@pytest.mark.parametrize(("frames", "codec"), [(1, "vp8"), (3, "h264"), (10, "h264")])
@pytest.mark.parametrize("start", [30, 31, 32])
def test_a_flicker_is_detected_wherever_the_samples_fall(start, frames, codec):
    images = repeat_image(create_swapped_image(), 4)
    images[start : start + frames] = [create_face_image()] * frames
    assert list(detect_cues(add_motion(images, amplitude_px=1.5), codec)) == [Cue.FLICKER]


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda image: cv2.convertScaleAbs(image, alpha=1.3),
        lambda image: np.ascontiguousarray(image[::-1]),
        lambda image: np.concatenate([image[:64], np.roll(image[64:], 8, axis=1)]),
        np.zeros_like,
    ],
    ids=["exposure", "cut", "packet loss", "black"],
)
def test_what_also_changes_the_surroundings_is_not_flicker(corrupt):
    images = create_live_images(4, amplitude_px=1.5)
    images[30:33] = map(corrupt, images[30:33])
    assert detect_cues(images) == {}


def test_a_flicker_is_detected_while_the_head_moves_fast():
    images = repeat_image(create_swapped_image(), 3)
    images[30:34] = [create_face_image()] * 4
    assert list(detect_cues(add_motion(images, amplitude_px=8))) == [Cue.FLICKER]


def add_face_light(image):
    """Return `image` with the face, but not the room, lit as by a screen."""
    rows, columns = np.indices(image.shape[:2])
    glow = np.exp(-((((columns - 96) / 45) ** 2 + ((rows - 88) / 55) ** 2) ** 4))
    return np.clip(image * (1 + 0.5 * glow[..., None]), 0, 255).astype(np.uint8)


def warp_features(image):
    """Return `image` with the features displaced independently, and the head in position."""
    rows, columns = np.indices(image.shape[:2], np.float32)
    inside = np.exp(-((((columns - 96) / 32) ** 2 + ((rows - 90) / 40) ** 2) ** 2))
    return cv2.remap(image, columns, rows + 2.5 * inside * np.sin(rows / 14), cv2.INTER_LINEAR)


@pytest.mark.parametrize("change", [add_face_light, warp_features])
def test_light_or_movement_in_the_face_alone_is_not_flicker(change):
    images = repeat_image(create_face_image(), 3)
    images[30:33] = [change(create_face_image())] * 3
    assert detect_cues(add_motion(images, amplitude_px=1.5)) == {}


def test_a_change_that_stays_is_not_flicker():
    assert (
        detect_cues(
            add_motion(repeat_image(create_face_image(), 2) + repeat_image(create_swapped_image(), 2), amplitude_px=1.5)
        )
        == {}
    )


def test_a_face_that_jumps_or_off_the_image_breaks_nothing_and_memory_stays_bounded():
    detector, random, sizes = CueDetector(), np.random.default_rng(0), []
    images = [create_face_image(), np.zeros((1, 1, 3), np.uint8), np.zeros((300, 100, 3), np.uint8)]
    for index in range(1, 1201):
        image, earlier = (images[each] for each in random.integers(3, size=2))
        frame = Frame(image, index / 5, preceding_frames=(Frame(earlier, index / 5 - 0.1),))
        detector.update(frame, get_mesh() * random.uniform(0.5, 9) + random.uniform(-400, 400))
        if index % 600 == 0:
            sizes.append(len(pickle.dumps(detector)))
    assert sizes[1] < 1.01 * sizes[0] < 1.2 * 2**20


@pytest.mark.parametrize(("repeat_count", "expected"), [(1, (Cue.FLICKER,)), (6, ())])
def test_repeated_frames_make_a_step_too_long_to_be_flicker(repeat_count, expected):
    images = repeat_image(create_swapped_image(), 1)
    images[7] = create_face_image()
    repeated = [image for image in add_motion(images, amplitude_px=1.5) for _ in range(repeat_count)]
    detector = CueDetector()
    for frame in sample_frames(Frame(image, index / 30) for index, image in enumerate(repeated)):
        detector.update(frame, get_mesh())
    assert detector.detected_cues == expected
