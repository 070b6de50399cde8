"""Encrypts and decrypts packets with a pylibsrtp session, through its private names.

Its methods take a lock and allocate for every packet, and refuse to encrypt more than 1,356 bytes, though some WHIP
senders fill an Ethernet frame.
"""

from pylibsrtp import Session
from pylibsrtp._binding import ffi, lib

MAX_DATAGRAM_BYTES = 2048
_TRAILER_BYTES = 256


class SrtpCipher:
    """SRTP for one direction of one connection. Not thread-safe."""

    def __init__(self, session: Session, *, sending: bool) -> None:
        self._session = session  # Keeps `_context` alive.
        self._context = session._srtp[0]
        self._rtp = lib.srtp_protect if sending else lib.srtp_unprotect
        self._rtcp = lib.srtp_protect_rtcp if sending else lib.srtp_unprotect_rtcp
        self._memory = ffi.new("char[]", MAX_DATAGRAM_BYTES + _TRAILER_BYTES)
        self._buffer = ffi.buffer(self._memory)
        self._size = ffi.new("int *")

    def apply(self, data: bytes, rtcp: bool) -> bytes:
        """Return `data` protected or unprotected, or b"" if it is oversized, malformed, unauthenticated or replayed."""
        if (size := len(data)) > MAX_DATAGRAM_BYTES:
            return b""
        self._buffer[:size] = data
        self._size[0] = size
        if (self._rtcp if rtcp else self._rtp)(self._context, self._memory, self._size):
            return b""
        result: bytes = self._buffer[: self._size[0]]
        return result
