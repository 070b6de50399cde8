"""Low-cost WebRTC peers: aiortc does the handshakes, and the video is encoded in advance."""

import asyncio
import contextlib
import itertools
import secrets
import sys
import time
from functools import cache

import aiohttp
from aiortc import RTCRtpSender, RTCSessionDescription, rtp
from aiortc.codecs.h264 import H264Encoder
from aiortc.codecs.vpx import Vp8Encoder
from yarl import URL

from callguard.errors import CallguardError
from callguard.relay.demo.client import create_peer_connection
from callguard.rtc.ports import open_socket
from callguard.rtc.rtp import parse_packet
from callguard.rtc.transport import gather_on
from tests.analysis.synthetic_media import Encoder, create_camera_image
from tests.waiting import wait_until

FRAMES_PER_S = 10


@cache
def encode_clip(fake=False, codec="vp8"):
    """Return frames of a face that the green model scores as real or fake. Only the first frame is a keyframe."""
    encoder = Encoder(codec)
    return [encoder.encode(create_camera_image(fake)) for _ in range(50)]


class MediaPeer:
    """One video connection on loopback. It stores received packets without decoding them."""

    def __init__(self, direction, codec="vp8"):
        self.peer, self.codec = create_peer_connection(), codec
        self.video = self.peer.addTransceiver("video", direction)
        codecs = RTCRtpSender.getCapabilities("video").codecs
        self.video.setCodecPreferences([each for each in codecs if each.name.lower() in (codec, "rtx")])
        self.dtls = self.video.sender.transport
        self.dtls._handle_rtp_data, self.dtls._handle_rtcp_data = self._on_rtp, self._on_rtcp
        self.packets, self.frames_s, self.bitrates_bps = [], [], []
        self.keyframe_request_count = 0
        self._frames = self._task = None

    async def offer(self):
        self.socket = open_socket("127.0.0.1")
        await gather_on(self.dtls.transport.iceGatherer, self.socket)
        await self.peer.setLocalDescription(await self.peer.createOffer())
        return self.peer.localDescription.sdp

    async def accept(self, answer):
        self.answer = answer
        await self.peer.setRemoteDescription(RTCSessionDescription(answer, "answer"))
        await wait_until(lambda: self.peer.connectionState == "connected")
        self.payload_type = self.video._codecs[0].payloadType
        return self

    async def close(self):
        self.stop()
        await self.peer.close()

    async def send(self, data):
        """Encrypt and send one RTP or RTCP packet."""
        await self.dtls._send_rtp(bytes(data))

    def play(self, frames, *, sequence=0, timestamp=0, ssrc=7):
        """Send these encoded frames in a loop, restarting at the first when a keyframe is requested."""
        self._clip, self._frames = frames, itertools.cycle(frames)
        self._task = self._task or asyncio.create_task(self._play(sequence, timestamp, ssrc))

    def stop(self):
        if self._task:
            self._task.cancel()
            self._task = None

    async def _play(self, sequence, timestamp, ssrc):
        start_s, numbers = time.monotonic(), itertools.count(sequence)
        with contextlib.suppress(ConnectionError):
            for count in itertools.count():
                await asyncio.sleep(start_s + count / FRAMES_PER_S - time.monotonic())
                frame, rtp_timestamp = next(self._frames), timestamp + count * 90_000 // FRAMES_PER_S & 0xFFFFFFFF
                if self.codec == "vp8":
                    payloads = Vp8Encoder._packetize(frame, max_payload_size=1150, picture_id=count & 0x7FFF)
                else:
                    payloads = H264Encoder._packetize(H264Encoder._split_bitstream(frame), max_payload_size=1150)
                for index, payload in enumerate(payloads, 1):
                    last = int(index == len(payloads))
                    await self.send(
                        build_rtp_packet(self.payload_type, next(numbers), payload, rtp_timestamp, ssrc, last)
                    )

    async def _on_rtp(self, data, arrival_time_ms):
        self.packets.append(parse_packet(data))
        if self.packets[-1].marker:
            self.frames_s.append(time.monotonic())

    async def _on_rtcp(self, data):
        for each in rtp.RtcpPacket.parse(data):
            if isinstance(each, rtp.RtcpPsfbPacket) and each.fmt == rtp.RTCP_PSFB_PLI:
                self.keyframe_request_count += 1
                if self._task:
                    self.play(self._clip)
            elif isinstance(each, rtp.RtcpPsfbPacket) and each.fmt == rtp.RTCP_PSFB_APP:
                self.bitrates_bps.append(rtp.unpack_remb_fci(each.fci)[0])

    async def wait_for_frames(self, frames=5):
        expected = len(self.frames_s) + frames
        await wait_until(lambda: len(self.frames_s) >= expected)


