"""The window page, against a tab and a window that Chromium really captures."""

import os
import re
import shutil
import subprocess
from functools import partial

import pytest
from PIL import Image
from playwright.sync_api import expect
from yarl import URL

from tests.analysis.synthetic_media import create_portrait, create_scene
from tests.relay.conftest import Subprocess
from tests.waiting import wait_until_sync
from tests.web.browser_client import BrowserClient
from tests.web.layout import check_layouts

pytestmark = pytest.mark.slow
NOTIFICATION_SPY = """
window.notified = [];
window.Notification = class extends Notification {
  constructor(...options) { super(...options); notified.push([this.title, this.silent]); }
};
"""
# While `isDropping` is set, the socket stays open but drops the relay's messages, and lists their types in `dropped`.
LOSSY_SOCKET = """
window.dropped = [];
window.WebSocket = class extends WebSocket {
  constructor(url) {
    super(url);
    window.socket = this;
    this.addEventListener("message", (event) => {
      const { type } = JSON.parse(event.data);
      if (this.isDropping && type !== "reply") dropped.push(type), event.stopImmediatePropagation();
    });
  }
};
"""


def test_a_captured_tab_is_guarded_through_a_warning_and_a_restart(start_relay, start_browser, open_meeting, tmp_path):
    relay = start_relay()
    link = relay.window_link
    context = start_browser("--auto-select-tab-capture-source-by-title=Weekly meeting", permissions=["notifications"])
    meeting = open_meeting(context, ada="real", bob="real")
    page = context.new_page()
    page.add_init_script(NOTIFICATION_SPY + LOSSY_SOCKET)

    page.goto(str(URL(link).with_fragment("wrong")))
    expect(page.locator("#error")).to_contain_text("pairing is not valid")
    expect(page.locator("#choose")).to_be_disabled()
    page.goto(link)
    page.locator("#meeting-title").fill("Board meeting")
    page.get_by_role("button", name="Choose a window or tab").click()
    assert "#" not in page.url
    expect(page.locator(".faces strong")).to_have_text(["No signs of forgery"] * 2)
    expect(page.locator("video")).to_have_css("opacity", "1")
    assert page.evaluate("notified") == []
    row = page.locator(".faces li", has_text="right")
    row.get_by_label("Name this person").fill("Bob")
    page.keyboard.press("Enter")
    expect(row.locator("bdi")).to_have_text("Bob")

    with context.expect_page() as opened:
        page.get_by_role("button", name="Keep on top").click()
    panel = opened.value
    meeting.evaluate("guestImages.bob = 'fake'")
    for surface in (page, panel):
        expect(surface.locator("#warning")).to_contain_text("may be using a deepfake")
        expect(surface.locator(".faces strong")).to_have_text(["Possible deepfake", "No signs of forgery"])
        expect(surface.locator(".faces .tag").first).to_contain_text("right")
    assert page.evaluate("notified") == [["Bob may be using a deepfake", True]]
    expect(panel.locator("video")).to_have_js_property("srcObject", None)
    panel.get_by_role("button", name="Understood").click()
    expect(page.locator("#warning")).to_be_hidden()

    # A warning that a dead socket dropped arrives on the next one, even after the forgery ends, and notifies once.
    page.evaluate("socket.isDropping = true")
    meeting.evaluate("guestImages.ada = 'fake'")
    page.wait_for_function("() => dropped.includes('warnings')")
    meeting.evaluate("guestImages.ada = guestImages.bob = 'real'")
    expect(page.locator("#warning")).to_be_hidden()
    page.evaluate("socket.close()")
    expect(page.locator("#warning")).to_contain_text("may be using a deepfake")
    assert page.evaluate("notified.filter(([title]) => title.includes('deepfake')).length") == 2
    expect(page.locator("#error")).to_be_hidden()

    assert relay.process.stop() == 0
    expect(panel.locator("#error")).to_contain_text("running, so nobody is being checked")
    expect(page.locator(".state")).to_have_text("Not being checked")
    expect(page.locator(".faces li")).to_have_count(0)
    assert page.evaluate("notified.at(-1)[0]") == "callguard has stopped checking"
    relay.restart()
    assert link in relay.process.output
    expect(page.locator(".faces strong")).to_have_text(["No signs of forgery"] * 2)
    expect(page.locator("#show-history")).to_have_text("2 warnings")

    meeting.close()
    expect(page.locator("#error")).to_contain_text("no longer shared")
    summary = page.get_by_role("region", name="Summary")
    expect(summary).to_contain_text("Board meeting")
    expect(summary).to_contain_text("Bob: Warning")
    check_layouts(page, tmp_path / "stopped")

    open_meeting(context, cyd="real")
    page.get_by_role("button", name="Choose a window or tab").click()
    expect(page.locator(".faces strong")).to_have_text(["No signs of forgery"])
    for leftover in (summary, page.locator("#warning"), page.locator("#show-history")):
        expect(leftover).to_be_hidden()
    check_layouts(page, tmp_path / "next")


