"""Camera enumeration, and the FFmpeg input that opens a camera on each platform."""

import platform
import re
from contextlib import suppress
from typing import NamedTuple

import av

from callguard.media.capture.source import Source

PREFERRED_WIDTH_PX, PREFERRED_HEIGHT_PX, PREFERRED_FRAMES_PER_S = 1280, 720, 30


class Camera(NamedTuple):
    """A camera that the operating system lists."""

    number: str
    name: str
    device: str


def list_cameras() -> list[Camera]:
    """Return the physical and virtual cameras. On Linux, /dev/videoN has the number N."""
    input_format = _get_input_format()
    try:
        devices = [device for device in av.enumerate_input_devices(input_format) if device.media_types != ["audio"]]
    except av.FFmpegError:  # Some platforms raise this when there is no device.
        return []
    if input_format == "v4l2":
        devices.sort(key=lambda device: (len(device.name), device.name))
        return [Camera(device.name.removeprefix("/dev/video"), device.description, device.name) for device in devices]
    return [Camera(str(index), device.description, device.name) for index, device in enumerate(devices)]


def create_camera_source(name: str, device: str) -> Source:
    """Return the source that opens `device` in a mode that it supports, and is displayed as `name`."""
    match input_format := _get_input_format():
        case "dshow":
            return Source("camera", name, f"video={device}", input_format)
        case "avfoundation":
            options = _select_avfoundation_mode(device)
        case _:  # A V4L2 driver substitutes the nearest size that it supports.
            options = {"video_size": f"{PREFERRED_WIDTH_PX}x{PREFERRED_HEIGHT_PX}"}
    return Source("camera", name, device, input_format, options)


def _get_input_format() -> str:
    return {"Darwin": "avfoundation", "Windows": "dshow"}.get(platform.system(), "v4l2")


def _select_avfoundation_mode(device: str) -> dict[str, str]:
    """Return the options for the mode of `device` nearest to the preferred size, and then to the preferred rate.

    FFmpeg accepts only a frame rate that equals the maximum of one of the device's ranges. It has no call that lists
    them, but logs them when it rejects a rate.
    """
    previous_level = av.logging.get_level()
    av.logging.set_level(av.logging.ERROR)
    try:
        with av.logging.Capture() as records, suppress(av.FFmpegError):
            av.open(device, "r", "avfoundation", {"framerate": "9999"}).close()
    finally:
        av.logging.set_level(previous_level)
    modes = re.findall(r"(\d+)x(\d+)@\[[\d.]+ ([\d.]+)\]fps", "".join(message for _, _, message in records))
    if not modes:  # The device did not open. The next attempt reports why.
        return {"framerate": str(PREFERRED_FRAMES_PER_S)}
    width, height, frames_per_s = min(
        modes,
        key=lambda mode: (
            abs(int(mode[0]) - PREFERRED_WIDTH_PX) + abs(int(mode[1]) - PREFERRED_HEIGHT_PX),
            abs(float(mode[2]) - PREFERRED_FRAMES_PER_S),
        ),
    )
    return {"video_size": f"{width}x{height}", "framerate": frames_per_s}
