"""Parses the SOURCE arguments of `callguard watch`."""

import ipaddress
import os
import platform
import re
import ssl
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from callguard.display.labels import sanitize_text
from callguard.errors import CallguardError
from callguard.media.capture.cameras import create_camera_source, list_cameras
from callguard.media.capture.source import Region, Source

SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "srt", "udp", "http", "https")
SCREEN_FRAMES_PER_S = 10


def format_source_list() -> str:
    """Return the output of `--list`."""
    cameras = [sanitize_text(f"{camera.number:<8}{camera.name} ({camera.device})") for camera in list_cameras()]
    return "\n".join(["screen  The screen, or with --region a part of it", *(cameras or ["No camera was found."])])


def parse_sources(arguments: Sequence[str], region: str | None = None) -> list[Source]:
    """Return a source for each of `arguments`. A repeated name gets a suffix, because names identify events."""
    if region and "screen" not in map(str.lower, arguments):
        raise CallguardError("--region is a part of the screen: use it with the source `screen`.")
    sources: dict[str, Source] = {}
    for argument in arguments:
        source = parse_source(argument, region)
        if source.address in (other.address for other in sources.values()):
            raise CallguardError(f"{source.name} is given twice.")
        names = (source.name if number == 1 else f"{source.name} ({number})" for number in count(1))
        name = next(name for name in names if name not in sources)
        sources[name] = replace(source, name=name)
    return list(sources.values())


def parse_source(argument: str, region: str | None = None) -> Source:
    """Return the source for `argument`: `screen`, a URL, a path, or a camera's number, name or part of its name."""
    if argument.lower() == "screen":
        return _create_screen_source(_parse_region(region) if region else None)
    if match := re.match(r"([a-z][a-z0-9+]+)://", argument, re.IGNORECASE):
        return _create_stream_source(match[1].lower(), argument[match.end() :])
    if os.path.exists(argument):  # noqa: PTH110  # Path.exists raises for a name that is too long.
        if Path(argument).is_char_device():
            return create_camera_source(sanitize_text(argument), argument)
        return Source("file", sanitize_text(argument), argument)
    cameras, query = list_cameras(), argument.casefold()
    matches = [camera for camera in cameras if query in map(str.casefold, camera)]
    if not matches and not query.isdigit():
        matches = [camera for camera in cameras if query in camera.name.casefold()]
    if len({camera.name for camera in matches}) > 1:
        raise CallguardError(f"Several camera names contain {sanitize_text(argument)}: give a number from --list.")
    if not matches:
        # A mistyped URL may contain a password.
        name = "The source" if re.search("[@?=]|:/", argument) else sanitize_text(argument)
        raise CallguardError(f"{name} is not a file, a URL, `screen` or a camera from `callguard watch --list`.")
    return create_camera_source(sanitize_text(matches[0].name), matches[0].device)


def _create_stream_source(scheme: str, remainder: str) -> Source:
    """The name has only `scheme`, host and port, because a path or query may contain a password or stream key."""
    if scheme not in SCHEMES:
        raise CallguardError(f"A stream's URL must begin with one of {', '.join(SCHEMES)}.")
    # With an @ after a slash, the password may contain the slash, so no part is known to be the host.
    match = re.fullmatch(r"(?:[^/?#]*@)?(([\w.-]+|\[[0-9a-fA-F:]+\])(?::\d+)?)(?:[/?#][^@]*)?", remainder, re.ASCII)
    name, address = f"{scheme}://{match[1] if match else '...'}", f"{scheme}://{remainder}"
    if scheme == "srt":
        return Source("stream", name, address, "mpegts", {"analyzeduration": "100000"})
    options = {"analyzeduration": "1000000"}
    if scheme == "udp":
        if not match or match[1] == match[2]:
            raise CallguardError("A UDP source needs the address and port to listen on, such as udp://127.0.0.1:5000.")
        options["overrun_nonfatal"] = "1"
        if not _is_multicast(host := match[2].strip("[]")):
            options["localaddr"] = host  # FFmpeg would otherwise accept video on every interface.
        return Source("stream", name, address, "mpegts", options)
    # The whitelist has no `file`, so that a playlist cannot name a local file.
    protocols = f"{scheme},tcp,tls" if scheme.startswith("rtmp") else "http,https,httpproxy,tcp,tls,crypto,rtp,udp"
    options |= {
        "protocol_whitelist": protocols,
        "rtsp_transport": "tcp",
        "allowed_media_types": "video",
        "tls_verify": "1",
    }
    if ca_file := ssl.get_default_verify_paths().cafile:
        options["ca_file"] = ca_file
    return Source("stream", name, address, None, options)


def _is_multicast(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_multicast
    return False


def _parse_region(text: str) -> Region:
    if not (match := re.fullmatch(r"([1-9]\d{0,4})[xX]([1-9]\d{0,4})\+(-?\d{1,5})\+(-?\d{1,5})", text)):
        raise CallguardError("--region must be WIDTHxHEIGHT+LEFT+TOP in pixels, such as 1280x720+100+50.")
    return Region(*map(int, match.groups()))


def _create_screen_source(region: Region | None) -> Source:
    options = {"framerate": str(SCREEN_FRAMES_PER_S), "draw_mouse": "0", "probesize": "32"}
    if platform.system() == "Darwin":
        return Source("screen", "screen", "Capture screen 0", "avfoundation", options, region)
    if platform.system() == "Windows":
        address, input_format, offset_keys = "desktop", "gdigrab", ("offset_x", "offset_y")
    elif os.environ.get("XDG_SESSION_TYPE") == "wayland":  # x11grab would succeed and return black frames.
        raise CallguardError("A Wayland screen cannot be captured: log in with X11, or watch OBS's virtual camera.")
    elif address := os.environ.get("DISPLAY", ""):
        input_format, offset_keys = "x11grab", ("x", "y")
    else:
        raise CallguardError("There is no screen to watch: DISPLAY is not set.")
    if region:
        options["video_size"] = f"{region.width_px}x{region.height_px}"
        options |= {offset_keys[0]: str(region.left_px), offset_keys[1]: str(region.top_px)}
    return Source("screen", "screen", address, input_format, options)
