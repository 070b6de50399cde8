"""A corpus's people in a meeting's tile, at one position and size, over any background."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from callguard.evaluation.corpus import Item, read_items
from callguard.evaluation.media_loader import is_still
from callguard.faces.crop import Points, RgbImage, get_bounding_square
from callguard.faces.tracker import FaceTracker
from callguard.media.file_reader import open_recording
from callguard.media.sampler import SAMPLES_PER_S, sample_frames
from support import cue_cases

TILE_PX = (320, 270)
FACE_PX = 110
CLIPS_PER_GROUP = 2
SWAPS = ("deepfacelive", "ffpp", "uadfv")
"""The sources whose swaps come with their source video."""


@dataclass(frozen=True)
class TileSequence:
    """One person's sampled frames, with the mesh in each. In a `flicker`, a swap and the real face alternate."""

    item: Item
    flicker: bool
    frames: list[tuple[RgbImage, Points]]

    @classmethod
    def from_images(cls, item: Item, flicker: bool, images: list[RgbImage], tracker: FaceTracker) -> Self:
        """Return the images aligned to a tile, up to the first that does not have exactly one face."""
        tracker.reset()
        frames, transform = [], None
        for index, image in enumerate(images):
            if len(faces := tracker.update(image, index / SAMPLES_PER_S)) != 1:
                break
            points = faces[0].points
            if transform is None:
                first = get_bounding_square(points)
                scale = FACE_PX / first.side_px
                transform = np.array([[scale, 0, 160 - scale * first.x_px], [0, scale, 125 - scale * first.y_px]])
            smooth = cv2.GaussianBlur(image, (0, 0), 0.35 / scale)
            tile = cv2.warpAffine(smooth, transform, TILE_PX, borderMode=cv2.BORDER_REPLICATE)
            frames.append((tile, np.float32(points[:, :2] * scale + transform[:, 2])))
        return cls(item, flicker, frames)


def load_sequences(corpus: Path, split: str) -> Iterator[TileSequence]:
    clips = [item for item in read_items(corpus) if item.split == split and not is_still(item.path)]
    counts: Counter[tuple[str, bool]] = Counter()
    with FaceTracker() as tracker:
        for item in clips:
            counts[item.group, item.fake] += 1
            if counts[item.group, item.fake] > CLIPS_PER_GROUP or (item.fake and item.source not in SWAPS):
                continue
            if item.fake:
                images = _alternate_with_original(
                    item, [each for each in clips if each.group == item.group and not each.fake]
                )
            else:
                with open_recording(item.path) as recording:
                    images = [frame.image for frame in sample_frames(recording.frames())]
            if len((sequence := TileSequence.from_images(item, item.fake, images, tracker)).frames) >= 4:
                yield sequence


def _alternate_with_original(item: Item, originals: list[Item]) -> list[RgbImage]:
    fake = cue_cases.Clip.read(item.path)
    candidates = (cue_cases.align_clip(cue_cases.Clip.read(each.path), fake) for each in originals)
    real = next(filter(None, candidates), [])
    return [
        (real, fake.images)[n % 2][index]
        for n, index in enumerate(range(0, len(real), fake.get_frame_count(1 / SAMPLES_PER_S)))
    ]


def create_background(seed: int) -> RgbImage:
    """Return a plain background for an even `seed`, and a blurred one for an odd."""
    shape = (4, 6, 3) if seed % 2 else (1, 1, 1)
    colours = np.random.default_rng(seed).integers(20, 235, shape, np.uint8)
    return cv2.resize(np.broadcast_to(colours, (4, 6, 3)).copy(), TILE_PX)


def composite_person(background_image: RgbImage, image: RgbImage, points: Points) -> RgbImage:
    """Return the person over `background_image`, masked so tightly that none of their room remains."""
    face = get_bounding_square(points)
    middle, side = np.array([face.x_px, face.y_px]), face.side_px
    person = np.zeros(image.shape[:2], np.uint8)
    outline = np.vstack([middle + 1.05 * (points - middle), points - (0, side / 5)])
    cv2.fillConvexPoly(person, cv2.convexHull(np.int32(outline)), 1)
    for below, width, height in ((0.53, 0.47, 0.67), (1.33, 2.27, 1.4)):  # The neck and the shoulders.
        cv2.ellipse(person, ((face.x_px, face.y_px + below * side), (width * side, height * side), 0), 1, -1)
    return np.where(person[..., None], image, background_image)


def crop_below_chin(image: RgbImage) -> RgbImage:
    """Return `image` with the gallery's margin starting just below the chin."""
    return cv2.rectangle(image.copy(), (0, 125 + round(0.65 * FACE_PX)), TILE_PX, (30, 30, 30), -1)


def change_exposure(image: RgbImage, random: np.random.Generator) -> RgbImage:
    """Return `image` with its exposure changed by up to a quarter, and each colour by up to 2%."""
    gains = np.exp(random.uniform(-0.25, 0.25) + random.uniform(-0.02, 0.02, 3))
    return cv2.transform(image, np.diag(gains))


def add_side_light(image: RgbImage, random: np.random.Generator) -> RgbImage:
    """Return `image` up to 50% brighter on one side, and warmer or colder by up to 8%."""
    across = np.linspace(*random.permutation([0, random.uniform(0.1, 0.4)]), image.shape[1])
    gains = np.exp(across[:, None] + random.uniform(-0.08, 0.08) * np.array([1, 0, -1]))
    return np.uint8(np.minimum(image * gains, 255))


def degrade_image(image: RgbImage, random: np.random.Generator) -> RgbImage:
    """Return `image` downscaled to a face of 48 to 110 px, compressed, and upscaled."""
    scale = random.uniform(48 / FACE_PX, 1)
    small = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    encoded = cv2.imencode(".jpg", small[..., ::-1], (cv2.IMWRITE_JPEG_QUALITY, int(random.integers(40, 90))))[1]
    return cv2.resize(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB), TILE_PX)


def add_occluder(image: RgbImage, points: Points, random: np.random.Generator) -> RgbImage:
    """Return `image` with an ellipse of a random colour over part of the face."""
    size = tuple(get_bounding_square(points).side_px * random.uniform(0.15, 0.45, 2))
    position = tuple(points[random.integers(len(points))].tolist())
    return cv2.ellipse(image.copy(), (position, size, 0), random.integers(30, 220, 3).tolist(), -1)
