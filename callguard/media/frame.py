"""The frame that flows through the pipeline."""

from dataclasses import dataclass
from functools import cached_property

import av
import cv2
import numpy as np

from callguard.faces.crop import RgbImage
from callguard.media.hdr import is_hdr, tone_map_frame

MAX_PIXELS = 8192 * 8192
MAX_SIDE_PX = 32_000
"""OpenCV's warp fails on a side of 32,767 px or more, which aborts the process inside MediaPipe."""
SIZE_LIMIT_TEXT = f"{MAX_PIXELS // 10**6} megapixels (8192 x 8192), or {MAX_SIDE_PX} pixels a side"
_ROTATIONS = {1: cv2.ROTATE_90_CLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_COUNTERCLOCKWISE}


def is_supported_size(width_px: float, height_px: float) -> bool:
    """Return whether a frame of this size is within `MAX_PIXELS` and `MAX_SIDE_PX`."""
    return width_px * height_px <= MAX_PIXELS and max(width_px, height_px) <= MAX_SIDE_PX


@dataclass(frozen=True, eq=False)
class Frame:
    """An RGB array or a decoded PyAV frame, at a media time. It is converted only if its `image` is read."""

    source: RgbImage | av.VideoFrame
    time_s: float
    rotation_deg: int = 0
    """The clockwise rotation that displays the source upright."""
    pixel_aspect: float = 1.0
    """The width of one of the source's pixels over its height."""
    preceding_frames: tuple["Frame", ...] = ()
    """On a sampled frame: the previous sample, and the frames that were skipped since."""
    arrival_s: float | None = None
    """On a live stream: when the frame arrived, on the receiver's monotonic clock."""

    @property
    def display_time_s(self) -> float:
        """The time by which frames are sampled and weighted. A live sender controls `time_s`, but not `arrival_s`."""
        return self.time_s if self.arrival_s is None else self.arrival_s

    @property
    def size_px(self) -> tuple[int, int]:
        """The source's width and height."""
        source = self.source
        return (source.shape[1], source.shape[0]) if isinstance(source, np.ndarray) else (source.width, source.height)

    @cached_property
    def image(self) -> RgbImage:
        """The frame as a viewer sees it: SDR RGB, upright, with square pixels."""
        source = self.source
        pixels: cv2.typing.MatLike
        if isinstance(source, np.ndarray):
            pixels = source
        else:
            pixels = tone_map_frame(source) if is_hdr(source) else source.to_ndarray(format="rgb24", threads=1)
        if abs(self.pixel_aspect - 1) > 0.01:
            size = (max(1, round(pixels.shape[1] * self.pixel_aspect)), pixels.shape[0])
            pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_CUBIC)
        if quarter_turns := round(self.rotation_deg / 90) % 4:
            pixels = cv2.rotate(pixels, _ROTATIONS[quarter_turns])
        return np.ascontiguousarray(pixels, dtype=np.uint8)
