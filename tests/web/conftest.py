"""Real browsers and relays, in a network namespace that has no route out."""

import shutil

import av
import cv2
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from yarl import URL

from tests.analysis.conftest import green_model
from tests.analysis.synthetic_media import create_camera_image
from tests.relay.conftest import callguard, namespace
from tests.web.browser_client import BrowserClient, write_launcher

__all__ = ["callguard", "green_model", "namespace"]

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--use-fake-device-for-media-stream",
]
TIMEOUT_MS = 60_000

expect.set_options(timeout=TIMEOUT_MS)


@pytest.fixture(autouse=True)
def _isolate_state(tmp_path, monkeypatch):
    """Gives each test its own keys, pairing token and incident log."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))


class RelayCommand:
    """A running `callguard relay`, and the links that it printed. `start(port)` returns its subprocess."""

    def __init__(self, start):
        self._start = start
        self.process = start(0)
        links = (self.process.expect(r"https?://\S+") for _ in range(4))
        self.host_link, self.guest_link, self.window_link, self.dashboard_link = links

    def restart(self):
        """Start a stopped relay again on the same port."""
        self.process = self._start(URL(self.host_link).port)
        self.process.expect("Press Ctrl-C")


@pytest.fixture
def start_relay(callguard, green_model):
    """Starts a relay with more command-line `options`, and returns its `RelayCommand`."""

    def start(*options, model=green_model, **keywords):
        arguments = ["--model", model, "--workers", 1, *options]
        return RelayCommand(lambda port: callguard("relay", "--port", port, *arguments, **keywords))

    return start


@pytest.fixture
def open_page(namespace, tmp_path):
    """Returns a `BrowserClient` in a new profile. `camera` is a .y4m file, True (test pattern) or False (denied)."""
    browsers, clients = {}, []

    def open_client(camera=True, width=1280, height=720, command_prefix=namespace):
        if (key := (camera, *command_prefix)) not in browsers:
            flags = [*CHROMIUM_FLAGS, "--use-fake-ui-for-media-stream" + ("" if camera else "=deny")]
            if not isinstance(camera, bool):
                flags.append(f"--use-file-for-fake-video-capture={camera}")
            launcher = write_launcher(tmp_path / f"chromium{len(browsers)}", command_prefix)
            browsers[key] = playwright.chromium.launch(executable_path=launcher, args=flags)
        context = browsers[key].new_context(viewport={"width": width, "height": height}, ignore_https_errors=True)
        context.set_default_timeout(TIMEOUT_MS)
        clients.append(BrowserClient(context.new_page()))
        return clients[-1]

    with sync_playwright() as playwright:
        yield open_client
        for browser in browsers.values():
            browser.close()
    assert [error for client in clients for error in client.errors] == []


@pytest.fixture(scope="session")
def get_face_camera(tmp_path_factory):
    """Returns a small camera file with a face that the green model classifies as real, or as `fake`."""
    directory = tmp_path_factory.mktemp("faces")

    def get_path(fake=False):
        if not (path := directory / f"{fake}.y4m").exists():
            # Alternating offsets keep the still-image cue from firing.
            frames = [
                cv2.cvtColor(np.roll(create_camera_image(fake), px, axis=1), cv2.COLOR_RGB2YUV_I420) for px in (0, 2)
            ]
            body = b"".join(b"FRAME\n" + frame.tobytes() for frame in frames)
            path.write_bytes(b"YUV4MPEG2 W640 H360 F10:1 Ip A1:1 C420jpeg\n" + body)
        return path

    return get_path


@pytest.fixture(scope="session")
def convert_to_camera(tmp_path_factory):
    """Converts a 30 fps video to a file that Chromium loops as its camera."""
    directory = tmp_path_factory.mktemp("cameras")

    def convert(video_path):
        path = directory / f"{video_path.stem}.y4m"
        with av.open(video_path) as container, path.open("wb") as file:
            stream = container.streams.video[0]
            file.write(f"YUV4MPEG2 W{stream.width} H{stream.height} F15:1 Ip A1:1 C420jpeg\n".encode())
            for frame in container.decode(stream):
                if round(frame.time * 30) % 2 == 0:  # Half the frame rate lets two cores run two browsers.
                    file.write(b"FRAME\n" + frame.to_ndarray(format="yuv420p").tobytes())
        return path

    yield convert
    shutil.rmtree(directory)
