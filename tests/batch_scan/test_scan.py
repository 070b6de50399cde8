"""`callguard scan`, through its command line."""

import asyncio
import hashlib
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time

import av
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image, ImageColor

from callguard.cli import main
from callguard.display.labels import COLOURS
from callguard.incidents.store import IncidentFilter, open_store
from callguard.media.file_reader import open_recording
from tests.analysis.synthetic_media import create_camera_image, create_scene, create_timed_frames, write_video
from tests.incidents.receiver import SECRET, Receiver
from tests.inference.large_model import write_large_model

pytestmark = pytest.mark.slow
IMAGE_NAME = "c <img src=x>.jpg"


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("recordings")
    (directory / "below").mkdir()
    write_video(directory / "a-real.mp4", create_timed_frames((3, create_camera_image()), rate=10))
    write_video(directory / "b-fake.MP4", create_timed_frames((3, create_camera_image(fake=True)), rate=10))
    Image.fromarray(create_scene()).save(directory / "below" / "nobody.png")
    Image.fromarray(create_camera_image(fake=True)).save(directory / IMAGE_NAME)
    for name in ("notes.txt", "._a-real.mp4"):
        (directory / name).write_text("Not a recording.")
    return directory


@pytest.fixture
def run_scan(green_model):
    def run(*arguments, model=green_model):
        options = ["scan", "--jobs=1", *([f"--model={model}"] if model else [])]
        return CliRunner().invoke(main, [*options, *map(str, arguments)], catch_exceptions=False)

    return run


def build_command(model, *arguments):
    return [sys.executable, "-m", "callguard", "scan", "--model", model, *arguments]


def test_json_keeps_the_order_and_an_unreadable_file_affects_no_other(green_model, directory, tmp_path):
    Image.new("RGB", (40_000, 200)).save(wide_path := tmp_path / "wide.png")
    command = build_command(green_model, "--jobs=2", "--json", "./missing.mp4", wide_path, directory)
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 2
    assert re.fullmatch("callguard: missing.mp4 does not exist.\n.*the limit.*\n2 files skipped.*\n", process.stderr)
    results = [json.loads(line) for line in process.stdout.splitlines()]
    assert [result["verdict"] for result in results] == ["error", "error", "no_signs", "suspect", "no_face", "suspect"]
    missing, _, real, fake, nobody, _ = results
    assert (missing["source"], missing["error"]) == ("./missing.mp4", "missing.mp4 does not exist.")
    assert (real["first_warning_s"], nobody["score"], nobody["faces"]) == (None, None, [])
    assert 2 <= fake["first_warning_s"] <= 2.4 < fake["scored_s"] <= 3
    assert [(face["verdict"], face["score"]) for face in fake["faces"]] == [("suspect", fake["score"])]


def test_the_summary_and_the_report(run_scan, directory, tmp_path):
    result = run_scan(directory, "--report", tmp_path / "out.html")
    assert result.exit_code == 1
    expected_texts = (
        "No signs",
        "SUSPECT",
        "first warning at 0:02",
        "4 files: 2 suspect",
        "2 files skipped",
        "channel",
    )
    assert [text for text in expected_texts if text not in result.stdout] == []
    page = (tmp_path / "out.html").read_text("utf-8")
    assert "c &lt;img src=x&gt;.jpg" in page and time.strftime("Generated on %Y-") in page
    assert page.count('src="') == page.count('src="data:image/jpeg') >= 12
    counted_texts = ("<svg", "Warning raised", "an illustration, not proof", 'class="box"')
    assert [page.count(text) for text in counted_texts] == [2, 1, 3, 3]
    assert re.findall(r'href="#file(\d)"', page)[2:] == ["0", "2"]
    assert hashlib.sha256((directory / "b-fake.MP4").read_bytes()).hexdigest() in page
    assert "MOV; h264, 640 x 360" in page and "JPEG image, 640 x 360" in page


def test_the_default_model_prints_one_hint_and_a_large_model_adds_its_score(run_scan, green_model, directory, tmp_path):
    default = run_scan("--json", directory / "below", model=None)
    assert (default.exit_code, json.loads(default.stdout)["verdict"]) == (0, "no_face")
    assert re.fullmatch(".*callguard models pull recce-large.*\n", default.stderr)
    write_large_model(tmp_path / "large", green_model, fc_bias=100)
    both = run_scan(directory / "a-real.mp4", "--report", tmp_path / "out.html", model=tmp_path / "large")
    assert (both.exit_code, both.stderr) == (1, "")
    assert "+large@" in (tmp_path / "out.html").read_text("utf-8")


