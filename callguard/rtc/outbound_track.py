"""One track that the relay sends to one viewer."""

import struct
from collections import deque
from collections.abc import Callable
from dataclasses import replace

from aiortc.rtp import RtcpSdesPacket, RtcpSenderInfo, RtcpSrPacket

from callguard.rtc.frame_assembler import starts_keyframe
from callguard.rtc.layer_filter import TemporalLayerFilter
from callguard.rtc.rtp import (
    HAS_EXTENSIONS,
    HAS_PADDING,
    HEADER,
    MARKER,
    ONE_BYTE_EXTENSIONS,
    VERSION_2,
    Packet,
)
from callguard.rtc.sdp import ABS_SEND_TIME, ROTATION, Track

HISTORY_PACKETS = 1024
# Retransmissions are limited to this fraction of the packets, or they would keep a congested link congested.
RETRANSMIT_FRACTION = 0.25
RETRANSMIT_BURST_PACKETS = 100
RETRANSMIT_INTERVAL_S = 0.08
_NEVER_NACKED, _NACKED_ONCE = -2.0, -1.0
_EXTENDED_HEADERS = {words: struct.Struct(f"{HEADER.format}2sH{words}L") for words in (1, 2)}


class OutboundTrack:
    """Rewrites the payload type, SSRC and sequence number for one viewer. Timestamps are unchanged."""

    def __init__(
        self, track: Track, cname: str, send_rtp: Callable[[bytes], None], send_rtcp: Callable[[bytes], None]
    ) -> None:
        self.track = track
        self.layer_filter: TemporalLayerFilter | None = None
        """None until the viewer's link is first congested."""
        self._send_rtp, self._send_rtcp = send_rtp, send_rtcp
        self._sdes = bytes(RtcpSdesPacket.cname(track.ssrc, cname))
        self._send_time_id = track.extension_ids.get(ABS_SEND_TIME)
        self._rotation_id = track.extension_ids.get(ROTATION)
        self._first_index: int | None = None
        self._offset = 0
        self._highest = 0
        self._rtx_sequence = 0
        self._history: list[tuple[int, Packet, float] | None] = [None] * HISTORY_PACKETS
        self._retransmit_budget = float(RETRANSMIT_BURST_PACKETS)
        self._packet_count = self._byte_count = 0
        self._suspended_until_s: float | None = None
        self._suspended_packets: deque[tuple[int, Packet]] = deque(maxlen=HISTORY_PACKETS)
        self._round_trip_s = 0.0

    def forward(self, index: int, packet: Packet, now_s: float) -> bool:
        """Send `packet`, whose unwrapped sequence number is `index`. Return False if the layer filter drops it."""
        if self.layer_filter is None:
            self._send_media(index, packet, now_s)
            return True
        if (filtered := self.layer_filter.filter_packet(index, packet, now_s)) is None:
            return False
        self._send_media(*filtered, now_s)
        return bool(filtered[1].payload)

    def _send_media(self, index: int, packet: Packet, now_s: float) -> None:
        if self._suspended_until_s is not None:
            self._suspended_packets.append((index, packet))
            if now_s >= self._suspended_until_s and starts_keyframe(self.track.codec_name, packet.payload):
                self._suspended_until_s = None
                # Later packets of the keyframe may have arrived before its first.
                for later in sorted(
                    (each for each in self._suspended_packets if each[0] >= index), key=lambda each: each[0]
                ):
                    self._send_media(*later, now_s)
                self._suspended_packets.clear()
            return
        if self._first_index is None:
            self._first_index, self._offset = index, self._highest + 1 - index
        elif index < self._first_index:
            return
        number = index + self._offset
        if number > self._highest:
            self._highest, retransmitted_s = number, _NEVER_NACKED
        else:  # A late packet: ignore the viewer's NACKs for it that are still in flight.
            retransmitted_s = now_s + 0.75 * self._round_trip_s
        self._send(packet, self.track.payload_type, number, self.track.ssrc, packet.payload, now_s)
        self._history[number % HISTORY_PACKETS] = (number & 0xFFFF, packet, retransmitted_s)
        if self._retransmit_budget < RETRANSMIT_BURST_PACKETS:
            self._retransmit_budget += RETRANSMIT_FRACTION
        self._packet_count += 1
        self._byte_count += len(packet.payload)

    def restart(self) -> None:
        """Continue the sequence numbers without a gap, so that the viewer does not treat skipped packets as lost."""
        self._first_index = None

    def suspend(self, until_s: float) -> None:
        """Clear the retransmission history, and send nothing before the first keyframe after `until_s`."""
        self._suspended_until_s = until_s
        self._history = [None] * HISTORY_PACKETS
        self._retransmit_budget = RETRANSMIT_BURST_PACKETS
        self.restart()

    def retransmit(self, sequences: list[int], now_s: float, round_trip_s: float = 0.0) -> bool:
        """Retransmit the packets in `sequences`. Return False if the retransmission budget runs out."""
        self._round_trip_s = round_trip_s
        interval_s = max(RETRANSMIT_INTERVAL_S, round_trip_s / 2)
        for sequence in sequences:
            entry = self._history[sequence % HISTORY_PACKETS]
            if entry is None or entry[0] != sequence or now_s - entry[2] < interval_s:
                continue
            packet = entry[1]
            # A reordered packet is NACKed once, a lost one repeatedly. Half of the budget is reserved for the latter.
            if entry[2] == _NEVER_NACKED and self._retransmit_budget < RETRANSMIT_BURST_PACKETS / 2:
                self._history[sequence % HISTORY_PACKETS] = (sequence, packet, _NACKED_ONCE)
                continue
            if self._retransmit_budget < 1:
                return False
            self._history[sequence % HISTORY_PACKETS] = (sequence, packet, now_s)
            self._retransmit_budget -= 1
            if self.layer_filter:
                self.layer_filter.charge_packet(packet, now_s)
            if rtx_type := self.track.rtx_payload_type:
                self._rtx_sequence += 1
                payload = sequence.to_bytes(2) + packet.payload
                self._send(packet, rtx_type, self._rtx_sequence, self.track.rtx_ssrc, payload, now_s)
            else:
                self._send(packet, self.track.payload_type, sequence, self.track.ssrc, packet.payload, now_s)
        return True

    def send_sender_report(self, info: RtcpSenderInfo) -> None:
        """Forward the publisher's NTP-to-RTP mapping in `info`, by which the viewer synchronises audio and video."""
        info = replace(info, packet_count=self._packet_count & 0xFFFFFFFF, octet_count=self._byte_count & 0xFFFFFFFF)
        self._send_rtcp(bytes(RtcpSrPacket(self.track.ssrc, info)) + self._sdes)

    def _send(self, packet: Packet, payload_type: int, number: int, ssrc: int, payload: bytes, now_s: float) -> None:
        flags, marker_and_type = VERSION_2, payload_type | MARKER if packet.marker else payload_type
        if not payload:
            flags, payload = flags | HAS_PADDING, b"\x01"
        words = []
        if self._send_time_id:
            words.append(self._send_time_id << 28 | 2 << 24 | int(now_s * (1 << 18)) & 0xFFFFFF)
        if packet.orientation and self._rotation_id:
            words.append(self._rotation_id << 28 | packet.orientation[0] << 16)
        if words:
            header = _EXTENDED_HEADERS[len(words)].pack(
                flags | HAS_EXTENSIONS,
                marker_and_type,
                number & 0xFFFF,
                packet.timestamp,
                ssrc,
                ONE_BYTE_EXTENSIONS,
                len(words),
                *words,
            )
        else:
            header = HEADER.pack(flags, marker_and_type, number & 0xFFFF, packet.timestamp, ssrc)
        self._send_rtp(header + payload)
