"""WHIP and WHEP: the protocol's rules with aiortc, and then with clients that share no code with the relay."""

import json
import os
import shutil
import subprocess
import sys

import aiohttp
import pytest
from pylibsrtp._binding import ffi

from callguard.relay.auth.tokens import Role
from callguard.relay.messages import MAX_MESSAGE_BYTES
from tests.analysis.synthetic_media import create_camera_image, create_timed_frames, write_video
from tests.relay.conftest import OPERATOR_KEY, Subprocess, create_room
from tests.relay.peers import MediaPeer, PeerClient, build_rtp_packet, encode_clip
from tests.waiting import wait_until

SETTINGS = {"turn_urls": ["turn:127.0.0.1:9"], "turn_secret": "for the tests alone"}
pytestmark = pytest.mark.slow
in_process = pytest.mark.asyncio(loop_scope="module")


async def send_request(method, url, token, body=None, kind="application/sdp", **headers):
    headers |= {"Content-Type": kind} | ({"Authorization": f"Bearer {token}"} if token else {})
    async with aiohttp.request(method, url, data=body, headers=headers) as response:
        response.body = await response.text()
        return response


@in_process
async def test_a_stream_is_published_checked_watched_and_ended(relay):
    room, sender, viewer = relay.rooms.create_room(), MediaPeer("sendonly"), MediaPeer("recvonly")
    send, watch = (relay.rooms.tokens.create_token(room, role) for role in (Role.SENDER, Role.VIEWER))
    viewer_offer = await viewer.offer()
    assert (await send_request("POST", relay.url / "whep" / room, watch, viewer_offer)).status == 409
    async with PeerClient(relay.create_link(room, Role.HOST), "Hana") as host:
        created = await send_request("POST", relay.url / "whip" / room % {"name": "Studio"}, send, await sender.offer())
        assert (created.status, created.content_type) == (201, "application/sdp")
        assert created.headers["Link"].startswith('<turn:127.0.0.1:9>; rel="ice-server"; username=')
        await sender.accept(created.body)
        await host.wait_for_participant("Studio")
        await viewer.accept(
            (await send_request("POST", relay.url / "whep" / room % {"of": "Studio"}, watch, viewer_offer)).body
        )
        await wait_until(
            lambda: (
                relay.rooms[room]
                .participants[host.get_messages("room")[-1]["participants"][1]["id"]]
                .publications["camera"]
                .video.viewers
            )
        )
        srtp = sender.dtls._tx_srtp  # aiortc could not otherwise send a packet that fills an Ethernet frame.
        srtp._cdata = ffi.new("char[]", 2048)
        srtp._buffer = ffi.buffer(srtp._cdata)
        await sender.send(build_rtp_packet(sender.payload_type, 0, bytes(1440)))
        assert len((await wait_until(lambda: viewer.packets))[0].payload) == 1440
        sender.play(encode_clip(fake=True), sequence=1)
        assert (await host.wait_for_message("warnings", lambda message: message["warnings"]))["warnings"][0][
            "name"
        ] == "Studio"
        assert (await host.wait_for_participant("WHEP client", streaming=False))["role"] == "viewer"

        session = relay.url.with_path(created.headers["Location"])
        trickle = {"body": "a=end-of-candidates\r\n", "kind": "application/trickle-ice-sdpfrag"}
        assert (
            await send_request("PATCH", session, send, **trickle, **{"If-Match": created.headers["ETag"]})
        ).status == 204
        assert (await send_request("PATCH", session, send, **trickle, **{"If-Match": '"*"'})).status == 422
        another = relay.rooms.tokens.create_token(room, Role.SENDER)
        assert [(await send_request("DELETE", session, token)).status for token in (None, another, send, send)] == [
            401,
            404,
            200,
            404,
        ]
        await wait_until(lambda: len(host.get_messages("room")[-1]["participants"]) == 1)
    await sender.close()
    await viewer.close()


