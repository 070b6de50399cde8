"""Low-overhead WebRTC peers: a sender of pre-encoded frames, and a viewer that records their arrival times.

aiortc does the handshakes. Media then uses the socket directly. Linux only.
"""

import asyncio
import fcntl
import itertools
import random
import socket
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, Self

import av
import numpy as np
from aioice.ice import StunProtocol
from aiortc import RTCRtpSender, RTCSessionDescription, rtp, sdp
from aiortc.codecs.h264 import H264Encoder
from aiortc.codecs.vpx import Vp8Encoder

from callguard.relay.demo.client import create_peer_connection
from callguard.rtc.frame_assembler import CLOCK_HZ
from callguard.rtc.rtp import HAS_EXTENSIONS, HEADER, MARKER, VERSION_2
from callguard.rtc.sdp import TRANSPORT_CC
from callguard.rtc.transport import gather_on
from support.media import FRAMES_PER_S, Clip

_AUDIO_HZ, _AUDIO_SAMPLES = 48_000, 960
_TRANSPORT_CC_ID = 13
_SIOCGSTAMPNS = 0x8907  # Asks the kernel when the packet last read from a socket arrived.
_PAYLOAD_BYTES = 1150
_VIEWER_BPS = 3_000_000


class _Protocol(StunProtocol):
    def __init__(self, connection: Any, on_media: Callable[[bytes], None]) -> None:
        super().__init__(connection)
        self._on_media = on_media

    def datagram_received(self, data: Any, addr: Any) -> None:
        if data[0] >> 6 == 2:
            self._on_media(data)
        else:
            super().datagram_received(data, addr)


class _Peer:
    """One connection with an audio and a video track, on one local address."""

    def __init__(self, codec: str, address: str, direction: str) -> None:
        self._peer = create_peer_connection()
        self._audio, self._video = (self._peer.addTransceiver(kind, direction) for kind in ("audio", "video"))
        codecs = RTCRtpSender.getCapabilities("video").codecs
        self._video.setCodecPreferences([each for each in codecs if each.name.lower() in (codec, "rtx")])
        self._dtls = self._audio.sender.transport
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
        self._socket.bind((address, 0))
        self._tasks: list[asyncio.Task[None]] = []

    async def __aenter__(self) -> Self:
        gatherer = self._dtls.transport.iceGatherer
        await gather_on(gatherer, self._socket, _Protocol(gatherer._connection, self._receive))
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._tasks:
            task.cancel()
        await self._peer.close()

    async def offer(self) -> str:
        await self._peer.setLocalDescription(await self._peer.createOffer())
        return self._peer.localDescription.sdp

    async def accept(self, answer: str) -> None:
        """Apply the answer to `offer`, and return once connected."""
        await self._peer.setRemoteDescription(RTCSessionDescription(answer, "answer"))
        await self.wait_until_connected()

    async def answer(self, offer: str) -> str:
        """For a server that makes the offer. Send it the answer, then await `wait_until_connected`."""
        await self._peer.setRemoteDescription(RTCSessionDescription(offer, "offer"))
        await self._peer.setLocalDescription(await self._peer.createAnswer())
        return self._peer.localDescription.sdp

    async def wait_until_connected(self) -> None:
        changed = asyncio.Event()
        self._peer.on("connectionstatechange", changed.set)
        async with asyncio.timeout(20):
            while self._peer.connectionState != "connected":
                await changed.wait()
                changed.clear()
        self._remote = self._dtls.transport._connection._nominated[1].remote_addr
        sections = sdp.SessionDescription.parse(self._peer.remoteDescription.sdp).media
        self._payload_types = {section.kind: section.rtp.codecs[0].payloadType for section in sections}
        self._start()

    def _send(self, protected: bytes) -> None:
        with suppress(BlockingIOError):
            self._socket.sendto(protected, self._remote)

    def _start(self) -> None:
        raise NotImplementedError

    def _receive(self, data: bytes) -> None:
        raise NotImplementedError


@cache
def _encode_audio() -> list[bytes]:
    """Return one second of noise as Opus packets."""
    context = av.AudioCodecContext.create("libopus", "w")
    context.format, context.layout, context.sample_rate, context.bit_rate = "s16", "mono", _AUDIO_HZ, 32_000
    samples = np.random.default_rng(0).integers(-500, 500, (1, _AUDIO_HZ), np.int16)
    frame = av.AudioFrame.from_ndarray(samples, "s16", "mono")
    frame.sample_rate = _AUDIO_HZ
    return [bytes(packet) for packet in context.encode(frame)]