def test_the_annotated_video_shows_the_warning_when_it_is_raised(run_scan, directory, tmp_path):
    for _ in range(2):  # An earlier output may be replaced.
        assert run_scan(directory / "b-fake.MP4", "--annotate", tmp_path / "out.mp4").exit_code == 1
    with open_recording(tmp_path / "out.mp4") as recording:
        frames = list(recording.frames())
    assert [frame.time_s for frame in frames] == pytest.approx([index / 10 for index in range(30)])
    red = np.array(ImageColor.getrgb(COLOURS["suspect"]))
    red_fractions = [(abs(frame.image - red).max(axis=2) < 20).mean() for frame in frames]
    assert max(red_fractions[:20]) < 0.002 < 0.02 < min(red_fractions[24:])


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg command")
def test_the_annotated_video_keeps_the_audio(run_scan, directory, tmp_path):
    audio = ["-f", "lavfi", "-i", "sine=d=3", "-c:v", "copy", "-output_ts_offset", "900", tmp_path / "late.ts"]
    subprocess.run(["ffmpeg", "-v", "error", "-i", directory / "a-real.mp4", *audio], check=True)
    run_scan(tmp_path / "late.ts", "--annotate", tmp_path / "out.mp4")
    with av.open(tmp_path / "out.mp4") as container:
        times_s = [frame.time for frame in container.decode(audio=0)]
    assert (times_s[0], times_s[-1]) == pytest.approx((0, 3), abs=0.3)


@pytest.mark.parametrize("option", ["--annotate", "--report"])
def test_an_output_never_replaces_a_recording(run_scan, directory, option):
    expected = (directory / "a-real.mp4").read_bytes()
    result = run_scan(option, directory / "a-real.mp4", directory / "b-fake.MP4")
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert (directory / "a-real.mp4").read_bytes() == expected


def test_a_failed_scan_writes_no_output_and_keeps_an_earlier_report(run_scan, directory, tmp_path):
    (report_path := tmp_path / "keep.html").write_text(expected := "Made by callguard scan")
    result = run_scan(tmp_path / "missing.jpg", "--report", report_path, "--annotate", tmp_path / "out.mp4")
    assert (result.exit_code, report_path.read_text()) == (2, expected) and "was not written" in result.stderr
    assert "cannot be written" in run_scan(directory, "--report", tmp_path / "nowhere" / "out.html").stderr
    assert list(tmp_path.iterdir()) == [report_path]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs FIFOs")
def test_a_fifo_is_refused_as_the_report(run_scan, directory, tmp_path):
    os.mkfifo(tmp_path / "out.html")
    result = run_scan(directory, "--report", tmp_path / "out.html")
    assert result.exit_code == 2 and "not a regular file" in result.stderr


async def test_a_recorded_scan_reaches_the_log_and_the_webhooks(green_model, directory, tmp_path):
    async with Receiver() as receiver:
        settings = f'incident_log = "log"\nwebhook_urls = ["{receiver.url}"]\nwebhook_secret = "{SECRET}"'
        (config_path := tmp_path / "relay.toml").write_text(settings)
        command = build_command(green_model, "--jobs=1", "--relay-config", config_path, directory)
        process = await asyncio.create_subprocess_exec(*command, stdout=subprocess.DEVNULL)
        assert await process.wait() == 1
    expected_names = [str(directory / name) for name in ("b-fake.MP4", IMAGE_NAME)]
    assert [(body["type"], body["data"]["name"]) for body in receiver.accepted] == [
        ("warning.raised", name) for name in expected_names
    ]
    with open_store(tmp_path / "log") as store:
        [(call, files)] = store.calls.search_calls()
        assert store.read_incidents(IncidentFilter(room=call.room)) == receiver.accepted
    assert [file.outcome for file in files] == ["no_signs", "suspect", "no_face", "suspect"]
    report = CliRunner().invoke(main, ["incidents", "report", "--room", call.room, "--log", str(tmp_path / "log")])
    assert re.search(r"<h3>0:02\.\d · <bdi>.*b-fake", report.output)


def test_a_playlist_is_not_followed_and_an_empty_directory_is_an_error(run_scan, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        (tmp_path / "a.m3u8").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}\n#EXT-X-ENDLIST\n")
        errors = run_scan(tmp_path / "a.m3u8", url, tmp_path).stderr
        assert errors.count("callguard: ") == 3 and "is a directory with no video or image" in errors
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_scan_opens_no_network_socket(green_model, directory, tmp_path):
    """strace follows every process, in a network namespace that has no interface."""
    isolated = ["unshare", "--map-root-user", "--net", "strace", "-f", "-e", "trace=socket", "-o", tmp_path / "log"]
    if not (shutil.which("unshare") and shutil.which("strace")) or subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("needs strace, and permission to create a network namespace")
    environment = {name: value for name, value in os.environ.items() if name != "CI"} | {"HOME": str(tmp_path)}

    def opens_socket(command, expected_status):
        process = subprocess.run([*isolated, *command], env=environment, capture_output=True)
        assert process.returncode == expected_status
        return "AF_INET" in (tmp_path / "log").read_text()

    assert opens_socket([sys.executable, "-c", "import socket; socket.socket().close()"], 0)
    assert not opens_socket(build_command(green_model, directory, "--jobs=2", "--report", tmp_path / "out.html"), 1)