def build_rtp_packet(payload_type, sequence, payload, timestamp=0, ssrc=7, marker=1):
    fields = {"sequence_number": sequence & 0xFFFF, "timestamp": timestamp, "ssrc": ssrc, "payload": payload}
    return rtp.RtpPacket(payload_type=payload_type, marker=marker, **fields).serialize()


class PeerClient:
    """An async context manager that acts as the call page. `messages` has each message, with its time as `at_s`."""

    def __init__(self, link, name, seat=None, *, pictures=False, browser=None, **connection):
        self.link, self.name, self.seat = URL(link), name, seat or secrets.token_hex(16)
        self.messages, self._socket_path = [], "ws"
        self._join_fields = {"name": name, "seat": self.seat, "pictures": pictures, "browser": browser}
        self._connection, self._ids = connection, itertools.count()

    async def __aenter__(self):
        async with contextlib.AsyncExitStack() as stack:
            session = await stack.enter_async_context(aiohttp.ClientSession())
            address = self.link.with_path(self._socket_path)
            self.socket = await stack.enter_async_context(session.ws_connect(address, **self._connection))
            self.reader = asyncio.create_task(self._read())
            stack.callback(self.reader.cancel)
            self.join_reply = await self.request("join", token=self.link.fragment, **self._join_fields)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_):
        await self._stack.aclose()

    async def _read(self):
        async for frame in self.socket:
            self.messages.append({**frame.json(), "at_s": time.monotonic()})

    def get_messages(self, kind, since=0):
        return [message for message in self.messages[since:] if message["type"] == kind]

    async def wait_for_message(self, kind, predicate=lambda message: True, since=0):
        return await wait_until(lambda: next(filter(predicate, self.get_messages(kind, since)), None))

    async def request(self, kind, **fields):
        number, since = next(self._ids), len(self.messages)
        await self.socket.send_json({"type": kind, "id": number, **fields})
        reply = await wait_until(
            lambda: next((m for m in self.messages[since:] if m.get("id") == number or m["type"] == "ended"), None)
        )
        if error_text := reply.get("error") or reply.get("reason"):
            raise CallguardError(error_text)
        return reply

    async def wait_for_participant(self, name, streaming=True):
        """Return the description of the participant `name` in the latest `room` message."""

        def find():
            people = [person for room in self.get_messages("room")[-1:] for person in room["participants"]]
            return next((each for each in people if each["name"] == name and (each["stream"] or not streaming)), None)

        return await wait_until(find)

    async def publish(self, frames=None, codec="vp8", *, source=None, video=None, **numbering):
        fields = {key: value for key, value in {"source": source, "video": video}.items() if value is not None}
        media = await self._connect(MediaPeer("sendonly", codec), "publish", **fields)
        if frames:
            media.play(frames, **numbering)
        return media

    async def subscribe(self, name, codec="vp8", source="stream"):
        """Receive the `stream` or the `screen` of the participant `name`."""
        stream = (await self.wait_for_participant(name, streaming=source == "stream"))[source]
        return await self._connect(MediaPeer("recvonly", codec), "subscribe", stream=stream)

    async def _connect(self, media, kind, **fields):
        self._stack.push_async_callback(media.close)
        return await media.accept((await self.request(kind, sdp=await media.offer(), **fields))["sdp"])


class MeetingClient(PeerClient):
    """Acts as the window page. `link` is a pairing link, and `secret` identifies the meeting."""

    def __init__(self, link, secret=None, title=""):
        super().__init__(link, None, secret)
        self._socket_path, self._join_fields = "meetings/ws", {"meeting": self.seat, "title": title}


async def publish_over_whip(token, url):
    """Publish a forged face to `url` for 90 seconds."""
    sender, headers = (
        MediaPeer("sendonly", "h264"),
        {"Authorization": f"Bearer {token}", "Content-Type": "application/sdp"},
    )
    async with aiohttp.request("POST", url, data=await sender.offer(), headers=headers) as response:
        await sender.accept(await response.text())
    sender.play(encode_clip(fake=True, codec="h264")[:10])
    await asyncio.sleep(90)


if __name__ == "__main__":
    asyncio.run(publish_over_whip(*sys.argv[1:]))