class Sender(_Peer):
    """Sends `clip` in a loop, with audio, each frame in one burst. A keyframe request restarts the clip."""

    def __init__(self, clip: Clip, codec: str, address: str) -> None:
        super().__init__(codec, address, "sendonly")
        self.sent_s: dict[int, float] = {}
        """When each frame's last packet left, by its RTP timestamp."""
        self._codec = codec
        self._transport_sequences = itertools.count()
        self.play(clip)

    def play(self, clip: Clip) -> None:
        """Change to this clip with the next frame."""
        self._frames = itertools.cycle(clip)
        self._clip = clip

    async def offer(self) -> str:
        """Return an offer with transport-cc, like a browser's, so that the server has to send that feedback."""
        offer = sdp.SessionDescription.parse(await super().offer())
        offer.media[1].extmap.append(sdp.ExtmapDescription(_TRANSPORT_CC_ID, TRANSPORT_CC))
        offer.media[1].rtp.codecs[0].rtcpFeedback.append(sdp.RTCRtcpFeedback("transport-cc"))
        return str(offer)

    def _start(self) -> None:
        self._tasks = [asyncio.create_task(self._send_video()), asyncio.create_task(self._send_audio())]

    def _receive(self, data: bytes) -> None:
        if self._tasks:
            for packet in rtp.RtcpPacket.parse(self._dtls._rx_srtp.unprotect_rtcp(data)):
                if isinstance(packet, rtp.RtcpPsfbPacket) and packet.fmt in (rtp.RTCP_PSFB_PLI, rtp.RTCP_PSFB_FIR):
                    self.play(self._clip)

    async def _send_video(self) -> None:
        kind, ssrc, numbers = self._payload_types["video"], self._video.sender._ssrc, itertools.count()
        start_s = time.monotonic() + random.random() / FRAMES_PER_S
        for count in itertools.count():
            await asyncio.sleep(start_s + count / FRAMES_PER_S - time.monotonic())
            # Jittered like a camera's, which lets `get_delays_ms` match timestamps that a server has offset.
            # Nine ticks are a whole number of microseconds, which a server that re-encodes does not round.
            timestamp = 9 * (count * CLOCK_HZ // FRAMES_PER_S // 9 + random.randrange(30))
            payloads = self._packetize(next(self._frames), count)
            for remaining, payload in zip(reversed(range(len(payloads))), payloads, strict=True):
                header = HEADER.pack(
                    VERSION_2 | HAS_EXTENSIONS,
                    kind if remaining else kind | MARKER,
                    next(numbers) & 0xFFFF,
                    timestamp,
                    ssrc,
                )
                arrival = struct.pack(
                    "!HHBHx", 0xBEDE, 1, _TRANSPORT_CC_ID << 4 | 1, next(self._transport_sequences) & 0xFFFF
                )
                protected = self._dtls._tx_srtp.protect(header + arrival + payload)
                self.sent_s[timestamp] = time.time()
                self._send(protected)

    def _packetize(self, frame: bytes, count: int) -> list[bytes]:
        if self._codec == "vp8":
            return Vp8Encoder._packetize(frame, max_payload_size=_PAYLOAD_BYTES, picture_id=count & 0x7FFF)
        return H264Encoder._packetize(H264Encoder._split_bitstream(frame), max_payload_size=_PAYLOAD_BYTES)

    async def _send_audio(self) -> None:
        kind, ssrc, start_s = self._payload_types["audio"], self._audio.sender._ssrc, time.monotonic()
        for count, payload in enumerate(itertools.cycle(_encode_audio())):
            await asyncio.sleep(start_s + count * _AUDIO_SAMPLES / _AUDIO_HZ - time.monotonic())
            header = HEADER.pack(VERSION_2, kind, count & 0xFFFF, count * _AUDIO_SAMPLES, ssrc)
            self._send(self._dtls._tx_srtp.protect(header + payload))


class Viewer(_Peer):
    """Records kernel receive timestamps, which are unaffected by scheduling. It neither decrypts nor decodes."""

    def __init__(self, codec: str, address: str) -> None:
        super().__init__(codec, address, "recvonly")
        self.arrived_s: dict[int, float] = {}
        """When each frame's last packet arrived, by its RTP timestamp."""
        self._source: int | None = None

    def _start(self) -> None:
        self._tasks = [asyncio.create_task(self._send_remb())]

    def _receive(self, data: bytes) -> None:
        if self._tasks and data[1] == self._payload_types["video"] | MARKER:
            *_, timestamp, self._source = HEADER.unpack_from(data)
            seconds, nanoseconds = struct.unpack(
                "ll", fcntl.ioctl(self._socket, _SIOCGSTAMPNS, struct.pack("ll", 0, 0))
            )
            self.arrived_s.setdefault(timestamp, seconds + nanoseconds / 1e9)

    async def _send_remb(self) -> None:
        """Report a high bandwidth estimate, or a server that re-encodes would stay at its minimum bitrate."""
        while True:
            await asyncio.sleep(1)
            if self._source is not None:
                remb = rtp.RtcpPsfbPacket(rtp.RTCP_PSFB_APP, 1, 0, rtp.pack_remb_fci(_VIEWER_BPS, [self._source]))
                self._send(self._dtls._tx_srtp.protect_rtcp(bytes(rtp.RtcpRrPacket(1)) + bytes(remb)))


def get_delays_ms(
    sent_s: dict[int, float], arrived_s: dict[int, float], from_s: float, until_s: float
) -> list[float | None]:
    """Return the delay of each frame sent from `from_s` to `until_s`, or None for one that did not arrive.

    A server adds a constant offset to RTP timestamps. It is estimated as the offset that matches most recent arrivals.
    """
    latest = list(arrived_s)[-8:] or [0]
    shifts = (latest[-1] - timestamp for timestamp in sent_s)
    shift = max(shifts, key=lambda shift: sum((timestamp - shift) % 2**32 in sent_s for timestamp in latest))
    return [
        None if (arrival_s := arrived_s.get((timestamp + shift) % 2**32)) is None else 1000 * (arrival_s - departure_s)
        for timestamp, departure_s in sent_s.items()
        if from_s <= departure_s < until_s
    ]
