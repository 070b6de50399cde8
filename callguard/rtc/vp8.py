"""Parses the VP8 payload descriptor (RFC 7741). aiortc's parser is too slow to run on every packet."""

_EXTENDED, _START_AND_PARTITION, _FRAME_START = 0x80, 0x17, 0x10
_HAS_PICTURE_ID, _HAS_BASE_INDEX, _HAS_LAYER, _HAS_KEY_INDEX = 0x80, 0x40, 0x20, 0x10
_LONG_PICTURE_ID, _SYNC = 0x80, 0x20


def depayload(payload: bytes) -> tuple[bool, bytes]:
    """Return whether `payload` starts a frame, and its frame data. Raises `ValueError` if it has no data."""
    size = _get_descriptor_size(payload)
    if size >= len(payload):
        raise ValueError("truncated VP8 payload")
    return payload[0] & _START_AND_PARTITION == _FRAME_START, payload[size:]


def get_temporal_layer(payload: bytes) -> tuple[int, bool]:
    """Return the temporal layer of `payload` (0 if absent), and its layer sync bit."""
    size = _get_descriptor_size(payload)
    if 1 < size < len(payload) and payload[1] & _HAS_LAYER:
        return payload[size - 1] >> 6, bool(payload[size - 1] & _SYNC)
    return 0, False


def decrement_picture_id(payload: bytes, amount: int) -> bytes:
    """Return `payload` with `amount` subtracted from its picture id, if it has one."""
    if not (1 < _get_descriptor_size(payload) < len(payload) and payload[1] & _HAS_PICTURE_ID):
        return payload
    if payload[2] & _LONG_PICTURE_ID:
        return payload[:2] + (int.from_bytes(payload[2:4]) - amount & 0x7FFF | 0x8000).to_bytes(2) + payload[4:]
    return payload[:2] + bytes([payload[2] - amount & 0x7F]) + payload[3:]


def _get_descriptor_size(payload: bytes) -> int:
    """Return the descriptor's size in bytes, which is at least `len(payload)` if `payload` is truncated."""
    if not (payload and payload[0] & _EXTENDED):
        return 1
    size = 2
    if len(payload) > size:
        extension_flags = payload[1]
        if extension_flags & _HAS_PICTURE_ID:
            size += 2 if payload[2] & _LONG_PICTURE_ID else 1
        if extension_flags & _HAS_BASE_INDEX:
            size += 1
        if extension_flags & (_HAS_LAYER | _HAS_KEY_INDEX):
            size += 1
    return size
