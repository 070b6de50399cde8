"""Video with known cues, generated from a corpus's clips."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from callguard.faces.crop import RgbImage
from callguard.media.file_reader import open_recording
from callguard.media.frame import Frame

NOISE = 3.0
"""In levels of 255, fresh in each frame, as if a camera had filmed it."""


@dataclass(frozen=True)
class Clip:
    images: list[RgbImage]
    rate: float

    @classmethod
    def read(cls, path: Path) -> "Clip":
        with open_recording(path) as recording:
            frames = list(recording.frames())
        return cls([frame.image for frame in frames], (len(frames) - 1) / frames[-1].time_s)

    @property
    def length_s(self) -> float:
        return len(self.images) / self.rate

    def halve_rate(self) -> "Clip":
        return Clip(self.images[::2], self.rate / 2)

    def get_frame_count(self, seconds: float) -> int:
        return round(seconds * self.rate)

    def to_frames(self, images: Iterable[RgbImage]) -> Iterator[Frame]:
        return (Frame(image, index / self.rate) for index, image in enumerate(images))


def add_noise(images: Iterable[RgbImage], random: np.random.Generator) -> Iterator[RgbImage]:
    pool = None
    for image in images:
        if pool is None:
            pool = random.normal(0, NOISE, 2 * image.size).round().astype(np.int16)
        noise = pool[random.integers(image.size) :][: image.size].reshape(image.shape)
        yield cv2.add(image, noise, dtype=cv2.CV_8U)


def create_loop(clip: Clip) -> list[RgbImage]:
    return clip.images * 3


def create_long_loop(clip: Clip, period_s: float, random: np.random.Generator) -> list[RgbImage]:
    """Return three passes of `period_s`, each playing `clip` back and forth at a randomly varying speed."""
    last = len(clip.images) - 1
    speeds = np.repeat(random.uniform(0.4, 1.6, round(period_s) * 2 + 1), clip.get_frame_count(0.5) + 1)[
        : clip.get_frame_count(period_s)
    ]
    return [clip.images[abs(round(position) % (2 * last) - last)] for position in np.cumsum(speeds)] * 3


def create_still(clip: Clip) -> list[RgbImage]:
    return [clip.images[len(clip.images) // 2]] * clip.get_frame_count(10)


def repeat_frames(clip: Clip) -> list[RgbImage]:
    """Return `clip` as a screen capture shows a caller who sends 5 frames a second."""
    step = clip.get_frame_count(0.2)
    return [clip.images[index // step * step] for index in range(len(clip.images))]


def add_freeze(clip: Clip) -> list[RgbImage]:
    """Return `clip` with its middle frame held for 12 s, as a screen shows a network freeze."""
    middle = len(clip.images) // 2
    return clip.images[:middle] + [clip.images[middle]] * clip.get_frame_count(12) + clip.images[middle:]


def add_disturbances(clip: Clip, other: Clip, random: np.random.Generator) -> list[RgbImage]:
    """Return `clip` with, for a few frames each: another exposure, a stall, smeared blocks, and a cut to `other`."""
    images = list(clip.images)
    height, width = images[0].shape[:2]
    for kind in range(4):
        start = (kind + 1) * len(images) // 5
        row = int(random.integers(height // 32 + 1)) * 16
        for index in range(start, min(start + int(random.integers(2, 7)), len(images))):
            images[index] = (
                cv2.convertScaleAbs(images[index], alpha=1.3),
                images[start - 1],
                np.concatenate([images[index][:row], np.roll(images[start - 1], 8, axis=1)[row:]]),
                cv2.resize(other.images[index % len(other.images)], (width, height)),
            )[kind]
    return images


def align_clip(real: Clip, fake: Clip) -> list[RgbImage] | None:
    """Return `real` aligned to the window of `fake`, or None if they are not the same scene."""
    height, width = fake.images[0].shape[:2]
    around = np.full((height, width), 255, np.uint8)
    cv2.ellipse(around, (width // 2, height // 2), (round(0.27 * width), round(0.33 * height)), 0, 0, 360, 0, -1)
    count = min(len(real.images), len(fake.images))
    sized = [cv2.resize(each, (width, height), interpolation=cv2.INTER_CUBIC) for each in real.images[:count]]
    warp = np.eye(2, 3, dtype=np.float32)
    for index in (0, count - 1):
        target, moved = (cv2.cvtColor(each[index], cv2.COLOR_RGB2GRAY) for each in (fake.images, sized))
        try:
            correlation, warp = cv2.findTransformECC(target, moved, warp, cv2.MOTION_AFFINE, (3, 40, 1e-4), around, 5)
        except cv2.error:
            return None
        if correlation < 0.97:
            return None
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    # Where the real clip's window ends, the fake's own surroundings stay.
    return [
        cv2.warpAffine(one, warp, (width, height), other.copy(), flags, cv2.BORDER_TRANSPARENT)
        for one, other in zip(sized, fake.images, strict=False)
    ]


def add_flickers(fake: Clip, real: list[RgbImage], count: int, random: np.random.Generator) -> list[RgbImage]:
    """Return `fake` with `get_frame_count` runs of 1 to 6 frames replaced by those of `real`."""
    images = fake.images[: len(real)]
    edges = np.linspace(fake.get_frame_count(0.4), len(real) - fake.get_frame_count(0.3), count + 1).astype(int)
    for low, high in itertools.pairwise(edges):
        start = int(random.integers(low, max(high - 10, low + 1)))
        shown = slice(start, start + int(random.integers(1, 7)))
        images[shown] = real[shown]
    return images
