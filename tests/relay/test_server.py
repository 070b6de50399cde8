"""One relay on loopback, with aiortc for peers."""

import asyncio
import contextlib
import re
import socket
from pathlib import Path

import aiohttp
import pytest
import pytest_asyncio
from aiortc import VideoStreamTrack

from callguard.errors import CallguardError
from callguard.relay.auth.tokens import Role
from callguard.relay.demo.client import create_peer_connection, join_call, negotiate_media, send_request
from callguard.rtc.ports import open_socket
from callguard.rtc.transport import gather_on
from tests.relay.peers import MediaPeer, PeerClient
from tests.waiting import wait_until

SETTINGS = {"admit_all": True}
pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.slow]


@pytest_asyncio.fixture(loop_scope="module")
async def offer():
    peer = create_peer_connection()
    transceiver = peer.addTransceiver("video", "sendonly")
    await gather_on(transceiver.sender.transport.transport.iceGatherer, open_socket("127.0.0.1"))
    sdp = (await peer.createOffer()).sdp
    await peer.close()
    return sdp


async def wait_for_stream(socket):
    async with asyncio.timeout(20):
        while True:
            for person in (await socket.receive_json()).get("participants", []):
                if person["stream"]:
                    return person["stream"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "rebound.example"}, 421),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
async def test_only_the_relays_own_page_is_served(relay, headers, status):
    async with aiohttp.ClientSession() as session, session.get(relay.url / "healthz", headers=headers) as response:
        assert response.status == status
        assert "default-src 'none'" in response.headers["Content-Security-Policy"]


async def test_only_a_host_is_given_an_invitation(relay):
    room = relay.rooms.create_room()

    async def describe(token):
        async with aiohttp.request("GET", relay.url / "link", headers={"Authorization": f"Bearer {token}"}) as response:
            return await response.json()

    invitation = (await describe(relay.create_link(room, Role.HOST).fragment))["invitation"]
    assert await describe(invitation) == {
        "room": room,
        "title": "",
        "role": "guest",
        "invitation": None,
        "drill": False,
        "kept": {"days": 30, "pictures": False},
    }


async def test_a_room_holds_eight_and_reserves_a_slot_for_its_host(relay):
    room = relay.rooms.create_room()
    async with contextlib.AsyncExitStack() as stack:
        for number in range(7):
            await stack.enter_async_context(join_call(relay.create_link(room, Role.GUEST), f"Guest {number}"))
        with pytest.raises(CallguardError, match="full"):
            await stack.enter_async_context(join_call(relay.create_link(room, Role.GUEST), "Late"))
        await stack.enter_async_context(join_call(relay.create_link(room, Role.HOST), "Host"))
        with pytest.raises(CallguardError, match="full"):
            await stack.enter_async_context(join_call(relay.create_link(room, Role.HOST), "Second host"))


@pytest.mark.parametrize("name", ["", "  ", "x" * 61, "Gil\x1b[2J", "Gil\u202e", "\u200b", "\u3164", "\u2800 \ufe0f"])
async def test_a_bad_name_is_refused(relay, name):
    with pytest.raises(CallguardError, match="A name must"):
        async with join_call(relay.create_link(relay.rooms.create_room(), Role.GUEST), name):
            pass


async def test_a_bad_offer_is_refused_with_its_cause(relay, offer):
    async with join_call(relay.create_link(relay.rooms.create_room(), Role.GUEST), "Gil") as guest:
        for sdp, cause in [
            ("m=video", "not valid SDP"),
            ("", "one audio track"),
            (offer + offer[offer.index("m=video") :], "one audio track"),
            (re.sub("a=fingerprint.*\n", "", offer), "fingerprint"),
            (re.sub("VP8|H264", "VP9", offer), "must be VP8 or H264"),
        ]:
            with pytest.raises(CallguardError, match=cause):
                await send_request(guest, {"type": "publish", "sdp": sdp})


async def test_nothing_is_sent_to_an_address_named_in_an_offer(links):
    with open_socket("127.0.0.1") as listener:
        candidate = f"a=candidate:1 1 udp 2130706431 127.0.0.1 {listener.getsockname()[1]} typ host\r\n"
        async with PeerClient(links[1], "Gil") as guest:
            sender = MediaPeer("sendonly")
            await sender.accept((await guest.request("publish", sdp=await sender.offer() + candidate))["sdp"])
            await guest.wait_for_participant("Gil")  # ICE has completed, so any check would have been sent.
            await sender.close()
        with pytest.raises(BlockingIOError):
            listener.recv(1500, socket.MSG_DONTWAIT)


@pytest.mark.skipif(not Path("/proc/net/udp").exists(), reason="counts sockets through /proc")
async def test_video_is_forwarded_within_its_room_and_leaving_frees_everything(relay):
    def count_udp_sockets():
        inodes = {f"socket:[{line.split()[9]}]" for line in Path("/proc/net/udp").read_text().splitlines()[1:]}
        return sum(entry.resolve().name in inodes for entry in Path("/proc/self/fd").iterdir())

    room, sender, viewer = relay.rooms.create_room(), create_peer_connection(), create_peer_connection()
    async with (
        join_call(relay.create_link(room, Role.HOST), "Hana") as host,
        join_call(relay.create_link(room, Role.GUEST), "Gil") as guest,
    ):
        sender.addTransceiver(VideoStreamTrack(), "sendonly")
        await negotiate_media(guest, sender, {"type": "publish"})
        stream = await wait_for_stream(host)
        receiver = viewer.addTransceiver("video", "recvonly").receiver
        await negotiate_media(host, viewer, {"type": "subscribe", "stream": stream})
        assert (await asyncio.wait_for(receiver.track.recv(), 20)).width == 640
        assert count_udp_sockets() >= 4

        async with join_call(relay.create_link(relay.rooms.create_room(), Role.HOST), "Stranger") as other_peer:
            with pytest.raises(CallguardError, match="has ended"):
                await send_request(
                    other_peer, {"type": "subscribe", "stream": stream, "sdp": viewer.localDescription.sdp}
                )
    await asyncio.gather(sender.close(), viewer.close())
    await wait_until(lambda: not (count_udp_sockets() or relay.rooms[room].participants))
