"""A guest without a browser: it joins with a link and publishes tracks, as the page does."""

import contextlib
import secrets
from collections.abc import AsyncIterator

import aiohttp
from aiortc import MediaStreamTrack, RTCBundlePolicy, RTCConfiguration, RTCPeerConnection, RTCSessionDescription
from yarl import URL

from callguard.errors import CallguardError
from callguard.incidents.incident import Json
from callguard.rtc.ports import open_socket
from callguard.rtc.transport import gather_on


async def send_request(socket: aiohttp.ClientWebSocketResponse, message: Json) -> Json:
    """Send the request `message` and return its reply. Other messages are skipped."""
    await socket.send_json(message)
    async for frame in socket:
        reply: Json = frame.json()
        if error := reply.get("error") or reply.get("reason"):
            raise CallguardError(error)
        if reply["type"] == "reply":
            return reply
    raise CallguardError("The relay closed the connection.")


@contextlib.asynccontextmanager
async def join_call(link: URL, name: str) -> AsyncIterator[aiohttp.ClientWebSocketResponse]:
    """Join as `name` and yield the socket. Keep reading it, or the relay's heartbeat times out."""
    async with aiohttp.ClientSession() as session, session.ws_connect(link.with_fragment(None) / "ws") as socket:
        await send_request(
            socket, {"type": "join", "token": link.fragment, "name": name, "seat": secrets.token_hex(16)}
        )
        yield socket


def create_peer_connection() -> RTCPeerConnection:
    return RTCPeerConnection(RTCConfiguration(iceServers=[], bundlePolicy=RTCBundlePolicy.MAX_BUNDLE))


async def negotiate_media(socket: aiohttp.ClientWebSocketResponse, peer: RTCPeerConnection, message: Json) -> None:
    """Send `message` with the peer's offer, and apply the answer. Media uses the socket's own local address."""
    gatherer = peer.getTransceivers()[0].sender.transport.transport.iceGatherer
    await gather_on(gatherer, open_socket(socket.get_extra_info("sockname")[0]))
    await peer.setLocalDescription(await peer.createOffer())
    reply = await send_request(socket, {**message, "sdp": peer.localDescription.sdp})
    await peer.setRemoteDescription(RTCSessionDescription(reply["sdp"], "answer"))


async def send_video(link: URL, name: str, camera: MediaStreamTrack) -> None:
    """Publish `camera` until cancelled, or until the relay ends the session."""
    peer = create_peer_connection()
    try:
        async with join_call(link, name) as socket:
            await send_request(socket, {"type": "devices", "microphone": False, "camera": True})
            peer.addTransceiver(camera, "sendonly")
            await negotiate_media(socket, peer, {"type": "publish"})
            async for _ in socket:
                pass
    finally:
        await peer.close()
