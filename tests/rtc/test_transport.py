import asyncio
import contextlib
import gc
import re
import socket
import sys
import weakref
from asyncio.proactor_events import BaseProactorEventLoop

import pytest
from aioice import stun
from aiortc import RTCIceGatherer

from callguard.rtc import ports
from callguard.rtc.ports import open_socket
from callguard.rtc.publication import Publication
from callguard.rtc.sdp import Offer
from callguard.rtc.subscription import Subscription
from callguard.rtc.transport import _Demultiplexer, gather_on
from tests.relay.peers import MediaPeer
from tests.waiting import wait_until

CODECS = {"video": ["vp8"]}
# Linux routes all of 127/8 to loopback, so these can represent this machine's LAN address and another machine.
LOCAL_ADDRESS, FOREIGN_ADDRESS = "127.0.0.2", "127.0.0.3"
requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="binds to 127.0.0.2")


@pytest.fixture
async def stack():
    async with contextlib.AsyncExitStack() as stack:
        yield stack


async def close_transport(transport):
    transport.close()
    await transport.wait_closed()


async def create_offer(stack, direction):
    peer = MediaPeer(direction)
    stack.push_async_callback(peer.close)
    return peer, await peer.offer()


def create_publication(stack, offer):
    publication = Publication(Offer(offer, "recvonly", CODECS), open_socket("127.0.0.1"), lambda _: None)
    stack.push_async_callback(close_transport, publication.transport)
    return publication


async def connect_stream(stack, frame):
    """Send `frame` repeatedly through a publication and a subscription. Return both, and the viewer."""
    (sender, send_offer), (viewer, view_offer) = [await create_offer(stack, each) for each in ("sendonly", "recvonly")]
    publication = create_publication(stack, send_offer)
    await sender.accept(await publication.answer())
    subscription = Subscription(Offer(view_offer, "sendonly", CODECS), open_socket("127.0.0.1"), publication)
    stack.push_async_callback(close_transport, subscription.transport)
    await viewer.accept(await subscription.answer())
    sender.play([frame])
    await viewer.wait_for_frames(1)
    return publication, subscription, viewer


def get_candidates(answer):
    return [(host, int(port)) for host, port in re.findall(r"(\S+) (\d+) typ host", answer)]


def remove_candidates(offer):
    """Return `offer` as a browser sends it, before it has gathered candidates."""
    return re.sub(r"a=(candidate|end-of-candidates).*\n", "", offer)


async def test_a_closed_connection_is_freed_without_the_garbage_collector(stack, request):
    publication, subscription, _ = await connect_stream(stack, b"a frame")
    gc.disable()
    request.addfinalizer(gc.enable)
    transports = [publication.transport, subscription.transport]
    references = [weakref.ref(each) for each in (publication, subscription, *(each._dtls._ssl for each in transports))]
    del publication, subscription
    for transport in transports:
        await close_transport(transport)
    await wait_until(lambda: not any(each() for each in references), timeout_s=5)


async def test_a_screen_is_forwarded_independently_of_a_camera_with_the_same_ssrc(stack):
    camera, _, camera_viewer = await connect_stream(stack, b"camera")
    _, _, screen_viewer = await connect_stream(stack, b"screen")
    await close_transport(camera.transport)
    await screen_viewer.wait_for_frames(2)
    assert {packet.payload[-6:] for packet in camera_viewer.packets} == {b"camera"}
    assert {packet.payload[-6:] for packet in screen_viewer.packets} == {b"screen"}


@requires_linux
@pytest.mark.parametrize(
    ("is_browser", "announced", "expected_hosts"),
    [(True, None, ["127.0.0.1", LOCAL_ADDRESS]), (False, None, ["127.0.0.1"]), (True, "127.0.0.1", ["127.0.0.1"])],
)
async def test_local_addresses_are_offered_only_when_needed(stack, monkeypatch, is_browser, announced, expected_hosts):
    monkeypatch.setattr(ports, "get_host_addresses", lambda **_: [LOCAL_ADDRESS])
    _, offer = await create_offer(stack, "sendonly")
    answer = await create_publication(stack, remove_candidates(offer) if is_browser else offer).answer(announced)
    assert [host for host, _ in get_candidates(answer)] == expected_hosts


@requires_linux
async def test_a_local_address_ignores_valid_checks_from_another_machine(stack, monkeypatch):
    monkeypatch.setattr(ports, "get_host_addresses", lambda **_: [LOCAL_ADDRESS])
    _, offer = await create_offer(stack, "sendonly")
    answer = await create_publication(stack, remove_candidates(offer)).answer()
    check = stun.Message(stun.Method.BINDING, stun.Class.REQUEST)
    username = ":".join(re.search(r"ice-ufrag:(\S+)", each)[1] for each in (answer, offer))
    check.attributes.update({"USERNAME": username, "PRIORITY": 1, "ICE-CONTROLLING": 1})
    check.add_message_integrity(re.search(r"ice-pwd:(\S+)", answer)[1].encode())

    foreign, local = (stack.enter_context(open_socket(host)) for host in (FOREIGN_ADDRESS, LOCAL_ADDRESS))
    for sock in (foreign, local):
        sock.setblocking(False)
        sock.sendto(bytes(check), get_candidates(answer)[1])
    reply = await asyncio.wait_for(asyncio.get_running_loop().sock_recv(local, 2048), 30)
    assert stun.parse_message(reply).message_class == stun.Class.RESPONSE
    with pytest.raises(BlockingIOError):  # Its check was handled first, so any reply would have arrived by now.
        foreign.recv(2048)


class EagerProactor:
    """Like Windows's overlapped I/O, `recvfrom` takes a queued datagram as soon as the read is posted."""

    def set_loop(self, loop):
        self._loop = loop

    def recv(self, sock, size):
        return self._loop.create_future()

    def recvfrom(self, sock, size):
        future = self._loop.create_future()
        with contextlib.suppress(BlockingIOError):
            future.set_result(sock.recvfrom(size))
        return future

    def select(self, timeout_s):
        return []

    def close(self):
        pass


@pytest.mark.parametrize("create_loop", [asyncio.SelectorEventLoop, lambda: BaseProactorEventLoop(EagerProactor())])
def test_a_burst_of_packets_stays_in_order_on_either_event_loop(create_loop):
    packets, received = [bytes([0x80, index]) * 500 for index in range(40)], []

    async def receive_burst(sock):
        gatherer = RTCIceGatherer(iceServers=[])
        protocol = _Demultiplexer(gatherer, sock, received.append)
        await gather_on(gatherer, sock, protocol)
        await wait_until(lambda: len(received) == len(packets))
        await protocol.close()

    with open_socket("127.0.0.1") as sock, socket.socket(type=socket.SOCK_DGRAM) as sender:
        for packet in packets:
            sender.sendto(packet, sock.getsockname())
        with contextlib.closing(create_loop()) as loop:
            loop.run_until_complete(receive_burst(sock))
    assert received == packets
