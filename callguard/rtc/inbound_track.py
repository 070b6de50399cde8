"""One track that the relay receives."""

import math
from dataclasses import replace

from aiortc.rtp import RtcpReceiverInfo, RtcpSenderInfo, clamp_packets_lost

from callguard.rtc import vp8
from callguard.rtc.frame_assembler import FrameAssembler
from callguard.rtc.nack_tracker import NackTracker
from callguard.rtc.outbound_track import OutboundTrack
from callguard.rtc.rtp import Packet
from callguard.rtc.sdp import ROTATION, Track

LAYER_TIMEOUT_S = 3.0


class InboundTrack:
    """Passes each packet once to the viewers, and then to the frame assembler.

    Only the frames that a host receives are analysed, so that a sender cannot dilute a fake with real frames that no
    host sees. If no viewer is a host, the frames that any viewer receives are analysed.
    """

    def __init__(self, track: Track) -> None:
        self.track = track
        self.ssrc: int | None = None
        """The first SSRC received. Packets of any other SSRC are dropped."""
        self.nack_tracker = NackTracker()
        self.viewers: list[OutboundTrack] = []
        self._hosts: set[OutboundTrack] = set()
        self.assembler: FrameAssembler | None = None
        self.paused = False
        self._rotation_id = track.extension_ids.get(ROTATION, 0)
        self._is_vp8 = track.codec_name == "vp8"
        self._layered_s = self._filtered_s = -math.inf
        self._received_count = 0
        self._reported_counts = (0, 0)
        self._sender_report: tuple[int, float] | None = None

    def is_layered(self, now_s: float) -> bool:
        """Return whether an upper temporal layer was received within `LAYER_TIMEOUT_S` of `now_s`."""
        return now_s - self._layered_s < LAYER_TIMEOUT_S

    def add_viewer(self, viewer: OutboundTrack, now_s: float, *, host: bool = False) -> None:
        self.viewers.append(viewer)
        if host:
            self._hosts.add(viewer)
        self._signal_discontinuity(now_s)

    def remove_viewer(self, viewer: OutboundTrack, now_s: float) -> None:
        if viewer in self.viewers:
            self.viewers.remove(viewer)
            self._hosts.discard(viewer)
            self._signal_discontinuity(now_s)

    def _signal_discontinuity(self, now_s: float) -> None:
        """Report a loss if frames were filtered recently: after a change of viewers, later frames may refer to them."""
        if self.assembler and now_s - self._filtered_s < LAYER_TIMEOUT_S:
            self.assembler.report_loss()

    def receive(self, packet: Packet, now_s: float) -> None:
        is_retransmission = packet.payload_type != self.track.payload_type
        if not is_retransmission:
            if self.ssrc is None:
                self.ssrc = packet.ssrc
            elif packet.ssrc != self.ssrc:
                return
            self._received_count += 1
        elif self.ssrc is not None and len(packet.payload) > 2:
            # An RTX payload starts with the original sequence number (RFC 4588).
            packet.sequence, packet.payload = int.from_bytes(packet.payload[:2]), packet.payload[2:]
        else:
            return
        index = self.nack_tracker.accept(packet.sequence, now_s, is_retransmission=is_retransmission)
        if index is None or self.paused:
            return
        if self._rotation_id in packet.extensions:
            packet.orientation = packet.extensions[self._rotation_id][:1]
        if packet.marker and self._is_vp8 and vp8.get_temporal_layer(packet.payload)[0]:
            self._layered_s = now_s
        is_analysed = not self.viewers
        for viewer in self.viewers:
            is_analysed |= viewer.forward(index, packet, now_s) and (viewer in self._hosts or not self._hosts)
        if not is_analysed and packet.payload:
            self._filtered_s, packet = now_s, replace(packet, payload=b"")
        if self.assembler:
            self.assembler.add(index, packet, self.nack_tracker.missing)

    def pause(self, paused: bool) -> None:
        self.paused = paused
        for viewer in self.viewers:
            viewer.restart()
        if self.assembler:
            self.assembler.restart()

    def on_sender_report(self, info: RtcpSenderInfo, now_s: float) -> None:
        self._sender_report = (info.ntp_timestamp >> 16 & 0xFFFFFFFF, now_s)
        for viewer in self.viewers:
            viewer.send_sender_report(info)

    def build_reception_report(self, now_s: float) -> RtcpReceiverInfo:
        """Return the RTCP report block at `now_s`. Its loss fraction covers the time since the previous call."""
        expected, received = (
            self.nack_tracker.expected - self._reported_counts[0],
            self._received_count - self._reported_counts[1],
        )
        self._reported_counts = (self.nack_tracker.expected, self._received_count)
        last_report, reported_s = self._sender_report or (0, now_s)
        return RtcpReceiverInfo(
            ssrc=self.ssrc or 0,
            fraction_lost=min(255, 256 * (expected - received) // expected) if expected > received else 0,
            packets_lost=clamp_packets_lost(self.nack_tracker.expected - self._received_count),
            highest_sequence=self.nack_tracker.highest & 0xFFFFFFFF,
            jitter=0,
            lsr=last_report,
            dlsr=int((now_s - reported_s) * 65536) & 0xFFFFFFFF,
        )
