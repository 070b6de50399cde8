"""Benchmark input: a moving portrait with sensor noise, or a video file, encoded once as in a call."""

import argparse
import itertools
import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from importlib.metadata import distribution
from pathlib import Path

import av
import cv2
import numpy as np

from callguard.faces.crop import RgbImage
from callguard.media.file_reader import open_recording
from callguard.relay.demo.video_source import PORTRAIT_PATH

FRAMES_PER_S = 30
BITRATES_BPS = {360: 800_000, 720: 2_500_000, 1080: 4_000_000}
"""By frame height. Chromium converges on 2.5 Mbit/s at 720p."""
NOISE_STANDARD_DEVIATION = 3.0
_ENCODERS = {
    "vp8": ("libvpx", {"deadline": "realtime", "cpu-used": "-6", "lag-in-frames": "0", "qmin": "2", "qmax": "56"}),
    "h264": ("libx264", {"preset": "veryfast", "tune": "zerolatency", "profile": "baseline"}),
}

Clip = list[bytes]
"""Encoded frames, of which only the first is a keyframe."""


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--video", type=Path, metavar="FILE", help="show this rather than the moving portrait")
    parser.add_argument("--codec", choices=list(_ENCODERS), default="vp8")
    parser.add_argument("--model", type=Path, metavar="DIRECTORY", help="default: the shipped model")


def parse_duration(text: str) -> float:
    """Return the duration in `text`, for an argparse option."""
    if not 0.5 <= (value := float(text)) <= 3600:
        raise argparse.ArgumentTypeError("must be from 0.5 to 3600")
    return value


def load_portrait() -> RgbImage:
    """Return the head and shoulders of the demo's public-domain portrait."""
    with open_recording(Path(str(distribution("matplotlib").locate_file(PORTRAIT_PATH)))) as recording:
        return next(recording.frames()).image[:520]


def generate_images(video: Path | None, height_px: int, length_s: float, faces: int = 1) -> Iterator[RgbImage]:
    """Yield 16:9 images with `video`, or else the portrait, in each of `faces` tiles. `faces` is a square number."""
    column_count = math.isqrt(faces)
    size = (height_px * 16 // 9 // column_count, height_px // column_count)
    portrait_image = (
        load_portrait() if faces == 1 else load_portrait()[30:430]
    )  # Cropped, so that gallery faces can be scored.
    tiles = _loop_video(video, size) if video else simulate_camera(portrait_image, size, length_s)
    for tile in itertools.islice(tiles, round(length_s * FRAMES_PER_S)):
        yield np.tile(tile, (column_count, column_count, 1))


def simulate_camera(portrait_image: RgbImage, size: tuple[int, int], loop_s: float) -> Iterator[RgbImage]:
    """Yield frames of `size` that show `portrait_image` with motion and noise, in a seamless loop of `loop_s`."""
    width, height = size
    scale = 1.05 * height / portrait_image.shape[0]
    portrait_image = cv2.resize(
        portrait_image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    )
    centre = np.array(portrait_image.shape[1::-1]) / 2
    rng = np.random.default_rng(0)
    noise = (
        (NOISE_STANDARD_DEVIATION * rng.standard_normal((height + 64, width + 64, 3), np.float32))
        .round()
        .astype(np.int8)
    )
    for count in range(round(loop_s * FRAMES_PER_S)):
        phase = 2 * math.pi * count / (loop_s * FRAMES_PER_S)
        transform = cv2.getRotationMatrix2D(tuple(centre), 2 * math.sin(phase + 1), 1)
        transform[:, 2] += (
            np.array(size) / 2 - centre + height * np.array([math.sin(phase) / 40, math.sin(2 * phase) / 150])
        )
        moved = cv2.warpAffine(portrait_image, transform, size, borderMode=cv2.BORDER_REPLICATE)
        remaining, top = rng.integers(64, size=2)
        yield cv2.add(moved, noise[top : top + height, remaining : remaining + width], dtype=cv2.CV_8U)


def _loop_video(video: Path, size: tuple[int, int]) -> Iterator[RgbImage]:
    """Yield the frames of `video` endlessly, letterboxed to `size`."""
    while True:
        with open_recording(video) as recording:
            for frame in recording.frames():
                height, width = frame.image.shape[:2]
                scale = min(size[0] / width, size[1] / height)
                fitted = cv2.resize(
                    frame.image, (int(width * scale), int(height * scale)), interpolation=cv2.INTER_AREA
                )
                yield np.pad(fitted, ((0, size[1] - fitted.shape[0]), (0, size[0] - fitted.shape[1]), (0, 0)))


def encode_clip(images: Iterable[RgbImage], codec: str) -> Clip:
    """Return `images` encoded with `codec` in real-time mode, at a call's bitrate."""
    name, options = _ENCODERS[codec]
    context, clip = av.VideoCodecContext.create(name, "w"), []
    for count, image in enumerate(images):
        if not count:
            context.height, context.width = image.shape[:2]
            context.pix_fmt, context.gop_size, context.thread_count = "yuv420p", 10_000, 1
            context.time_base, context.framerate = Fraction(1, FRAMES_PER_S), Fraction(FRAMES_PER_S)
            context.bit_rate = bitrate = BITRATES_BPS[context.height]
            limits = {"minrate": bitrate, "maxrate": bitrate, "bufsize": bitrate // 2}
            if codec == "vp8":
                options = options | _create_layer_options(bitrate // 1000)
            context.options = options | {key: str(value) for key, value in limits.items()}
        frame = av.VideoFrame.from_ndarray(image, format="rgb24")
        frame.pts = count
        clip += map(bytes, context.encode(frame))
    return clip


def _create_layer_options(kbit_per_s: int) -> dict[str, str]:
    """Return libvpx's options for three temporal layers, which the call page asks its browser for."""
    bitrates = ",".join(str(round(kbit_per_s * fraction)) for fraction in (0.4, 0.6, 1))
    layers = f"ts_number_layers=3:ts_target_bitrate={bitrates}:ts_rate_decimator=4,2,1:ts_layering_mode=3"
    return {"ts-parameters": layers, "error-resilient": "default"}


def get_bitrate_mbps(clip: Clip) -> float:
    return 8e-6 * FRAMES_PER_S * sum(map(len, clip)) / len(clip)
