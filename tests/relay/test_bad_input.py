"""Malformed input, seeded, and input past the limits. Throughout each test, a call in the same room must go on."""

import asyncio
import contextlib
import gc
import json
import random
from itertools import pairwise

import aiohttp
import pylibsrtp
import pytest
import pytest_asyncio
from aiortc import rtp

from callguard.errors import CallguardError
from callguard.relay.auth.tokens import Role
from callguard.relay.messages import MAX_MESSAGE_BYTES
from callguard.relay.rooms.participant import Participant
from callguard.rtc.frame_assembler import starts_keyframe
from callguard.rtc.ports import open_socket
from callguard.rtc.publication import MIN_BITRATE_BPS, Publication
from callguard.rtc.sdp import Offer
from callguard.rtc.transport import Transport
from callguard.workers.stream_assignment import StreamAssignment
from tests.relay.peers import MediaPeer, PeerClient, build_rtp_packet, encode_clip
from tests.waiting import wait_until

SETTINGS = {"admit_all": True}
pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.slow]


@pytest_asyncio.fixture(loop_scope="module")
async def call(relay):
    room = relay.rooms.create_room()
    async with (
        PeerClient(relay.create_link(room, Role.HOST), "Hana") as host,
        PeerClient(relay.create_link(room, Role.GUEST), "Gil") as guest,
    ):
        host.invitation, host.sender = guest.link, await guest.publish(encode_clip())
        host.viewer = await host.subscribe("Gil")
        yield host
        await host.viewer.wait_for_frames(2)
        participant_id = (await host.wait_for_participant("Gil"))["id"]
        await host.wait_for_message(
            "checked", lambda message: message["participant"] == participant_id, len(host.messages)
        )
        assert not any(message["warnings"] for message in host.get_messages("warnings"))


def corrupt_bytes(rng, data, keep=0):
    """Return `data` with a few bytes changed, and sometimes truncated. The first `keep` bytes are unchanged."""
    data = bytearray(data)
    for _ in range(rng.randint(1, 4)):
        data[rng.randrange(keep, min(len(data), keep + rng.choice([8, 2000])))] = rng.choice(
            [0, 255, rng.randrange(256)]
        )
    return bytes(data[: rng.randint(keep, len(data))] if rng.random() < 0.3 else data)


async def test_malformed_offers_are_answered_or_refused():
    media, rng, outcomes = MediaPeer("sendonly"), random.Random(1), set()
    lines = (await media.offer()).splitlines()
    await media.close()
    for _ in range(600):
        changed = lines.copy()
        for _ in range(rng.randint(1, 3)):
            line = changed[index := rng.randrange(len(changed))]
            words = line.split(" ")
            words[rng.randrange(len(words))] = rng.choice(["", "-1", "9" * 30, "é", "apt=", "a=mid", "x=;;"])
            cut, corrupted = (
                line[: rng.randint(0, len(line))],
                corrupt_bytes(rng, line.encode() + b" ").decode("latin-1"),
            )
            changed[index] = rng.choice(["", rng.choice(lines), " ".join(words), cut, corrupted])
        try:
            offer = Offer("\r\n".join(changed), "recvonly", {"video": ["vp8"]})
        except CallguardError:
            outcomes.add("refused")
            continue
        publication = Publication(offer, open_socket("127.0.0.1"), lambda _: None)
        outcomes.add((await publication.answer())[:3])
        await asyncio.sleep(0)
        publication.transport.close()
        await publication.transport.wait_closed()
    assert outcomes == {"refused", "v=0"}


async def test_malformed_json_affects_only_its_sender(call):
    rng = random.Random(2)
    valid = json.dumps({"type": "devices", "id": 1, "microphone": True, "camera": True}).encode()
    texts = ["", "null", "[" * 20_000, '{"type": "ping", "id": 1e999}', '{"type": "publish", "sdp": "\\ud800"}']
    for text in texts + [corrupt_bytes(rng, valid).decode("latin-1") + "}" for _ in range(40)]:
        async with PeerClient(call.invitation, "Mal") as bad_client:
            await bad_client.socket.send_str(text)
            assert "did not understand" in (await bad_client.wait_for_message("ended"))["reason"]


