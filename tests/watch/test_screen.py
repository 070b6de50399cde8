"""Screen capture of real windows under Xvfb."""

import subprocess
import sys
from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.analysis.synthetic_media import create_camera_image
from tests.web.conftest import open_page

__all__ = ["open_page"]

pytestmark = pytest.mark.slow


@pytest.fixture
def x_server(spawn):
    return spawn(
        "Xvfb", "-displayfd", 1, "-noreset", "-nolisten", "tcp", "-screen", 0, "1280x960x24", stdout=subprocess.PIPE
    )


@pytest.fixture
def show_window(x_server, spawn, monkeypatch, tmp_path):
    """Shows an image in a window of 640 x 480, a quarter of the screen."""
    monkeypatch.setenv("DISPLAY", f":{int(x_server.stdout.readline())}")
    monkeypatch.setenv("XDG_SESSION_TYPE", "x11")
    monkeypatch.setenv("SDL_VIDEODRIVER", "x11")
    monkeypatch.setenv("SDL_RENDER_DRIVER", "software")

    def show(image, left, top):
        Image.fromarray(image).save(path := tmp_path / f"{left}-{top}.png")
        spawn("ffplay", "-v", "error", "-an", "-noborder", "-left", left, "-top", top, "-x", 640, "-y", 480, path)

    return show


def test_a_forged_window_warns_and_the_browser_view_beside_it_adds_no_face(
    show_window, start_watch, namespace, open_page
):
    show_window(create_camera_image(fake=True), 0, 0)
    process = start_watch("screen", "--json", "--browser", command_prefix=namespace)
    link = process.link()
    left, top, width, height = process.wait_for_event(lambda event: event["type"] == "warning")["face"]["box"]
    assert (left + width / 2, top + height / 2) == pytest.approx((0.25, 0.25), abs=0.05)
    page = open_page(camera=False, width=640, height=480).page
    page.goto(link)
    expect(page.locator("#label")).to_have_text("SUSPECT", timeout=30_000)
    expect(page.locator("canvas")).to_be_visible(timeout=30_000)
    assert "#" not in page.url
    show_window(np.asarray(Image.open(BytesIO(page.screenshot()))), 640, 0)
    show_window(
        create_camera_image(person=1), 640, 480
    )  # Detecting this face proves that the later windows were searched.
    detected_s = process.wait_for_event(lambda event: len(event.get("faces", ())) > 1)["time_s"]
    faces = process.wait_for_event(lambda event: event["type"] == "checked" and event["time_s"] > detected_s + 2)[
        "faces"
    ]
    assert [(face["box"][0] > 0.5, face["box"][1] > 0.5) for face in faces] == [(False, False), (True, True)]
    assert process.stop() == 1
    expect(page.locator("#label")).to_have_text("Not being checked", timeout=30_000)
    expect(page.locator("canvas")).to_be_hidden()


def test_a_region_excludes_the_rest_of_the_screen(show_window, start_watch):
    show_window(create_camera_image(fake=True), 0, 0)
    show_window(create_camera_image(), 640, 480)
    process = start_watch("screen", "--region", "640x480+640+480", "--json")
    [face] = process.wait_for_event(lambda event: any(face["state"] == "no_signs" for face in event.get("faces", ())))[
        "faces"
    ]
    assert face["box"][0] + face["box"][2] / 2 == pytest.approx(0.5, abs=0.05)
    assert process.stop() == 0
    start_watch("screen", "--region", "640x480+641+480").expect("the region extends outside the screen")


def test_a_stopped_x_server_is_reported_and_not_read_as_a_still_image(show_window, x_server, start_watch):
    process = start_watch("screen", "--json")
    process.wait_for_event()
    x_server.terminate()
    process.expect("not being checked: screen cannot be read.*reopening it")


CAPTURE = (
    "from callguard.media.capture.reader import SourceReader; from callguard.watch.source_parser import parse_source; "
    "next(SourceReader(parse_source('screen')).read_frames())"
)
SHOW = "import numpy; cv2.imshow('', numpy.zeros((9, 9), 'uint8')); cv2.waitKey(1)"


@pytest.mark.parametrize(
    ("imports", "refused"), [("cv2, callguard, av", False), ("callguard, av, cv2", False), ("cv2, av, callguard", True)]
)
def test_no_order_of_imports_crashes_a_capture(show_window, imports, refused):
    command = [sys.executable, "-c", f"import {imports}; {CAPTURE}; {SHOW}"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (result.returncode, "import callguard before" in result.stderr) == (int(refused), refused)
