"""Limits the VP8 bitrate to one viewer by dropping frames of the upper temporal layers."""

import math
from bisect import bisect
from collections import deque
from dataclasses import dataclass, replace

from callguard.rtc import vp8
from callguard.rtc.rtp import Packet

BACKLOG_LIMITS_S = (math.inf, 0.4, 0.2, 0.1)
"""For each temporal layer, the send backlog at which its frames are dropped."""
MAX_BACKLOG_S = 0.8
OVERHEAD_BYTES = 60
# Both cover the longest delay of a late packet.
FRAME_HISTORY_SIZE = 128
PACKET_HISTORY_SIZE = 2048


@dataclass(frozen=True, slots=True)
class _FrameDecision:
    timestamp: int
    index: int
    """Index of the frame's first packet to arrive."""
    is_forwarded: bool
    top_layer: int
    """The highest layer whose next frame can be decoded."""
    dropped_count: int
    """Number of frames dropped so far, including this one."""


class TemporalLayerFilter:
    """Renumbers indexes and picture ids, so that the viewer does not treat dropped frames as lost."""

    def __init__(self) -> None:
        self.limit_bps = math.inf
        self.last_drop_s = -math.inf
        """Time of the last dropped frame."""
        self._busy_until_s = 0.0
        self._highest = -1
        self._frames: deque[_FrameDecision] = deque(maxlen=FRAME_HISTORY_SIZE)
        self._skipped: deque[int] = deque(maxlen=PACKET_HISTORY_SIZE)
        self._skipped_count = 0

    def filter_packet(self, index: int, packet: Packet, now_s: float) -> tuple[int, Packet] | None:
        """Return the index and packet to send, or None. A late packet of a dropped frame is returned as padding."""
        if index > self._highest:
            self._highest = index
            if packet.payload and not (self._frames and self._frames[-1].timestamp == packet.timestamp):
                self._frames.append(self._decide_frame(index, packet, now_s))
            is_forwarded, dropped_count = (
                (self._frames[-1].is_forwarded, self._frames[-1].dropped_count) if self._frames else (True, 0)
            )
            if not is_forwarded:
                self._skipped.append(index)
                self._skipped_count += 1
                return None
            index -= self._skipped_count
        else:
            is_forwarded, dropped_count = self._find_decision(index, packet)
            index -= self._skipped_count - (len(self._skipped) - bisect(self._skipped, index))
        if not is_forwarded:
            packet = replace(packet, payload=b"", marker=False)
        elif dropped_count:
            packet = replace(packet, payload=vp8.decrement_picture_id(packet.payload, dropped_count))
        self.charge_packet(packet, now_s)
        return index, packet

    def charge_packet(self, packet: Packet, now_s: float) -> None:
        """Add `packet` to the send backlog."""
        duration_s = 8 * (len(packet.payload) + OVERHEAD_BYTES) / max(self.limit_bps, 1)
        self._busy_until_s = min(max(self._busy_until_s, now_s) + duration_s, now_s + MAX_BACKLOG_S)

    def _decide_frame(self, index: int, packet: Packet, now_s: float) -> _FrameDecision:
        if not self._frames:  # Part of this frame may already have been sent.
            return _FrameDecision(packet.timestamp, index, True, len(BACKLOG_LIMITS_S) - 1, 0)
        last, (layer, sync) = self._frames[-1], vp8.get_temporal_layer(packet.payload)
        if layer <= last.top_layer + sync and self._busy_until_s - now_s < BACKLOG_LIMITS_S[layer]:
            return _FrameDecision(packet.timestamp, index, True, max(last.top_layer, layer), last.dropped_count)
        self.last_drop_s = now_s
        return _FrameDecision(packet.timestamp, index, False, min(last.top_layer, layer - 1), last.dropped_count + 1)

    def _find_decision(self, index: int, packet: Packet) -> tuple[bool, int]:
        for frame in reversed(self._frames):
            if frame.timestamp == packet.timestamp:
                return frame.is_forwarded, frame.dropped_count
            if frame.index < index:  # A whole frame is late. Later decisions assumed that it was sent.
                return vp8.get_temporal_layer(packet.payload)[0] <= frame.top_layer, frame.dropped_count
        return True, 0
