"""The extension, loaded from the checkout, against a meeting page that holds a real call."""

import io
import json

import pytest
from PIL import Image
from playwright.sync_api import expect
from yarl import URL

from callguard.relay.meetings.extension_archive import EXTENSION_DIRECTORY
from tests.web.meetings.extension_client import ExtensionClient

pytestmark = pytest.mark.slow
# The ways in which a page's script could look for the results.
PROBE_FOR_RESULTS = """() => ({
  found: ["deepfake", "forgery", "checked"].filter((word) => window.find(word, false, false, true, false, true)),
  html: /deepfake|forgery|suspect|chrome-extension/.test(document.documentElement.outerHTML),
  frames: window.length,
  roots: [...document.querySelectorAll("*")].filter((element) => element.shadowRoot).length,
  loaded: performance.getEntries().filter(({ name }) => name.includes("extension")).length,
})"""


def get_pixel(page, x, y):
    return Image.open(io.BytesIO(page.screenshot())).convert("RGB").getpixel((x, y))


def test_the_manifest_asks_for_no_standing_access_to_a_site():
    manifest = json.loads((EXTENSION_DIRECTORY / "manifest.json").read_text())
    assert manifest["permissions"] == ["activeTab", "contextMenus", "offscreen", "scripting", "storage", "tabCapture"]
    assert not {"host_permissions", "content_scripts", "externally_connectable"} & manifest.keys()


def test_one_click_guards_the_others_and_the_page_cannot_read_results(start_relay, start_browser, open_meeting):
    relay = start_relay()
    link = relay.window_link
    extension = ExtensionClient(start_browser)
    extension.pair(URL(link).with_path("/").with_fragment("a-room"), "not the pairing link")
    extension.pair(URL(link).with_host("10.77.0.1"), "must use HTTPS")
    extension.pair(URL(link).with_port(8471), "running at 127.0.0.1:8471")
    extension.pair(URL(link).with_fragment("wrong"), "not valid")
    extension.pair(link, "Paired with 127.0.0.1")

    meeting = open_meeting(extension.context)
    meeting.evaluate("showOwnPreviews()")
    overlay = extension.start_guarding(meeting)
    expect(overlay.locator("#status")).to_contain_text("If people are on show")
    meeting.evaluate("addGuest('ada', 'real').then(() => addGuest('bob', 'real'))")
    expect(overlay.locator(".state")).to_have_text(["No signs of forgery"] * 2)
    expect(overlay.locator("#status")).to_contain_text("Checking 2 videos, not your own")
    extension.wait_for_badge("on")
    assert get_pixel(meeting, 5, 300) == (0x20, 0x21, 0x24), "the overlay hides the meeting"

    # The badge follows the relay: a connected video that delivers no frames is not being checked.
    meeting.evaluate("guestImages.ada = null")
    expect(overlay.locator("#status")).to_contain_text("Not every video is being checked")
    extension.wait_for_badge("?")
    meeting.evaluate("guestImages.ada = 'real'")
    extension.wait_for_badge("on")

    details = extension.open_details()
    expect(details.get_by_label("Name of the meeting").last).to_have_value("Weekly meeting")
    details.get_by_label("Name for video 2").fill("Bob")
    details.keyboard.press("Enter")
    expect(overlay.locator(".name")).to_have_text(["Video 1", "Bob"])
    details.close()

    meeting.evaluate("guestImages.bob = 'fake'")
    relay.process.expect("WARNING: Bob")
    suspect = overlay.locator(".tile[data-state=suspect]")
    expect(suspect).to_have_count(1)
    expect(overlay.locator("#warning")).to_contain_text("Bob may be using a deepfake")
    assert suspect.bounding_box() == pytest.approx(meeting.locator("#bob").bounding_box(), abs=1)
    extension.wait_for_badge("!")
    assert meeting.evaluate(PROBE_FOR_RESULTS) == {"found": [], "html": False, "frames": 0, "roots": 0, "loaded": 0}

    # The state follows its tile, the meeting still gets the clicks, and a removed tile loses its state.
    meeting.evaluate("ada.remove()")
    expect(overlay.locator(".state")).to_have_text(["Possible deepfake"])
    assert suspect.bounding_box() == pytest.approx(meeting.locator("#bob").bounding_box(), abs=1)
    meeting.evaluate("bob.onclick = () => bob.parentNode.requestFullscreen()")
    meeting.locator("#bob").click()
    meeting.wait_for_function("() => document.fullscreenElement")
    banner = overlay.locator("#warning").bounding_box()
    assert get_pixel(meeting, round(banner["x"] + 6), round(banner["y"] + banner["height"] / 2)) == (0xB9, 0x1C, 0x1C)
    meeting.evaluate("document.exitFullscreen()")

    assert relay.process.stop() == 0
    expect(overlay.locator("#status")).to_contain_text("running, so nobody is being checked")
    expect(overlay.locator(".state")).to_have_text("Not being checked")
    meeting.evaluate("guestImages.bob = 'real'")
    extension.restart_worker()  # While no relay can resend the warning.
    relay.restart()
    expect(overlay.locator(".state")).to_have_text("No signs of forgery")

    expect(overlay.locator("#warning")).to_be_visible()
    extension.wait_for_badge("!")
    extension.click_action(meeting)
    expect(overlay.locator("#warning")).to_be_hidden()

    details = extension.open_details()
    details.get_by_role("button", name="New meeting").click()
    expect(overlay.locator(".name")).to_have_text("Video 2")
    expect(overlay.locator(".state")).to_have_text("No signs of forgery")
    details.goto(relay.dashboard_link)
    expect(details.get_by_role("region", name="Past calls")).to_contain_text("BobPossible deepfake")
    expect(details.get_by_role("region", name="Live calls")).to_contain_text("Weekly meeting")
    expect(details.get_by_role("region", name="Live calls")).not_to_contain_text("Bob")
    details.close()
    with meeting.expect_event("framedetached"):
        extension.click_action(meeting)
    assert meeting.evaluate("bob.srcObject.getTracks()[0].readyState") == "live"


def test_videos_are_found_in_frames_and_shadow_roots_and_clipped_to_their_tiles(start_browser, open_meeting):
    extension = ExtensionClient(start_browser)
    unreachable_pairing = {"address": "http://127.0.0.1:8471/window", "token": "unused"}
    extension.worker.evaluate("(pairing) => chrome.storage.local.set({pairing})", unreachable_pairing)
    meeting = open_meeting(extension.context, ada="real", bob="real", cyd="real")
    meeting.evaluate("""() => {
      const box = (tag, css) => {
        const element = document.body.appendChild(document.createElement(tag));
        element.style.cssText = `position: absolute; border: 0; overflow: hidden; ${css}`;
        return element;
      };
      const put = (video, parent) => {
        video.style.cssText = "position: absolute; left: 0; top: 0; width: 400px; height: 300px";
        parent.append(video);
      };
      put(ada, box("div", "left: 10px; top: 100px; width: 200px; height: 200px").attachShadow({ mode: "open" }));
      put(bob, box("iframe", "left: 300px; top: 150px; width: 100px; height: 100px").contentDocument.body);
      cyd.style.visibility = "hidden";
    }""")
    overlay = extension.start_guarding(meeting)
    expect(overlay.locator("#status")).to_contain_text("running, so nobody is being checked")
    expect(overlay.locator(".state")).to_have_text(["Not being checked"] * 2)
    rectangles = sorted(tuple(tile.bounding_box().values()) for tile in overlay.locator(".tile").all())
    assert rectangles == [(10, 100, 200, 200), (300, 150, 100, 100)]
    extension.wait_for_badge("?")
