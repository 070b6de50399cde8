"""The inbound connection that carries one camera and microphone, or one shared screen."""

import asyncio
import secrets
import socket
import time
from collections.abc import Callable

from aiortc import rtp

from callguard.rtc.frame_assembler import FrameAssembler, FrameSink
from callguard.rtc.inbound_track import InboundTrack
from callguard.rtc.rtp import parse_packet
from callguard.rtc.sdp import TRANSPORT_CC, Offer, generate_ssrc
from callguard.rtc.transport import Transport
from callguard.rtc.transport_cc import TransportCcFeedback

FEEDBACK_INTERVAL_S = 0.1
REPORT_INTERVAL_S = 1.0
KEYFRAME_INTERVAL_S = 0.5
MAX_BITRATE_BPS = 3_000_000
# Lower bounds on REMB, so that one viewer cannot degrade the video that is analysed.
MIN_BITRATE_BPS = 600_000
MIN_LAYERED_BITRATE_BPS = 1_000_000
MAX_PACKETS_PER_NACK = 200


class Publication:
    """Receives RTP, and sends the publisher NACK, PLI, REMB, transport-cc and receiver reports.

    `on_change` is called when the connection is established, and again when it has closed.
    """

    def __init__(self, offer: Offer, sock: socket.socket, on_change: Callable[["Publication"], None]) -> None:
        self.id = secrets.token_hex(8)
        self.tracks = {kind: InboundTrack(track) for kind, track in offer.tracks.items()}
        self.video = self.tracks.get("video")
        self.transport = Transport(sock, self)
        self.viewer_bitrates_bps: dict[object, int] = {}
        self._offer = offer
        self._on_change = on_change
        self._by_payload_type = {
            payload_type: inbound
            for inbound in self.tracks.values()
            for payload_type in (inbound.track.payload_type, inbound.track.rtx_payload_type)
        }
        self._ssrc = self.video.track.ssrc if self.video else generate_ssrc()
        self._empty_report = bytes(rtp.RtcpRrPacket(self._ssrc))
        self._transport_cc = TransportCcFeedback()
        self._transport_cc_id = self.video.track.extension_ids.get(TRANSPORT_CC, 0) if self.video else 0
        self._is_keyframe_pending = False
        self._keyframe_requested_s = self._reported_s = 0.0
        self._reported_bps = MAX_BITRATE_BPS
        self._timer: asyncio.TimerHandle | None = None

    async def answer(self, announced: str | None = None) -> str:
        """Return the SDP answer, with `announced` as the candidate address if it is given."""
        return await self.transport.accept(self._offer, self.id, announced)

    def attach_sink(self, sink: FrameSink) -> None:
        """Give `sink` a copy of every video frame."""
        if self.video:
            self.video.assembler = FrameAssembler(self.video.track.codec_name, sink)

    def request_keyframe(self) -> None:
        """Send a PLI. Requests within `KEYFRAME_INTERVAL_S` of the last are merged into one delayed PLI."""
        self._is_keyframe_pending = True
        self._send_pending_pli(time.perf_counter())

    def on_connected(self) -> None:
        self._on_timer()
        self._on_change(self)

    def on_rtp(self, data: bytes, now_s: float) -> None:
        packet = parse_packet(data)
        if inbound := self._by_payload_type.get(packet.payload_type):
            highest = inbound.nack_tracker.highest
            inbound.receive(packet, now_s)
            if inbound is self.video:
                if number := packet.extensions.get(self._transport_cc_id):
                    self._transport_cc.add(int.from_bytes(number[:2]), now_s)
                if inbound.nack_tracker.highest > highest + 1:
                    self._send_nack(now_s)

    def on_rtcp(self, packet: rtp.AnyRtcpPacket) -> None:
        if isinstance(packet, rtp.RtcpSrPacket):
            for inbound in self.tracks.values():
                if inbound.ssrc == packet.ssrc:
                    inbound.on_sender_report(packet.sender_info, time.perf_counter())

    def on_closed(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._on_change(self)

    def _on_timer(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(FEEDBACK_INTERVAL_S, self._on_timer)
        now_s = time.perf_counter()
        bitrate_bps = self._get_target_bitrate_bps(now_s)
        if now_s - self._reported_s >= REPORT_INTERVAL_S or bitrate_bps < 0.9 * self._reported_bps:
            self._send_receiver_report(bitrate_bps, now_s)
        if self.video:
            self._send_feedback(self._transport_cc.build_packet(self._ssrc, self.video.ssrc or 0))
            if self.video.nack_tracker.missing:
                self._send_nack(now_s)
            self._send_pending_pli(now_s)
            if self.video.assembler:
                self.video.assembler.flush(self.video.nack_tracker.missing)

    def _get_target_bitrate_bps(self, now_s: float) -> int:
        """Return the highest viewer estimate if the video has temporal layers, and otherwise the lowest."""
        estimates_bps = self.viewer_bitrates_bps.values() or [MAX_BITRATE_BPS]
        if self.video and self.video.is_layered(now_s):
            return min(MAX_BITRATE_BPS, max(MIN_LAYERED_BITRATE_BPS, *estimates_bps))
        return min(MAX_BITRATE_BPS, max(MIN_BITRATE_BPS, min(estimates_bps)))

    def _send_receiver_report(self, bitrate_bps: int, now_s: float) -> None:
        self._reported_s, self._reported_bps = now_s, bitrate_bps
        receptions = [
            inbound.build_reception_report(now_s) for inbound in self.tracks.values() if inbound.ssrc is not None
        ]
        data = bytes(rtp.RtcpRrPacket(self._ssrc, receptions)) + bytes(rtp.RtcpSdesPacket.cname(self._ssrc, self.id))
        if self.video and self.video.ssrc is not None:
            limit = rtp.pack_remb_fci(bitrate_bps, [self.video.ssrc])
            data += bytes(rtp.RtcpPsfbPacket(rtp.RTCP_PSFB_APP, self._ssrc, 0, limit))
        self.transport.send_rtcp(data)

    def _send_nack(self, now_s: float) -> None:
        if self.video and self.video.ssrc is not None and (due := self.video.nack_tracker.collect_nacks(now_s)):
            # aiortc packs only ascending sequence numbers, so those after a wrap-around go in the next NACK.
            lost = [index & 0xFFFF for index in due[:MAX_PACKETS_PER_NACK] if index >> 16 == due[0] >> 16]
            self._send_feedback(bytes(rtp.RtcpRtpfbPacket(rtp.RTCP_RTPFB_NACK, self._ssrc, self.video.ssrc, lost)))

    def _send_pending_pli(self, now_s: float) -> None:
        due = self._is_keyframe_pending and now_s - self._keyframe_requested_s >= KEYFRAME_INTERVAL_S
        if due and self.video and self.video.ssrc is not None:
            self._is_keyframe_pending, self._keyframe_requested_s = False, now_s
            self._send_feedback(bytes(rtp.RtcpPsfbPacket(rtp.RTCP_PSFB_PLI, self._ssrc, self.video.ssrc)))

    def _send_feedback(self, message: bytes) -> None:
        if message:
            self.transport.send_rtcp(self._empty_report + message)  # RTCP must begin with a report.