@in_process
async def test_each_refusal_has_its_status(relay):
    room, sender = relay.rooms.create_room(), MediaPeer("sendonly")
    url, token, offer = relay.url / "whip" / room, relay.rooms.tokens.create_token, await sender.offer()
    await sender.close()
    send = token(room, Role.SENDER)
    for status, arguments in [
        (401, (url, None, offer)),
        (401, (url, token(room, Role.SENDER, expires_s=1), offer)),
        (403, (url, token(room, Role.GUEST), offer)),
        (403, (url, token(room, Role.VIEWER), offer)),
        (403, (url, token(relay.rooms.create_room(), Role.SENDER), offer)),
        (415, (url, send, offer, "text/plain")),
        (413, (url, send, "x" * (MAX_MESSAGE_BYTES + 1))),
        (400, (url, send, b"m=\xff")),
        (400, (url, send, offer.replace("sendonly", "recvonly"))),
        (400, (url % {"name": "\x1b[2J"}, send, offer)),
    ]:
        assert (await send_request("POST", *arguments)).status == status
    assert not relay.rooms[room].is_live

    preflight = await send_request("OPTIONS", url, None, Origin="https://studio.test")
    assert (preflight.status, preflight.headers["Access-Control-Allow-Origin"]) == (200, "*")
    assert "Link" not in preflight.headers

    async with PeerClient(relay.create_link(room, Role.HOST), "Hana") as host:
        assert (await send_request("POST", url, send, offer)).status == 201
        await host.request(
            "remove", participant=(await host.wait_for_participant("WHIP client", streaming=False))["id"]
        )
        refusal = await send_request("POST", url, send, offer)
        assert refusal.status == 403 and "removed" in refusal.body


def build_ffmpeg_command(tmp_path):
    """Its packets are as large as an Ethernet frame allows. A build with GnuTLS fails the DTLS handshake."""
    for ffmpeg in filter(None, (shutil.which("ffmpeg", path=directory) for directory in os.get_exec_path())):
        ffmpeg_info = subprocess.run([ffmpeg, "-muxers"], capture_output=True, text=True)
        if " whip " in ffmpeg_info.stdout and "--enable-openssl" in ffmpeg_info.stderr:
            video = write_video(
                tmp_path / "forged.mp4", create_timed_frames((1, create_camera_image(fake=True)), rate=10)
            )
            inputs = ["-re", "-stream_loop", "-1", "-i", video, "-re", "-f", "lavfi", "-i", "sine=r=48000"]
            options = "-nostdin -v warning -t 90 -c:v copy -c:a libopus -ac 2 -f whip -pkt_size 1472 -authorization"
            return [ffmpeg, *inputs, *options.split()]
    pytest.skip("needs FFmpeg 8 or later, built with OpenSSL")


@pytest.mark.skipif(not (shutil.which("mediamtx") and shutil.which("ffprobe")), reason="needs mediamtx and ffprobe")
@pytest.mark.parametrize("client", ["aiortc", "ffmpeg"])
def test_mediamtx_watches_what_a_whip_client_sends(
    client, callguard, namespace, green_model, tmp_path, monkeypatch, request
):
    command = build_ffmpeg_command(tmp_path) if client == "ffmpeg" else [sys.executable, "-m", "tests.relay.peers"]
    monkeypatch.setenv("CALLGUARD_RELAY_OPERATOR_KEY", OPERATOR_KEY)
    relay = callguard("relay", "--host", "127.0.0.1", "--port", 0, "--model", green_model, "--workers", 1)
    room = create_room(namespace, relay.link())
    publisher = Subprocess([*namespace, *command, room["whip"]["token"], room["whip"]["url"]])
    request.addfinalizer(publisher.stop)
    request.addfinalizer(lambda: print(publisher.output))
    relay.expect("WARNING: WHIP client")

    source = {"source": room["whep"]["url"].replace("http", "whep"), "whepBearerToken": room["whep"]["token"]}
    settings = {"rtspAddress": "127.0.0.1:8555", "rtspTransports": ["tcp"], "paths": {"call": source}}
    (file := tmp_path / "mediamtx.yml").write_text(
        json.dumps(settings | dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False))
    )
    mediamtx = Subprocess([*namespace, "mediamtx", file])
    request.addfinalizer(mediamtx.stop)
    mediamtx.expect(r"2 tracks" if client == "ffmpeg" else "1 track")
    probe = (
        "ffprobe -v error -rtsp_transport tcp -select_streams v -read_intervals %+#25 -show_entries frame=width -of csv"
    )
    frames = subprocess.check_output([*namespace, *probe.split(), "rtsp://127.0.0.1:8555/call"], text=True, timeout=60)
    assert frames.count("frame,640") >= 10
    assert room["whip"]["token"] not in relay.output and "#" not in relay.output
