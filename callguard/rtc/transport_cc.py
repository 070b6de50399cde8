"""Transport-wide congestion control feedback: packet arrival times, from which a publisher estimates its bandwidth.

The format is that of draft-holmer-rmcat-transport-wide-cc-extensions-01.
"""

import struct

from aiortc.rtp import RTCP_RTPFB, pack_rtcp_packet

from callguard.rtc.rtp import unwrap_counter

FORMAT = 15
TICKS_PER_S = 4000
TICKS_PER_REFERENCE = 256
MAX_PACKETS_PER_REPORT = 400  # Keeps a report inside one datagram.
_LOST, _SMALL_DELTA, _LARGE_DELTA = 0, 1, 2
_TWO_BIT_VECTOR, _SYMBOLS_PER_CHUNK = 0b11, 7


class TransportCcFeedback:
    def __init__(self) -> None:
        self._arrivals: list[tuple[int, float]] = []
        self._latest: int | None = None
        self._first_unreported: int | None = None
        self._report_count = 0

    def add(self, sequence: int, now_s: float) -> None:
        self._arrivals.append((sequence, now_s))

    def build_packet(self, sender_ssrc: int, media_ssrc: int) -> bytes:
        """Return an RTCP packet with the arrivals since the previous call, or b"" if there were none."""
        if not self._arrivals:
            return b""
        ticks, latest = {}, self._arrivals[0][0] if self._latest is None else self._latest
        for sequence, arrived_s in self._arrivals:
            latest = latest + 1 if sequence == latest + 1 & 0xFFFF else unwrap_counter(sequence, latest, 16)
            ticks[latest] = int(arrived_s * TICKS_PER_S)
        self._latest, self._arrivals = latest, []
        first, last = min(ticks), max(ticks)
        if self._first_unreported is not None:
            first = self._first_unreported if self._first_unreported <= last else first
        first = max(first, last + 1 - MAX_PACKETS_PER_REPORT)
        self._first_unreported = max(last + 1, self._first_unreported or 0)

        reference = min(ticks.values()) // TICKS_PER_REFERENCE
        previous = reference * TICKS_PER_REFERENCE
        symbols, deltas = [], bytearray()
        for index in range(first, last + 1):
            if (tick := ticks.get(index)) is None:
                symbols.append(_LOST)
            elif 0 <= tick - previous <= 0xFF:
                symbols.append(_SMALL_DELTA)
                deltas.append(tick - previous)
                previous = tick
            else:
                delta = max(-0x8000, min(0x7FFF, tick - previous))
                symbols.append(_LARGE_DELTA)
                deltas += delta.to_bytes(2, signed=True)
                previous += delta

        self._report_count += 1
        time_and_count = (reference & 0xFFFFFF) << 8 | self._report_count & 0xFF
        body = struct.pack("!LLHHL", sender_ssrc, media_ssrc, first & 0xFFFF, len(symbols), time_and_count)
        symbols += [_LOST] * (-len(symbols) % _SYMBOLS_PER_CHUNK)
        for start in range(0, len(symbols), _SYMBOLS_PER_CHUNK):
            chunk = _TWO_BIT_VECTOR
            for symbol in symbols[start : start + _SYMBOLS_PER_CHUNK]:
                chunk = chunk << 2 | symbol
            body += chunk.to_bytes(2)
        body += deltas
        return pack_rtcp_packet(RTCP_RTPFB, FORMAT, body + bytes(-len(body) % 4))
