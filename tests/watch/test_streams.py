"""Network sources, from real servers on loopback."""

import functools
import json
import signal
import socket
import ssl
import subprocess
import threading
import traceback
from contextlib import closing, contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest

from callguard import CallguardError
from callguard.media.capture.reader import SourceReader
from callguard.watch.source_parser import parse_source
from tests.analysis.synthetic_media import create_camera_image, create_timed_frames, write_video
from tests.waiting import wait_until_sync

MEDIAMTX = {
    "rtspAddress": "127.0.0.1:8554",
    "rtspTransports": ["tcp"],
    "rtmpAddress": "127.0.0.1:1935",
    "srtAddress": "127.0.0.1:8890",
    **dict.fromkeys(["hls", "webrtc", "api", "metrics", "pprof", "playback"], False),
    "authInternalUsers": [
        {"user": "ada", "pass": "SECRET", "permissions": [{"action": "read"}, {"action": "publish"}]},
    ],
    "paths": {"call": {"srtReadPassphrase": "SECRET;'$(true)"}},
}
RTSP = "rtsp://ada:SECRET@127.0.0.1:8554/call"
SRT = "srt://127.0.0.1:8890?streamid=read:call:ada:SECRET&passphrase=SECRET;'$(true)"
RTMP = "rtmp://127.0.0.1:1935/call?user=ada&pass=SECRET"
NAMES = ["rtsp://127.0.0.1:8554", "rtmp://127.0.0.1:1935", "srt://127.0.0.1:8890"]
WRONG_PASSWORD_URLS = [RTSP.replace("SECRET", "SECRETLESS"), SRT + "WRONG"]


def read_frames(url):
    return SourceReader(parse_source(url)).read_frames()


@pytest.mark.slow
def test_several_streams_warn_and_reopen_after_a_disconnection_and_a_stall(start_watch, spawn, namespace, tmp_path):
    (settings := tmp_path / "mediamtx.yml").write_text(json.dumps(MEDIAMTX))
    video = write_video(tmp_path / "forged.mp4", create_timed_frames((1, create_camera_image(fake=True)), rate=10))
    server = spawn("mediamtx", settings, command_prefix=namespace, cwd=tmp_path, stdout=subprocess.PIPE)

    def wait_for_log(text):
        assert any(text in line for line in server.stdout)

    def start_publisher():
        arguments = ["-v", "error", "-re", "-stream_loop", -1, "-i", video, "-c", "copy", "-rtsp_transport", "tcp"]
        publisher = spawn("ffmpeg", *arguments, "-f", "rtsp", RTSP, command_prefix=namespace)
        wait_for_log("is publishing")
        return publisher

    def wait_for_each_stream(*predicates):
        """Wait until each stream's events have satisfied `predicates`, in order."""
        remaining = {name: list(predicates) for name in NAMES}
        while any(remaining.values()):
            event = process.wait_for_event(lambda event: (queue := remaining.get(event["stream"])) and queue[0](event))
            remaining[event["stream"]].pop(0)

    def has_problem(text):
        return lambda event: text in (event.get("problem") or "")

    def is_suspect(event):
        return [face["state"] for face in event.get("faces", ())] == ["suspect"]

    wait_for_log("[SRT]")
    listeners = subprocess.check_output([*namespace, "ss", "-Hltun"], text=True).splitlines()
    assert {line.split()[4] for line in listeners} == {name.partition("://")[2] for name in NAMES}
    publisher = start_publisher()
    process = start_watch(RTSP, RTMP, SRT, *WRONG_PASSWORD_URLS, "--json", command_prefix=namespace)
    wait_for_each_stream(lambda event: event["type"] == "warning")
    publisher.terminate()
    wait_for_each_stream(has_problem("reopening it"))
    publisher = start_publisher()
    wait_for_each_stream(lambda event: event.get("problem", "") is None, is_suspect)
    server.send_signal(signal.SIGSTOP)
    try:
        wait_for_each_stream(has_problem("no video is arriving"), has_problem("reopening it"))
        publisher.kill()
    finally:
        server.send_signal(signal.SIGCONT)
    start_publisher()
    wait_for_each_stream(is_suspect)
    [receiver] = psutil.Process(process.process.pid).children()
    assert "SECRET" not in " ".join(receiver.cmdline())
    assert process.stop() == 2
    assert f"{NAMES[0]} (2) cannot be read: the server refused the user name or password" in process.output
    assert f"{NAMES[2]} (2) cannot be read: it does not respond" in process.output
    assert process.output.count("did not show a notification") == 1
    assert "SECRET" not in process.output
    assert not receiver.is_running() or receiver.status() == psutil.STATUS_ZOMBIE


