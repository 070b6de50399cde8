"""A portrait with simulated head motion, encoded with a real codec."""

from functools import cache

import cv2
import numpy as np

from callguard.analysis.cues.detector import CueDetector
from callguard.evaluation.codec_simulation import CodecSimulator
from callguard.faces.tracker import FaceTracker
from callguard.media.frame import Frame
from callguard.media.sampler import sample_frames
from tests.analysis.synthetic_media import create_portrait, create_scene

RATE = 15
SIZE = (192, 176)


@cache
def create_face_image(fake=False, person=0):
    return create_scene((create_portrait(fake, person), 96, 88, 100), size=SIZE)


@cache
def create_swapped_image():
    """Return the same head with other features: the inner face, upside down."""
    face = cv2.ellipse(np.zeros(SIZE[::-1], np.uint8), (96, 90), (30, 36), 0, 0, 360, 1, -1) > 0
    return np.where(
        face[..., None],
        cv2.addWeighted(create_face_image(), 0.65, np.roll(create_face_image()[::-1], 5, 0), 0.35, 0),
        create_face_image(),
    )


@cache
def get_mesh():
    with FaceTracker() as tracker:
        return tracker.update(create_face_image(), 0)[0].points


def add_motion(images, seed=0, amplitude_px=3.0):
    """Yield `images` shifted, rotated and scaled along a smooth random trajectory."""
    steps = np.random.default_rng(seed).normal(size=(len(images), 4))
    trajectory = cv2.GaussianBlur(steps, (1, 0), 0, sigmaY=4)
    for image, (x, y, angle, zoom) in zip(images, trajectory / trajectory.std() * amplitude_px, strict=True):
        matrix = cv2.getRotationMatrix2D((96, 88), angle / 2, 1 + zoom / 200) + np.array([[0, 0, x], [0, 0, y]])
        yield cv2.warpAffine(image, matrix, SIZE, borderMode=cv2.BORDER_REPLICATE)


def repeat_image(image, seconds):
    return [image] * round(seconds * RATE)


def create_live_images(seconds, **options):
    return list(add_motion(repeat_image(create_face_image(), seconds), **options))


def create_frames(images):
    return [Frame(image, index / RATE) for index, image in enumerate(images)]


def add_noise(images):
    noise = np.random.default_rng(1).normal(0, 4, (997 + SIZE[1], SIZE[0], 3)).astype(np.int16)
    return [cv2.add(each, noise[at * 331 % 997 :][: SIZE[1]], dtype=cv2.CV_8U) for at, each in enumerate(images)]


def detect_cues(images, codec="h264"):
    """Return the time at which each cue first became active, after encoding `images` with `codec`."""
    detector, first_s = CueDetector(), {}
    for frame in sample_frames(CodecSimulator(codec, 0.05, 100).received(create_frames(images))):
        detector.update(frame, get_mesh())
        first_s = dict.fromkeys(detector.active_cues, frame.time_s) | first_s
    return first_s
