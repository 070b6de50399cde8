"""Small gray patches, sampled directly from a decoded frame, which costs far less than converting all of it."""

from collections.abc import Sequence
from typing import TypeAlias

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from callguard.faces.crop import RgbImage, Square
from callguard.media.frame import Frame

GrayImage: TypeAlias = NDArray[np.float32]

_PLANAR = frozenset(("yuv420p", "yuvj420p", "yuv422p", "yuvj422p", "yuv444p", "yuvj444p", "nv12", "nv21", "gray"))
_PACKED = {"rgb24": 3, "bgr24": 3, "rgba": 4, "bgra": 4, "rgb0": 4, "bgr0": 4, "uyvy422": 2}
"""Bytes per pixel. The second is luma or green."""


def extract_gray_patches(frames: Sequence[Frame], square: Square, size_px: int) -> RgbImage:
    """Return `square` of each frame's image, at `size_px`. The `frames` must have the same geometry."""
    matrix, size = square.get_crop_matrix(size_px) @ _get_display_matrix(frames[-1]), (size_px, size_px)
    patches = [cv2.warpAffine(_get_pixels(each), matrix, size, borderMode=cv2.BORDER_REPLICATE) for each in frames]
    return np.array([each if each.ndim == 2 else each[..., 1] for each in patches], np.uint8)


def downsample_patches(patches: RgbImage | GrayImage) -> GrayImage:
    """Return `patches` at half their size, with less noise and aliasing than extracting them at that size."""
    size_px = patches.shape[-1] // 2
    stacked = patches.reshape(-1, 2 * size_px).astype(np.float32)
    small = cv2.resize(stacked, (size_px, size_px * len(patches)), interpolation=cv2.INTER_AREA)
    return np.asarray(small, np.float32).reshape(-1, size_px, size_px)


def has_same_geometry(one: Frame, other: Frame) -> bool:
    """Return whether two frames have the same size and rotation."""
    return (one.size_px, one.rotation_deg) == (other.size_px, other.rotation_deg)


def _get_pixels(frame: Frame) -> RgbImage:
    source = frame.source
    if not isinstance(source, av.VideoFrame):
        return source
    if source.format.name not in _PLANAR and source.format.name not in _PACKED:
        source = VideoReformatter().reformat(source, format="gray", threads=1)  # Not the frame's shared one.
    plane, depth = source.planes[0], _PACKED.get(source.format.name, 1)
    if plane.line_size < 0:  # Stored bottom up, which a plane's buffer cannot express.
        return Frame(source, frame.time_s).image
    rows = np.frombuffer(memoryview(plane), np.uint8).reshape(source.height, -1)[:, : source.width * depth]
    return rows if depth == 1 else rows.reshape(source.height, source.width, depth)


def _get_display_matrix(frame: Frame) -> NDArray[np.float64]:
    width, height = frame.size_px
    right, bottom = width * frame.pixel_aspect - 1, height - 1
    rotations = (
        [[1, 0, 0], [0, 1, 0]],
        [[0, -1, bottom], [1, 0, 0]],
        [[-1, 0, right], [0, -1, bottom]],
        [[0, 1, 0], [-1, 0, right]],
    )
    return np.array([*rotations[round(frame.rotation_deg / 90) % 4], [0, 0, 1]], np.float64) * (
        frame.pixel_aspect,
        1,
        1,
    )
