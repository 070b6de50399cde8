"""Inspects a live stream without decoding it. Pure logic, cheap enough for the relay's process."""

import math
import re
from typing import Literal, TypeAlias

Codec: TypeAlias = Literal["vp8", "h264"]

MAX_LIVE_SIZE_PX = (4096, 2304)
"""A live frame with more pixels than this, in any shape, is not decoded."""

_H264_ENTRY = re.compile(rb"\x00\x00\x01[\x25\x45\x65\x27\x47\x67]")  # An IDR slice or a sequence parameter set.


def is_keyframe(codec: Codec, data: bytes) -> bool:
    """Return whether decoding can start at the whole frame `data` (VP8, or H.264 in Annex B)."""
    if codec == "vp8":
        return data[3:6] == b"\x9d\x01\x2a" and not data[0] & 1
    return _H264_ENTRY.search(data) is not None


class MediaClock:
    """A sender's media time, clamped to within `MAX_SKEW_S` of the arrival time.

    Correct timestamps pass unchanged. Those of a clock that stops, drifts or rewinds stay monotonic and near real time.
    """

    MAX_SKEW_S = 1.0

    def __init__(self) -> None:
        self._time_s: float | None = None
        self._arrival_offset_s = self._media_offset_s = 0.0

    def get_frame_time(self, media_s: float, arrival_s: float) -> float:
        """Return the time of the next frame, from its timestamp `media_s` and the monotonic `arrival_s`."""
        is_valid = math.isfinite(media_s) and abs(media_s) < 1e10
        if self._time_s is None:
            self._time_s = media_s if is_valid else 0.0
            self._arrival_offset_s = self._time_s - arrival_s
        expected_s = arrival_s + self._arrival_offset_s
        claimed_s = media_s + self._media_offset_s if is_valid else expected_s
        self._time_s = max(self._time_s, expected_s - self.MAX_SKEW_S, min(claimed_s, expected_s + self.MAX_SKEW_S))
        if is_valid:
            self._media_offset_s += self._time_s - claimed_s
        return self._time_s
