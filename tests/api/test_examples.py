"""The examples, run as scripts."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from tests.analysis.synthetic_media import create_camera_image, create_timed_frames
from tests.relay.conftest import Subprocess

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"


def run_example(example, *arguments):
    process = subprocess.run(
        [sys.executable, EXAMPLES / example, *arguments], capture_output=True, text=True, check=True
    )
    assert "Traceback" not in process.stderr
    return process.stdout.splitlines()


def test_guard_file(partly_forged_video, green_model):
    [line] = run_example("guard_file.py", partly_forged_video, green_model)
    assert line.endswith(" s: warning raised for face 1")


def test_guard_frames(partly_forged_video, green_model):
    events = [json.loads(line) for line in run_example("guard_frames.py", partly_forged_video, green_model)]
    [warning] = [event for event in events if event["type"] == "warning"]
    assert warning["time_s"] > 2


def test_the_aiortc_server_echoes_a_browser_and_warns(namespace, open_page, green_model, tmp_path):
    with (forged := tmp_path / "forged.mjpeg").open("wb") as file:
        for frame in create_timed_frames((1, create_camera_image(fake=True))):
            Image.fromarray(frame.image).save(file, "JPEG", quality=95)
    server = Subprocess([*namespace, sys.executable, EXAMPLES / "aiortc_server.py", green_model])
    try:
        caller = open_page(camera=forged)
        caller.page.goto(server.link())
        caller.wait_for_frames(10)
        server.expect("WarningChanged.*raised")
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(30) == 0
    finally:
        server.stop()
    assert "Traceback" not in server.output
