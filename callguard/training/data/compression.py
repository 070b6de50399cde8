"""Compression augmentation with the codecs of calls. Several faces share a frame, since opening a codec is slow."""

from concurrent.futures import Executor
from fractions import Fraction
from functools import partial

import av
import cv2
import numpy as np
from numpy.typing import NDArray

COMPRESSION_PROBABILITY = 0.8
LIGHT_COMPRESSION_PROBABILITY = 0.5
PAIRS_PER_FRAME = 8


def compress_pairs(pairs: NDArray[np.uint8], rng: np.random.Generator, executor: Executor, *, light: bool) -> None:
    """Rescale and compress a random subset of 2 x count x size x size x 3 `pairs`, in place."""
    probability = LIGHT_COMPRESSION_PROBABILITY if light else COMPRESSION_PROBABILITY
    starts = [start for start in range(0, pairs.shape[1], PAIRS_PER_FRAME) if rng.random() < probability]
    parts = [pairs[:, start : start + PAIRS_PER_FRAME] for start in starts]
    list(executor.map(partial(_compress_part, light=light), parts, rng.spawn(len(parts))))


def compress_each_pair(pairs: NDArray[np.uint8], rng: np.random.Generator, executor: Executor) -> None:
    """Rescale and compress every one of `pairs` in place, each with its own codec and severity."""
    parts = np.split(pairs, pairs.shape[1], axis=1)
    list(executor.map(partial(_compress_part, light=False), parts, rng.spawn(len(parts))))


def _compress_part(pairs: NDArray[np.uint8], rng: np.random.Generator, light: bool) -> None:
    size_px = pairs.shape[2]
    strip = pairs.reshape(-1, size_px, 3)
    # A face in a call is seldom the crop's size, and never on the codec's grid.
    if light:
        scale, severity, codec = rng.uniform(0.6, 1.1), rng.uniform(0, 0.3), "libx264"
    else:
        scale = rng.uniform(0.38, 0.8) if rng.random() < 0.35 else rng.uniform(0.8, 1.15)
        severity = rng.random() ** 1.5 * min(scale + 0.3, 1)
        codec = rng.choice(["libx264", "libvpx", "jpeg"], p=[0.5, 0.35, 0.15])
    side_px = 2 * round(size_px * scale / 2)
    scaled = (side_px, side_px * len(strip) // size_px)
    resized = cv2.resize(strip, scaled, interpolation=cv2.INTER_AREA if scale < 0.8 else cv2.INTER_CUBIC)
    decoded = _encode_and_decode(np.asarray(resized, np.uint8), codec, severity)
    pairs[:] = cv2.resize(decoded, (size_px, len(strip))).reshape(pairs.shape)


def _encode_and_decode(image: NDArray[np.uint8], codec: str, severity: float) -> NDArray[np.uint8]:
    """Return `image` after `codec`: nearly unchanged at a `severity` of 0, and as in a poor call at 1."""
    if codec == "jpeg":
        _, data = cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, round(95 - 70 * severity)])
        return np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR_RGB), np.uint8)
    encoder = av.VideoCodecContext.create(codec, "w")
    assert isinstance(encoder, av.VideoCodecContext)
    encoder.height, encoder.width = image.shape[:2]
    encoder.pix_fmt, encoder.time_base, encoder.thread_count = "yuv420p", Fraction(1, 30), 1
    if codec == "libx264":
        encoder.options = {"preset": "superfast", "tune": "zerolatency", "qp": str(round(21 + 21 * severity))}
    else:
        quantiser = str(round(4 + 50 * severity))
        encoder.options = {"deadline": "realtime", "cpu-used": "-8", "qmin": quantiser, "qmax": quantiser, "b": "1M"}
    frame = av.VideoFrame.from_numpy_buffer(cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420), "yuv420p")  # type: ignore[arg-type]
    decoder = av.VideoCodecContext.create("h264" if codec == "libx264" else "vp8", "r")
    assert isinstance(decoder, av.VideoCodecContext)
    decoder.thread_count = 1
    packets = [*encoder.encode(frame), *encoder.encode(None), None]
    (decoded_frame,) = [each for packet in packets for each in decoder.decode(packet)]
    return np.asarray(cv2.cvtColor(decoded_frame.to_ndarray(), cv2.COLOR_YUV2RGB_I420), np.uint8)