def test_udp_listens_only_on_the_given_address(site, spawn):
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        address = probe.getsockname()
    url = "udp://{}:{}".format(*address)
    spawn(
        "ffmpeg", "-v", "error", "-re", "-stream_loop", -1, "-i", site / "call.mkv", "-c", "copy", "-f", "mpegts", url
    )
    with closing(read_frames(url)) as frames:
        assert next(frames).image.shape == (360, 640, 3)
        assert address in [tuple(connection.laddr) for connection in psutil.Process().net_connections("udp")]


SEGMENT_REQUESTS = []


class RequestHandler(SimpleHTTPRequestHandler):
    def log_request(self, *_):
        if self.path.endswith(".ts"):
            SEGMENT_REQUESTS.append(self.path)


@contextmanager
def serve_directory(directory, certificate=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(RequestHandler, directory=directory)) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield f"{'https://localhost' if certificate else 'http://127.0.0.1'}:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture
def site(tmp_path):
    write_video(tmp_path / "call.mkv", create_timed_frames((0.5, create_camera_image()), rate=10))
    return tmp_path


@pytest.fixture
def playlist(site, spawn):
    path = site / "call.m3u8"
    assert spawn("ffmpeg", "-v", "error", "-i", site / "call.mkv", "-c", "copy", "-hls_time", 1, path).wait() == 0
    return path


@pytest.mark.parametrize("name", ["call.mkv", "call.m3u8"])
def test_a_recording_over_http_is_read_to_its_end(site, playlist, name):
    with serve_directory(site) as origin:
        assert [frame.image.shape for frame in read_frames(f"{origin}/{name}")] == [(360, 640, 3)] * 5


@pytest.mark.slow
def test_a_stalled_live_playlist_is_not_replayed_and_its_end_is_reported(site, playlist, start_watch):
    complete_text = playlist.read_text()
    playlist.write_text(complete_text.replace("#EXT-X-ENDLIST", ""))
    with serve_directory(site) as origin:
        process = start_watch(f"{origin}/call.m3u8", "--no-notify")
        process.expect("reopening it")
        request_count = len(SEGMENT_REQUESTS)
        wait_until_sync(lambda: len(SEGMENT_REQUESTS) >= request_count + 2)
        playlist.write_text(complete_text)
        process.expect(f"not being checked: {origin} has ended")
        assert process.process.wait(30) == 0
    assert "resumed" not in process.output.partition("reopening it")[2]


def test_a_live_http_stream_that_ends_is_an_error(site, spawn):
    assert spawn("ffmpeg", "-v", "error", "-i", site / "call.mkv", "-f", "mpjpeg", site / "live").wait() == 0
    frames = []
    with serve_directory(site) as origin, pytest.raises(CallguardError, match=origin):
        frames.extend(read_frames(f"{origin}/live"))
    assert len(frames) == 5


def test_even_a_traceback_contains_no_password(site):
    with serve_directory(site) as origin, pytest.raises(CallguardError, match="404") as caught:
        url = f"{origin}/missing?password=SECRET"
        next(read_frames(url))
    assert "SECRET" not in "".join(traceback.format_exception(caught.value))


def test_https_needs_a_trusted_certificate(site, spawn, monkeypatch):
    arguments = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost"]
    assert spawn("openssl", *arguments, "-keyout", site / "key.pem", "-out", site / "trusted.pem").wait() == 0
    (site / "both.pem").write_text((site / "key.pem").read_text() + (site / "trusted.pem").read_text())
    with serve_directory(site, site / "both.pem") as origin:
        with pytest.raises(CallguardError, match="cannot be read"):
            next(read_frames(f"{origin}/call.mkv"))
        monkeypatch.setenv("SSL_CERT_FILE", str(site / "trusted.pem"))
        assert len(list(read_frames(f"{origin}/call.mkv"))) == 5


def test_srt_without_ffmpeg_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(CallguardError, match="install FFmpeg"):
        next(read_frames(SRT))
