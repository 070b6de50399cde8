"""The meetings' routes on a real relay, on loopback."""

import contextlib
import io
import json
import re
import sys
import zipfile

import aiohttp
import pytest
from yarl import URL

from callguard.relay.meetings.meeting import MAX_VIDEOS
from callguard.relay.meetings.registry import MAX_MEETINGS
from tests.relay.conftest import Subprocess

pytestmark = pytest.mark.slow
EXTENSION = "chrome-extension://" + "a" * 32
NAME = "m" * 16
OFFER = "\r\n".join(
    [
        *("v=0", "o=- 1 1 IN IP4 0.0.0.0", "s=-", "t=0 0", "m=video 9 UDP/TLS/RTP/SAVPF 96", "c=IN IP4 0.0.0.0"),
        *("a=mid:0", "a=sendonly", "a=rtcp-mux", "a=rtpmap:96 VP8/90000", "a=setup:actpass", "a=ice-ufrag:abcd"),
        *("a=ice-pwd:" + "p" * 24, "a=fingerprint:sha-256 " + ":".join(["AB"] * 32), ""),
    ]
)


@pytest.fixture(scope="module")
def links(green_model, tmp_path_factory):
    """A host's link and the pairing link."""
    home = tmp_path_factory.mktemp("home")
    command = [sys.executable, "-m", "callguard", "relay", "--port", "0", "--model", green_model]
    relay = Subprocess(["env", f"XDG_CONFIG_HOME={home}", f"XDG_STATE_HOME={home}", *command])
    try:
        yield URL(relay.link()), URL(relay.expect(r"http://\S+/window#\S+"))
    finally:
        relay.stop()
    assert "Traceback" not in relay.output, relay.output


@pytest.fixture
async def client(links):
    async with aiohttp.ClientSession(links[0].origin()) as session:
        yield session


async def send_request(socket, **request):
    await socket.send_json(request)
    return await socket.receive_json(timeout=20)


@contextlib.asynccontextmanager
async def join_meeting(client, links, secret=NAME):
    async with client.ws_connect("/meetings/ws", origin=EXTENSION) as socket:
        assert "room" in await send_request(socket, type="join", token=links[1].fragment, meeting=secret)
        yield socket


async def test_the_token_opens_no_room_and_a_rooms_link_gets_no_analysis(client, links):
    host_token, token = (link.fragment for link in links)
    bearer = {"Authorization": f"Bearer {token}"}
    assert (await client.get("/link", headers=bearer)).status == 401
    assert (await client.post("/rooms", headers=bearer)).status == 401
    async with client.ws_connect("/ws") as socket:
        assert (await send_request(socket, type="join", token=token, name="Eve", seat="s" * 16))["type"] == "ended"
    for request in (
        {"type": "join", "token": host_token, "meeting": NAME},
        {"type": "publish", "video": 1, "sdp": OFFER},
    ):
        async with client.ws_connect("/meetings/ws") as socket:
            assert (await send_request(socket, **request))["type"] == "ended"
            assert (await socket.receive(20)).type is aiohttp.WSMsgType.CLOSE


@pytest.mark.parametrize(
    ("path", "origin"),
    [("/meetings/ws", "https://meet.example"), ("/meetings/ws", EXTENSION + ".example"), ("/ws", EXTENSION)],
)
async def test_only_an_extension_origin_at_the_meeting_socket_is_accepted(client, path, origin):
    with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
        await client.ws_connect(path, origin=origin)


async def test_a_bad_offer_is_refused_and_the_videos_are_limited(client, links):
    async with join_meeting(client, links) as socket:
        for sdp in ("nonsense", OFFER.replace("sendonly", "recvonly")):
            assert "offer" in (await send_request(socket, type="publish", video=0, sdp=sdp))["error"]
        for video in [*range(MAX_VIDEOS), 0]:
            assert "a=recvonly" in (await send_request(socket, type="publish", video=video, sdp=OFFER))["sdp"]
        assert "At most" in (await send_request(socket, type="publish", video=99, sdp=OFFER))["error"]
        await send_request(socket, type="unpublish", video=3)
        assert "sdp" in await send_request(socket, type="publish", video=99, sdp=OFFER)


async def test_meetings_and_requests_are_limited(client, links):
    async with contextlib.AsyncExitStack() as stack:
        sockets = [
            await stack.enter_async_context(join_meeting(client, links, f"{index:016}"))
            for index in range(MAX_MEETINGS)
        ]
        async with client.ws_connect("/meetings/ws") as socket:
            assert (
                "already guards"
                in (await send_request(socket, type="join", token=links[1].fragment, meeting=NAME))["reason"]
            )
        for _ in range(2000):
            if (reply := await send_request(sockets[0], type="ping"))["type"] == "ended":
                break
        assert "messages a second" in reply["reason"]
        assert await send_request(sockets[1], type="ping", id=2) == {"type": "reply", "id": 2}


async def test_the_download_holds_every_file_that_the_extension_names(client):
    archive = zipfile.ZipFile(io.BytesIO(await (await client.get("/callguard-extension.zip")).read()))
    assert json.loads(archive.read("manifest.json"))["manifest_version"] == 3
    named = {
        name
        for own in archive.namelist()
        if "/" not in own and not own.endswith(".png")
        for name in re.findall(r'"(?:\./)?([\w/-]+\.(?:js|css|html|svg|png))"', archive.read(own).decode())
    }
    assert {"web/shared/status-view.js", "icon.png"} <= named <= set(archive.namelist())
