"""The extension in a third party's meeting client: the VideoRoom demo of Janus, as Debian ships it."""

import shutil
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.relay.conftest import Subprocess
from tests.web.meetings.extension_client import ExtensionClient

pytestmark = pytest.mark.slow
DEMO_DIRECTORY = Path("/usr/share/janus/demos")
CONFIG_FILES = {
    "janus.jcfg": 'nat: { ice_enforce_list = "near" }',
    "janus.transport.http.jcfg": 'general: { http = true; port = 8088; ip = "127.0.0.1"; base_path = "/janus" }',
    "janus.plugin.videoroom.jcfg": "room-1234: { publishers = 6; bitrate = 2000000 }",
}
# The demo's own settings default to a public STUN server.
SETTINGS_SCRIPT = 'var server = "http://127.0.0.1:8088/janus"; var iceServers = [], token, apisecret;'


@pytest.fixture
def video_room_url(namespace, tmp_path, request):
    """Runs Janus with only its HTTP transport and VideoRoom plugin, and returns the URL of the demo page."""
    if not (shutil.which("janus") and DEMO_DIRECTORY.is_dir()):
        pytest.skip("needs Debian's janus and janus-demos")
    library_directory = next(Path("/usr/lib").glob("*/janus"))
    directory = tmp_path / "janus"
    for kind, name in (("plugins", "libjanus_videoroom.so"), ("transports", "libjanus_http.so")):
        (directory / kind).mkdir(parents=True)
        (directory / kind / name).symlink_to(library_directory / kind / name)
    for name, text in CONFIG_FILES.items():
        (directory / name).write_text(text)
    with (directory / "janus.jcfg").open("a") as file:
        file.write(
            f'\ngeneral: {{ plugins_folder = "{directory}/plugins"; transports_folder = "{directory}/transports" }}'
        )

    janus = Subprocess([*namespace, "janus", "--disable-colors", "--configs-folder", directory])
    request.addfinalizer(janus.stop)
    janus.expect("HTTP webserver started")
    server_options = ["0", "--bind", "127.0.0.1", "--directory", DEMO_DIRECTORY]
    server = Subprocess([*namespace, sys.executable, "-u", "-m", "http.server", *server_options])
    request.addfinalizer(server.stop)
    return server.expect(r"http://[\d.:]+/") + "videoroomtest.html"


def join_video_room(context, url, name):
    page = context.new_page()
    page.route("**/settings.js", lambda route: route.fulfill(body=SETTINGS_SCRIPT, content_type="text/javascript"))
    page.goto(f"{url}?{name}")
    page.locator("#start").click()
    page.locator("#username").fill(name)
    page.locator("#register").click()
    return page


def test_a_forged_participant_of_a_janus_room_is_warned_about(
    start_relay, start_browser, video_room_url, get_face_camera, tmp_path
):
    relay = start_relay()
    # Both pages have the forged camera, so the host's own preview would be a second suspect if it were checked.
    extension = ExtensionClient(start_browser, f"--use-file-for-fake-video-capture={get_face_camera(fake=True)}")
    extension.context.grant_permissions(["camera", "microphone"])
    extension.pair(relay.window_link)
    join_video_room(extension.context, video_room_url, "Gil")
    meeting = join_video_room(extension.context, video_room_url, "Hana")
    meeting.set_viewport_size({"width": 1280, "height": 720})
    overlay = extension.start_guarding(meeting)

    expect(overlay.locator("#status")).to_contain_text("Checking 1 video, not your own")
    expect(overlay.locator(".state")).to_have_text("Possible deepfake")
    remote_box = meeting.locator("#videoremote1 video").bounding_box()
    assert overlay.locator(".tile").bounding_box() == pytest.approx(remote_box, abs=1)
    extension.wait_for_badge("!")
    relay.process.expect("WARNING")
    meeting.screenshot(path=tmp_path / "janus.png")