@pytest.mark.parametrize("codec", ["vp8", "h264"])
async def test_malformed_rtp_rtcp_and_stun_affect_only_their_sender(call, codec):
    rng = random.Random(codec)
    async with PeerClient(call.invitation, "Mal") as bad_client:
        sender, viewer = await bad_client.publish(codec=codec), await bad_client.subscribe("Gil")
        await asyncio.gather(call.subscribe("Mal", codec), viewer.wait_for_frames(1))
        source = viewer.packets[0].ssrc
        reports = [
            rtp.RtcpSrPacket(7, rtp.RtcpSenderInfo(1, 2, 3, 4), [rtp.RtcpReceiverInfo(source, 0, 0, 0, 0, 0, 0)]),
            rtp.RtcpRtpfbPacket(rtp.RTCP_RTPFB_NACK, 7, source, [1, 2, 30]),
            rtp.RtcpPsfbPacket(rtp.RTCP_PSFB_APP, 7, 0, rtp.pack_remb_fci(10**6, [source])),
            rtp.RtcpSdesPacket.cname(7, "name"),
            rtp.RtcpByePacket([7]),
        ]
        ice = sender.dtls.transport._connection
        for number in range(1500):
            header = build_rtp_packet(
                sender.payload_type + (number % 5 == 4), number, b"", rng.getrandbits(32) * (number % 2)
            )
            extended = bytes([rng.choice([0x80, 0x90, 0xA0, 0xB0, 0x83])]) + header[1:]
            body = corrupt_bytes(rng, b"\xbe\xde\x00\x01\x31\x00\x01\x00" * (number % 2) + rng.randbytes(40))
            report = bytes(rtp.RtcpRrPacket(7)) + corrupt_bytes(rng, bytes(rng.choice(reports)))
            check = ice.build_request(ice._nominated[1], nominate=False)
            check.attributes.pop(rng.choice(["PRIORITY", "USERNAME", "ICE-CONTROLLING"]))
            check.add_message_integrity(ice.remote_password.encode())
            for media, data in ((sender, extended + body), (sender, report), (viewer, report)):
                with contextlib.suppress(pylibsrtp.Error):  # Too malformed for SRTP to encrypt.
                    await media.send(data)
            with open_socket("127.0.0.1") as other_peer:
                for data in (bytes(check), corrupt_bytes(rng, bytes(check)), rng.randbytes(rng.randrange(60))):
                    other_peer.sendto(data, ice._nominated[1].remote_addr)
            for _ in range(5):
                await asyncio.sleep(0)
        assert not bad_client.get_messages("ended"), "so every packet above was parsed"


@pytest.mark.parametrize("codec", ["vp8", "h264"])
async def test_video_that_cannot_be_decoded_shows_as_not_being_checked(call, codec):
    rng = random.Random(codec)
    start = encode_clip(codec=codec)[0][: 6 if codec == "vp8" else 5]
    async with PeerClient(call.invitation, "Mal") as bad_client:
        await bad_client.publish([start + bytes(4) + rng.randbytes(300) for _ in range(30)], codec)
        participant_id = (await call.wait_for_participant("Mal"))["id"]
        await call.wait_for_message(
            "status", lambda m: m["participant"] == participant_id and "cannot be decoded" in str(m["problem"])
        )


@pytest.mark.parametrize(
    ("size", "sources", "cause"), [(1300, 1, "10 Mbit/s"), (1, 1, "10 Mbit/s"), (1, 99, "16 sources")]
)
async def test_a_flood_of_media_is_refused(call, size, sources, cause, monkeypatch):
    monkeypatch.setattr("callguard.rtc.transport.BURST_S", 0.05)
    async with PeerClient(call.invitation, "Mal") as bad_client:
        sender = await bad_client.publish()
        with contextlib.suppress(ConnectionError):
            for number in range(20_000):
                await sender.send(build_rtp_packet(sender.payload_type, number, bytes(size), ssrc=1 + number % sources))
                if number % 200 == 199:
                    for _ in range(200):
                        await asyncio.sleep(0)
        assert cause in (await bad_client.wait_for_message("ended"))["reason"]


