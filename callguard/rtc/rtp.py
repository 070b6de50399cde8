"""Reads RTP packets (RFC 3550). aiortc's own parser discards the rotation, and builds more than forwarding needs."""

import struct
from dataclasses import dataclass

HEADER = struct.Struct("!BBHLL")
VERSION_2, HAS_PADDING, HAS_EXTENSIONS, MARKER = 0x80, 0x20, 0x10, 0x80
ONE_BYTE_EXTENSIONS = b"\xbe\xde"
"""The only header extension format that the relay negotiates (RFC 8285)."""


@dataclass(slots=True)
class Packet:
    payload_type: int
    marker: bool
    sequence: int
    timestamp: int
    ssrc: int
    payload: bytes
    """Empty for a packet that is only padding."""
    extensions: dict[int, bytes]
    orientation: bytes = b""
    """The video orientation extension (3GPP TS 26.114). `InboundTrack` sets it from the negotiated extension id."""


def parse_packet(data: bytes) -> Packet:
    """Return the packet in `data`. Raises `ValueError` if it is truncated."""
    if (end := len(data)) < HEADER.size:
        raise ValueError("truncated RTP header")
    flags, marker_and_type, sequence, timestamp, ssrc = HEADER.unpack_from(data)
    start = HEADER.size + 4 * (flags & 0x0F)
    extensions = {}
    if flags & HAS_EXTENSIONS:
        offset = start = start + 4
        if start <= end:
            start += 4 * (data[offset - 2] << 8 | data[offset - 1])
        if start <= end and data[offset - 4 : offset - 2] == ONE_BYTE_EXTENSIONS:
            while offset < start:
                element_header, offset = data[offset], offset + 1
                if element_header:
                    extensions[element_header >> 4] = data[offset : (offset := offset + (element_header & 0x0F) + 1)]
    if flags & HAS_PADDING:
        end -= data[-1]
    if end < start:
        raise ValueError("truncated RTP packet")
    return Packet(
        marker_and_type & 0x7F, marker_and_type >= MARKER, sequence, timestamp, ssrc, data[start:end], extensions
    )


def unwrap_counter(value: int, reference: int, bits: int) -> int:
    """Return the integer closest to `reference` whose low `bits` bits equal `value`."""
    half_range = 1 << (bits - 1)
    return reference + (value - reference + half_range) % (2 * half_range) - half_range
