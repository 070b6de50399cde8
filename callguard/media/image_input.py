"""Converts and copies the images that API callers pass in."""

from dataclasses import replace
from typing import TypeAlias

import av
import numpy as np

from callguard.errors import CallguardError
from callguard.faces.crop import RgbImage
from callguard.media.frame import SIZE_LIMIT_TEXT, Frame, is_supported_size

ImageInput: TypeAlias = RgbImage | av.VideoFrame


def to_frame(image: ImageInput, time_s: float) -> Frame:
    """Return `image` as a frame at `time_s`. An array is copied, because its owner may reuse it or draw on it."""
    if isinstance(image, av.VideoFrame):
        width_px, height_px, rotation_deg = image.width, image.height, -image.rotation
    elif isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.shape[2:] == (3,):
        width_px, height_px, rotation_deg = image.shape[1], image.shape[0], 0
    else:
        raise CallguardError("An image must be an av.VideoFrame, or an RGB array of uint8 shaped (height, width, 3).")
    if not (width_px and height_px and is_supported_size(width_px, height_px)):
        raise CallguardError(
            f"An image must have some pixels, and no more than {SIZE_LIMIT_TEXT}: got {width_px} x {height_px}."
        )
    return Frame(image.copy() if isinstance(image, np.ndarray) else image, time_s, rotation_deg)


def copy_frame(frame: Frame) -> Frame:
    """Return a copy of `frame` that another thread may convert. PyAV modifies a frame while it converts it."""
    return replace(_copy_source(frame), preceding_frames=tuple(map(_copy_source, frame.preceding_frames)))


def _copy_source(frame: Frame) -> Frame:
    source = frame.source
    if isinstance(source, np.ndarray):
        return frame
    if any(plane.line_size < 0 for plane in source.planes):  # Stored bottom up, which a plane's buffer cannot express.
        return Frame(frame.image.copy(), frame.time_s, arrival_s=frame.arrival_s)
    copy = av.VideoFrame(source.width, source.height, source.format.name)
    copy.colorspace, copy.color_range = source.colorspace, source.color_range
    copy.color_trc, copy.color_primaries = source.color_trc, source.color_primaries
    for planes in zip(source.planes, copy.planes, strict=True):
        old, new = (np.frombuffer(memoryview(plane), np.uint8).reshape(plane.height, -1) for plane in planes)
        row_bytes = min(old.shape[1], new.shape[1])
        new[:, :row_bytes] = old[:, :row_bytes]
    return replace(frame, source=copy)
