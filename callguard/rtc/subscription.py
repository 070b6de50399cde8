"""The outbound connection that carries one publication to one viewer."""

import asyncio
import math
import socket
import time
from collections.abc import Callable

from aiortc import rtp

from callguard.rtc.bandwidth_estimate import BandwidthEstimate
from callguard.rtc.layer_filter import TemporalLayerFilter
from callguard.rtc.outbound_track import OutboundTrack
from callguard.rtc.publication import MAX_BITRATE_BPS, Publication
from callguard.rtc.sdp import Offer
from callguard.rtc.transport import Transport
from callguard.token_bucket import TokenBucket

MIN_SUSPENSION_S = 0.5
MAX_SUSPENSION_S = 8.0
RECOVERY_S = 3.0
"""Time after a suspension during which only the base layer is sent."""
CONGESTION_HOLD_S = 5.0
"""Time for which the bitrate limit stays after the last sign of congestion."""
BACKOFF_RESET_S = 15.0
KEYFRAME_REQUEST_INTERVAL_S = 3.0


class Subscription:
    """Handles the viewer's NACKs locally, and passes its keyframe requests and REMB on to the publisher.

    When the viewer's bandwidth estimate falls, upper temporal layers are dropped to fit it. A low but steady estimate
    does not indicate congestion, because it never far exceeds the bitrate that is sent.

    When losses exhaust the retransmission budget, the video is suspended while the link's queue drains, and resumes at
    a keyframe. Repeated suspensions back off exponentially, which preserves audio and limits keyframe requests.
    """

    def __init__(self, offer: Offer, sock: socket.socket, source: Publication, *, host: bool = False) -> None:
        self.source = source
        self.transport = Transport(sock, self)
        self._offer, self._is_host = offer, host
        self._keyframe_requests = TokenBucket(1 / KEYFRAME_REQUEST_INTERVAL_S, burst=3)
        self._estimate = BandwidthEstimate(default_bps=MAX_BITRATE_BPS)
        self._congested_s = -math.inf
        self._suspension_s, self._resume_s = MIN_SUSPENSION_S, -math.inf
        self._timer: asyncio.TimerHandle | None = None
        self._tracks = {
            kind: OutboundTrack(track, source.id, self.transport.send_rtp, self.transport.send_rtcp)
            for kind, track in offer.tracks.items()
        }

    async def answer(self, announced: str | None = None) -> str:
        """Return the SDP answer, with `announced` as the candidate address if it is given."""
        return await self.transport.accept(self._offer, self.source.id, announced)

    def on_connected(self) -> None:
        for kind, outbound in self._tracks.items():
            self.source.tracks[kind].add_viewer(outbound, time.perf_counter(), host=self._is_host)
        if "video" in self._tracks:
            self._apply_estimate()
        self.source.request_keyframe()

    def on_rtp(self, data: bytes, now_s: float) -> None:
        """Ignore RTP from a viewer."""

    def on_rtcp(self, packet: rtp.AnyRtcpPacket) -> None:
        if not (video := self._tracks.get("video")):
            return
        now_s = time.perf_counter()
        if isinstance(packet, rtp.RtcpRtpfbPacket):
            is_nack = packet.fmt == rtp.RTCP_RTPFB_NACK and packet.media_ssrc == video.track.ssrc
            if is_nack and not video.retransmit(packet.lost, now_s, self.transport.round_trip_s):
                self._suspend_video(video, now_s)
        elif isinstance(packet, rtp.RtcpPsfbPacket):
            if packet.fmt in (rtp.RTCP_PSFB_PLI, rtp.RTCP_PSFB_FIR):
                if now_s >= self._resume_s and self._keyframe_requests.take(now_s):
                    self.source.request_keyframe()
            elif packet.fmt == rtp.RTCP_PSFB_APP:
                if self._estimate.update(rtp.unpack_remb_fci(packet.fci)[0], now_s):
                    self._congested_s = now_s
                if self._timer is None:
                    self._apply_estimate()

    def _suspend_video(self, video: OutboundTrack, now_s: float) -> None:
        is_repeated = now_s - self._resume_s < BACKOFF_RESET_S
        self._suspension_s = min(2 * self._suspension_s, MAX_SUSPENSION_S) if is_repeated else MIN_SUSPENSION_S
        self._resume_s = now_s + self._suspension_s
        video.suspend(self._resume_s)
        self._estimate.pause(now_s, self._resume_s + RECOVERY_S)
        self._congested_s = self._resume_s
        self._set_bitrate_limit(0)
        self._schedule(self._suspension_s, self._resume_video)

    def _resume_video(self) -> None:
        self.source.request_keyframe()
        self._schedule(RECOVERY_S, self._apply_estimate)

    def _apply_estimate(self) -> None:
        self._timer = None
        self._set_bitrate_limit(self._estimate.bitrate_bps)

    def _set_bitrate_limit(self, bitrate_bps: int) -> None:
        self.source.viewer_bitrates_bps[self] = bitrate_bps
        video, now_s = self._tracks["video"], time.perf_counter()
        if video.layer_filter:
            self._congested_s = max(self._congested_s, video.layer_filter.last_drop_s)
        if now_s - self._congested_s < CONGESTION_HOLD_S and self.source.tracks["video"].is_layered(now_s):
            video.layer_filter = video.layer_filter or TemporalLayerFilter()
            video.layer_filter.limit_bps = bitrate_bps
        elif video.layer_filter:
            video.layer_filter.limit_bps = math.inf

    def _schedule(self, delay_s: float, callback: Callable[[], None]) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(delay_s, callback)

    def on_closed(self) -> None:
        if self._timer:
            self._timer.cancel()
        self.source.viewer_bitrates_bps.pop(self, None)
        for kind, outbound in self._tracks.items():
            self.source.tracks[kind].remove_viewer(outbound, time.perf_counter())
        self._tracks.clear()  # Each holds up to a megabyte of packets.