async def test_messages_and_offers_are_limited(call):
    async with PeerClient(call.invitation, "Mal") as bad_client:
        with pytest.raises(CallguardError, match="at most 600 lines"):
            await bad_client.request("publish", sdp="a=x\n" * 601)
        refusals = await asyncio.gather(
            *(bad_client.request("publish", sdp="") for _ in range(20)), return_exceptions=True
        )
        assert "too quickly" in str(refusals[-1])
        with contextlib.suppress(ConnectionError):
            for _ in range(300):
                await bad_client.socket.send_json({"type": "ping"})
        assert "messages a second" in (await bad_client.wait_for_message("ended"))["reason"]
    async with PeerClient(call.invitation, "Mal") as bad_client:
        await bad_client.socket.send_str("x" * (MAX_MESSAGE_BYTES + 1))
        await bad_client.reader
        assert bad_client.socket.close_code == aiohttp.WSCloseCode.MESSAGE_TOO_BIG


async def test_a_congested_subscriber_is_suspended_and_resumes_at_a_keyframe(call, monkeypatch):
    monkeypatch.setattr("callguard.rtc.outbound_track.RETRANSMIT_BURST_PACKETS", 10)
    async with PeerClient(call.invitation, "Slow") as slow:
        viewer = await slow.subscribe("Gil")
        await wait_until(lambda: len(viewer.packets) > 15)
        lost = [each.sequence for each in viewer.packets]
        source, request_count = viewer.packets[0].ssrc, call.sender.keyframe_request_count
        for _ in range(2):
            await viewer.send(rtp.RtcpRtpfbPacket(rtp.RTCP_RTPFB_NACK, 7, source, lost))
        await wait_until(lambda: call.sender.bitrates_bps[-1:] == pytest.approx([MIN_BITRATE_BPS], rel=0.01))
        await wait_until(lambda: call.sender.keyframe_request_count > request_count)
        await viewer.wait_for_frames()
        own, others = (
            [each for each in media.packets if each.ssrc == media.packets[0].ssrc] for media in (viewer, call.viewer)
        )
        assert [each.sequence for each in own] == list(range(1, len(own) + 1))
        (resumed,) = [later for earlier, later in pairwise(own) if later.timestamp - earlier.timestamp > 9000]
        assert starts_keyframe("vp8", resumed.payload)
        assert all(later.timestamp - earlier.timestamp <= 9000 for earlier, later in pairwise(others))

        request_count = call.sender.keyframe_request_count
        for _ in range(30):
            await viewer.send(rtp.RtcpPsfbPacket(rtp.RTCP_PSFB_PLI, 7, source))
            await call.viewer.wait_for_frames(1)
        assert call.sender.keyframe_request_count - request_count <= 4


async def test_malformed_http_is_refused_and_not_logged(relay, caplog):
    for request in (b"\x16\x03\x01 hello\r\n\r\n", b"GET / HTTP/1.1\r\nAuthorization: " + b"x" * 9000 + b"\r\n\r\n"):
        reader, writer = await asyncio.open_connection("127.0.0.1", relay.url.port)
        writer.write(request)
        assert b" 400 " in await reader.readline()
        writer.close()
    assert not caplog.records


async def test_participants_who_left_are_garbage_collected(call):
    def count_live_objects():
        gc.collect()
        return sum(isinstance(each, Participant | Transport | StreamAssignment) for each in gc.get_objects())

    before = count_live_objects()
    for _ in range(3):
        async with PeerClient(call.invitation, "Visitor") as visitor:
            await visitor.publish(encode_clip())
            await (await visitor.subscribe("Gil")).wait_for_frames(1)
            assert count_live_objects() > before
    await wait_until(lambda: count_live_objects() <= before, timeout_s=30)
