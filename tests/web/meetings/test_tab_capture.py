"""The extension's fallback to capturing the tab, and Chrome's Local Network Access permission."""

import cv2
import pytest
from playwright.sync_api import expect

from tests.analysis.synthetic_media import create_portrait, create_scene
from tests.web.meetings.extension_client import ExtensionClient

pytestmark = pytest.mark.slow
SHOW_IMAGE = """(bytes) => createImageBitmap(new Blob([Uint8Array.from(bytes)])).then((bitmap) => {
  const canvas = Object.assign(document.createElement("canvas"), { width: bitmap.width, height: bitmap.height });
  canvas.getContext("2d").drawImage(bitmap, 0, 0);
  canvas.style.cssText = "position: fixed; left: 0; top: 0";
  document.body.append(canvas);
})"""


def test_video_on_a_canvas_is_checked_by_capturing_the_tab(start_relay, start_browser, open_meeting, tmp_path):
    relay = start_relay()
    extension = ExtensionClient(start_browser)
    extension.pair(relay.window_link)
    meeting = open_meeting(extension.context)
    meeting.evaluate("addCanvasGuest('ada', 'real')")
    overlay = extension.start_guarding(meeting)
    expect(overlay.locator("#status")).to_contain_text("Checking the whole tab")
    # Neither forged face in the overlay may be analysed: one is in the band that is cropped, and one is below it.
    faces = create_scene(
        (create_portrait(fake=True), 70, 510, 100), (create_portrait(fake=True), 70, 50, 70), size=(140, 590)
    )
    overlay.evaluate(SHOW_IMAGE, cv2.imencode(".png", faces[..., ::-1])[1].tolist())
    expect(overlay.locator(".state")).to_have_text("No signs of forgery")
    extension.wait_for_badge("on")

    details = extension.open_details()
    meeting.evaluate("addCanvasGuest('bob', 'fake')")
    expect(details.locator(".faces strong")).to_have_text(["Possible deepfake", "No signs of forgery"])
    details.get_by_label("Name this person").first.fill("Bob")
    details.keyboard.press("Enter")
    expect(overlay.locator("#face-note")).to_have_text("Possible deepfake: Bob.")
    meeting.screenshot(path=tmp_path / "captured.png")
    details.screenshot(path=tmp_path / "details.png")
    details.close()

    meeting.evaluate("guestImages.bob = 'real'")
    extension.restart_worker()
    expect(overlay.locator(".state")).to_have_text("No signs of forgery")
    expect(overlay.locator("#warning")).to_be_visible()

    # A readable video ends the fallback.
    meeting.evaluate("ada.remove(), bob.remove(), addGuest('cyd', 'real')")
    expect(overlay.locator("#status")).to_contain_text("Checking 1 video")


def test_a_site_without_local_network_access_is_checked_and_the_user_is_told(start_relay, start_browser, open_meeting):
    relay = start_relay()
    extension = ExtensionClient(start_browser, "--enable-features=LocalNetworkAccessChecksWebRTC")
    extension.pair(relay.window_link)
    meeting = open_meeting(extension.context)
    meeting.evaluate("addLocalGuest('ada', 'fake')")
    overlay = extension.start_guarding(meeting)
    expect(overlay.locator("#status")).to_contain_text("choose Allow")
    expect(overlay.locator("#status")).to_contain_text("allow this site local network access")
    expect(overlay.locator(".state")).to_have_text("Possible deepfake")

    extension.context.grant_permissions(["local-network-access"])
    expect(overlay.locator("#status")).to_contain_text("Checking 1 video")
    expect(overlay.locator(".state")).to_have_text("Possible deepfake")
