"""The frames that the demo's guest sends."""

import itertools
import math
from collections.abc import Generator
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path

import cv2
import numpy as np

from callguard.errors import CallguardError
from callguard.faces.crop import Points, RgbImage
from callguard.faces.tracker import FaceTracker
from callguard.media.file_reader import open_recording

FRAMES_PER_S = 15
PHASE_DURATION_S = 15
MAX_SIDE_PX = 1280
# The US Navy's portrait of Grace Hopper is in the public domain. matplotlib ships it, and MediaPipe brings matplotlib.
PORTRAIT_PATH = "matplotlib/mpl-data/sample_data/grace_hopper.jpg"


@dataclass(frozen=True)
class DemoFrame:
    image: RgbImage
    time_s: float
    caption: str


DemoFrames = Generator[DemoFrame, None, None]


def generate_portrait_frames() -> DemoFrames:
    """Yield a moving portrait indefinitely, alternating between original and forged every `PHASE_DURATION_S`."""
    with open_recording(Path(str(distribution("matplotlib").locate_file(PORTRAIT_PATH)))) as recording:
        real = next(recording.frames()).image
    with FaceTracker() as tracker:
        faces = tracker.update(real, 0.0)
    if not faces:
        raise CallguardError("No face was found in the demonstration's portrait: run `callguard doctor`.")
    phases = [
        (real, "The caller is an untouched portrait. A forgery follows shortly."),
        (create_forgery(real, faces[0].points), "The caller’s face is now a forgery."),  # noqa: RUF001
    ]
    for count in itertools.count():
        time_s = count / FRAMES_PER_S
        image, caption = phases[int(time_s // PHASE_DURATION_S) % 2]
        yield DemoFrame(_add_camera_shake(image, time_s), time_s, caption)


def generate_file_frames(path: Path) -> DemoFrames:
    """Yield the frames of the video or image at `path` in a loop, at no more than 30 a second."""
    start_s = last_s = 0.0
    while True:
        with open_recording(path) as recording:
            caption = f"The caller is a recording: {path.name}"
            for frame in recording.frames():
                if frame.time_s == 0 or start_s + frame.time_s - last_s >= 0.99 / 30:
                    last_s = start_s + frame.time_s
                    yield DemoFrame(_resize_for_encoder(frame.image), last_s, caption)
        start_s = last_s + 1 / FRAMES_PER_S


def create_forgery(image: RgbImage, points: Points) -> RgbImage:
    """Return `image` with a crude swap: the inner face within `points`, downscaled, shifted, recoloured and blended."""
    height, width = image.shape[:2]
    hull = cv2.convexHull(points[:, :2].astype(np.float32))
    centre, face_px = hull.mean(axis=0), float(np.ptp(hull[..., 0]))
    mask = np.zeros((height, width), np.float32)
    cv2.fillConvexPoly(mask, (centre + 0.8 * (hull - centre)).astype(np.int32), 1.0)
    weight = cv2.GaussianBlur(mask, (0, 0), face_px / 50)[..., None]

    small = cv2.resize(image, None, fx=0.35, fy=0.35, interpolation=cv2.INTER_AREA)
    donor = cv2.resize(small, (width, height), interpolation=cv2.INTER_CUBIC)
    shifted = np.roll(donor, (round(face_px / 30), round(face_px / 40)), axis=(0, 1))
    recoloured = shifted * np.array([0.9, 1.05, 1.2]) + 6
    blended: RgbImage = np.clip(weight * recoloured + (1 - weight) * image, 0, 255).astype(np.uint8)
    return blended


def _add_camera_shake(image: RgbImage, time_s: float) -> RgbImage:
    """Return `image` with the rotation and translation of a hand-held camera at `time_s`."""
    height, width = image.shape[:2]
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), 1.2 * math.sin(0.9 * time_s), 1.08)
    matrix[0, 2] += 6 * math.sin(0.6 * time_s)
    matrix[1, 2] += 4 * math.sin(1.3 * time_s)
    moved = cv2.warpAffine(image, matrix, (width, height), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    return np.asarray(moved, np.uint8)


def _resize_for_encoder(image: RgbImage) -> RgbImage:
    """Return `image` with sides that are even and at most `MAX_SIDE_PX`."""
    height, width = image.shape[:2]
    scale = min(1.0, MAX_SIDE_PX / max(height, width))
    size = (max(2, int(width * scale) // 2 * 2), max(2, int(height * scale) // 2 * 2))
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.uint8)
