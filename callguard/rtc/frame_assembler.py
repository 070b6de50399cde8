"""Reorders video packets and joins them into encoded frames for analysis."""

from collections.abc import Container
from typing import Protocol

from aiortc.codecs.h264 import H264PayloadDescriptor

from callguard.media.bitstream import is_keyframe
from callguard.rtc import vp8
from callguard.rtc.rtp import Packet, unwrap_counter

CLOCK_HZ = 90_000
MAX_FRAME_PACKETS = 2048


class FrameSink(Protocol):
    def feed(self, data: bytes, time_s: float, rotation_deg: int = 0) -> None: ...
    def lost(self) -> None: ...


def _depayload_h264(payload: bytes) -> tuple[bool, bytes]:
    descriptor, data = H264PayloadDescriptor.parse(payload)
    return descriptor.first_fragment, data


def starts_keyframe(codec: str, payload: bytes) -> bool:
    try:
        is_first, data = vp8.depayload(payload) if codec == "vp8" else _depayload_h264(payload)
    except ValueError:
        return False
    return is_first and is_keyframe("vp8" if codec == "vp8" else "h264", data)


class FrameAssembler:
    """Calls `sink.feed` for each complete frame, and `sink.lost` for each unrecovered loss."""

    def __init__(self, codec: str, sink: FrameSink) -> None:
        self._depayload = vp8.depayload if codec == "vp8" else _depayload_h264
        self._sink = sink
        self._next_index: int | None = None
        self._reorder_buffer: dict[int, Packet] = {}
        self._parts: list[bytes] = []
        self._timestamp = 0
        self._first_timestamp: int | None = None
        self._rotation_deg = 0

    def add(self, index: int, packet: Packet, missing: Container[int]) -> None:
        """Add `packet`, at most once for each `index`. `missing` holds the indexes that may still arrive."""
        if self._next_index is None:
            self._next_index = index
        if index == self._next_index and not self._reorder_buffer:
            self._next_index += 1
            self._append(packet)
        elif index >= self._next_index:
            self._reorder_buffer[index] = packet
            self.flush(missing)

    def flush(self, missing: Container[int]) -> None:
        """Assemble the buffered packets up to the first index that is in `missing`."""
        while self._reorder_buffer and self._next_index is not None:
            if packet := self._reorder_buffer.pop(self._next_index, None):
                self._next_index += 1
                self._append(packet)
            elif self._next_index in missing and len(self._reorder_buffer) < MAX_FRAME_PACKETS:
                return
            else:
                self._next_index = min(self._reorder_buffer)
                self.report_loss()

    def restart(self) -> None:
        """Discard the partial frame without reporting a loss."""
        self._next_index = None
        self._reorder_buffer.clear()
        self._parts.clear()

    def _append(self, packet: Packet) -> None:
        if not packet.payload:
            return
        if self._first_timestamp is None:
            self._first_timestamp = self._timestamp = packet.timestamp
        if packet.timestamp != self._timestamp & 0xFFFFFFFF:
            self._emit_frame()
            self._timestamp = unwrap_counter(packet.timestamp, self._timestamp, 32)
        if packet.orientation:
            self._rotation_deg = 90 * (packet.orientation[0] & 3)
        try:
            is_first, data = self._depayload(packet.payload)
        except ValueError:
            self.report_loss()
            return
        if is_first or self._parts:
            self._parts.append(data)
        if len(self._parts) > MAX_FRAME_PACKETS:
            self.report_loss()
        elif packet.marker:
            self._emit_frame()

    def _emit_frame(self) -> None:
        if self._parts and self._first_timestamp is not None:
            time_s = (self._timestamp - self._first_timestamp) / CLOCK_HZ
            self._sink.feed(b"".join(self._parts), time_s, self._rotation_deg)
            self._parts.clear()

    def report_loss(self) -> None:
        """Discard the partial frame, and notify the sink that reference frames are missing."""
        self._parts.clear()
        self._sink.lost()