def test_a_high_density_display_is_captured_at_its_physical_size(start_relay, start_browser, open_meeting):
    flags = ["--screen-info={3840x2160 devicePixelRatio=2}", "--window-size=1500,800"]
    context = start_browser("--auto-select-tab-capture-source-by-title=Weekly meeting", *flags)
    meeting = open_meeting(context, ada="real")
    client = BrowserClient(context.new_page())
    client.page.goto(start_relay().window_link)
    client.get_button("Choose a window or tab").click()
    sent_width = client.wait_until(lambda: client.get_stats("outbound-rtp", "video").get("frameWidth"))
    assert sent_width == 2 * meeting.evaluate("innerWidth") == 3000


@pytest.fixture
def desktop(namespace, tmp_path):
    """An X display, on which another program's window shows a forged face and a tiny one."""
    if missing := [tool for tool in ("Xvfb", "ffplay", "xwininfo", "xprop") if not shutil.which(tool)]:
        pytest.skip(f"needs {', '.join(missing)}")
    image = tmp_path / "gallery.png"
    Image.fromarray(create_scene((create_portrait(fake=True), 170, 180, 130), (create_portrait(), 500, 180, 56))).save(
        image
    )
    processes = [Subprocess([*namespace, "Xvfb", "-displayfd", "1", "-noreset", "-screen", "0", "2400x700x24"])]
    try:
        display = ":" + processes[0].expect(r"^\d+$")
        on_display = [*namespace, "env", f"DISPLAY={display}", "SDL_RENDER_DRIVER=software"]
        player = ["ffplay", "-v", "error", "-window_title", "Video call", "-x", "640", "-y", "360", image]
        processes.append(Subprocess([*on_display, *player]))
        # ffplay may replace its first, hidden window, and xwininfo fails if one disappears during its search.
        read_info = partial(
            subprocess.run, [*on_display, "xwininfo", "-name", "Video call"], capture_output=True, text=True
        )
        window = wait_until_sync(lambda: re.search(r"Window id: (0x\w+).*IsViewable", read_info().stdout, re.DOTALL))
        # What a window manager would do. Chromium offers no window without it.
        subprocess.check_call(
            [*on_display, "xprop", "-id", window[1], "-f", "WM_STATE", "32c", "-set", "WM_STATE", "1"]
        )
        yield display
    finally:
        for process in reversed(processes):
            process.stop()


def test_another_programs_window_is_guarded_and_its_video_is_never_shown(start_relay, start_browser, desktop):
    link = start_relay().window_link
    flag = "--auto-select-window-capture-source-by-title=Video call"
    page = start_browser(flag, headless=False, env={**os.environ, "DISPLAY": desktop}).pages[0]
    page.goto(link)
    page.get_by_role("button", name="Choose a window or tab").click()
    expect(page.locator(".faces strong")).to_have_text(["Possible deepfake", "Cannot tell"])
    expect(page.locator(".faces .tag")).to_have_text(["left", "right"])
    expect(page.locator(".faces li").last).to_contain_text("enlarge this person")
    expect(page.locator(".pin-advice")).to_contain_text("the person at the right. Pin them")
    expect(page.locator("video")).to_have_css("opacity", "0")
    page.get_by_role("button", name="Stop guarding").click()
    expect(page.locator(".view")).to_have_count(0)
    expect(page.locator("#warning")).to_be_visible()
