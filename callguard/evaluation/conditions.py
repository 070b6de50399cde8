"""The degradations that a call applies to video. Each is applied to both labels."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike

from callguard.errors import CallguardError
from callguard.evaluation.codec_simulation import CALL_PIXELS
from callguard.faces.crop import RgbImage
from callguard.media.bitstream import Codec

CLEAN = "clean"
TINY_FACE_PX = 80
"""Just above the quality gate. A smaller face cannot be a false positive, so it would test nothing."""


@dataclass(frozen=True)
class Condition:
    """A codec at a bitrate, or a `transform` of each image given the face size and a random generator."""

    name: str
    description: str
    codec: Codec | None = None
    bits_per_pixel: float = 0.0
    transform: Callable[[RgbImage, float, np.random.Generator], RgbImage] | None = None


def _round_to_uint8(values: ArrayLike) -> RgbImage:
    return np.asarray(np.clip(np.rint(values), 0, 255), np.uint8)


def _dim_image(image: RgbImage, face_px: float, rng: np.random.Generator) -> RgbImage:
    return _round_to_uint8(np.float32(0.4) * image + 5 * rng.standard_normal(image.shape, np.float32))


def _blur_image(image: RgbImage, face_px: float, rng: np.random.Generator) -> RgbImage:
    return np.asarray(cv2.GaussianBlur(image, (0, 0), 0.01 * face_px), np.uint8)


def _beautify_image(image: RgbImage, face_px: float, rng: np.random.Generator) -> RgbImage:
    """Return `image` after a guided filter, which flattens variation below about 20 levels and keeps edges."""
    window = (2 * max(1, round(0.02 * face_px)) + 1,) * 2
    values = image.astype(np.float32)
    mean = cv2.blur(values, window)
    variance = cv2.blur(values * values, window) - mean * mean
    gain = variance / (variance + 20**2)
    smooth = cv2.blur(gain, window) * values + cv2.blur(mean - gain * mean, window)
    return _round_to_uint8(1.06 * (0.85 * smooth + 0.15 * values) + 4)


def _shrink_image(image: RgbImage, face_px: float, rng: np.random.Generator) -> RgbImage:
    scale = min(1.0, TINY_FACE_PX / face_px)
    return np.asarray(cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), np.uint8)


def _create_codec_condition(codec: Codec, quality: str, kbit_per_s: int) -> Condition:
    bits_per_pixel = 1000 * kbit_per_s / (30 * CALL_PIXELS)
    title = {"vp8": "VP8", "h264": "H.264"}[codec]
    description = f"{title} at {bits_per_pixel:.3f} bits a pixel, as 720p30 at {kbit_per_s} kbit/s"
    return Condition(f"{codec}-{quality}", description, codec, bits_per_pixel)


CONDITIONS = {
    condition.name: condition
    for condition in (
        Condition(CLEAN, "The files as they are"),
        _create_codec_condition("vp8", "good", 1500),
        _create_codec_condition("vp8", "poor", 250),
        _create_codec_condition("h264", "good", 1500),
        _create_codec_condition("h264", "poor", 250),
        Condition("dim", "At 40% brightness, with noise of 5 levels in 255", transform=_dim_image),
        Condition("blurred", "A Gaussian blur whose sigma is 1% of the face", transform=_blur_image),
        Condition("beautified", "Skin smoothed and brightened, with edges kept", transform=_beautify_image),
        Condition("tiny", f"Shrunk until the face is {TINY_FACE_PX} pixels", transform=_shrink_image),
    )
}


def find_condition(name: str) -> Condition:
    """Return the condition called `name`."""
    if name not in CONDITIONS:
        raise CallguardError(f"There is no condition named {name!r}: choose from {', '.join(CONDITIONS)}.")
    return CONDITIONS[name]
