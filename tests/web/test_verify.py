"""Verify now in a call: a whole challenge between real browsers."""

import base64
import json
import re

import cv2
import pytest
from playwright.sync_api import expect

from callguard.challenge.actions import Action
from tests.analysis.synthetic_media import create_camera_image
from tests.challenge.action_simulator import simulate_action

pytestmark = pytest.mark.slow
PHONE_WIDTH_PX = 360
# Replaces the camera with simulated frames of the action that the page's prompt names.
SIMULATED_CAMERA = """(frames) => { navigator.mediaDevices.getUserMedia = async () => {
  const canvas = Object.assign(document.createElement("canvas"), { width: 640, height: 360 });
  const load = (jpeg) => createImageBitmap(new Blob([Uint8Array.from(atob(jpeg), (char) => char.charCodeAt(0))]));
  for (const prompt in frames) frames[prompt] = await Promise.all(frames[prompt].map(load));
  let lastPrompt, queue = [];
  setInterval(() => {
    const prompt = document.querySelector("#challenge-title")?.textContent;
    if (prompt !== lastPrompt) queue = [...Array(6).fill(frames.rest[0]), ...(frames[lastPrompt = prompt] ?? [])];
    canvas.getContext("2d").drawImage(queue.shift() ?? frames.rest[0], 0, 0);
  }, 110);
  return canvas.captureStream();
}; }"""


def encode_action_frames():
    def encode(images):
        return [base64.b64encode(cv2.imencode(".jpg", image[..., ::-1])[1]).decode() for image in images]

    return {"rest": encode([create_camera_image()])} | {
        action.words: encode(simulate_action(action)) for action in Action
    }


@pytest.mark.alone
def test_a_guest_on_a_phone_completes_a_challenge_and_only_the_host_gets_the_result(start_relay, open_page, tmp_path):
    relay = start_relay("--admit-all", "--incident-pictures")
    host, guest = (
        open_page(camera=False).join(relay.host_link, "Hana"),
        open_page(camera=False, width=PHONE_WIDTH_PX, height=640),
    )
    guest.page.add_init_script(f"({SIMULATED_CAMERA})({json.dumps(encode_action_frames())})")
    guest.page.goto(relay.guest_link)
    expect(guest.page.locator("#consent")).to_contain_text("are kept with their name and the findings for 30 days")
    guest.page.screenshot(path=tmp_path / "notice.png", full_page=True)
    guest.submit_name("Gil")
    verify, panel = host.page.get_by_role("button", name="Verify now: Gil"), host.page.locator(".verification")
    dialog = guest.page.get_by_role("dialog", name="quick check")

    verify.click()
    expect(dialog).to_be_focused()
    expect(dialog).to_contain_text("callguard keeps, unless you decline")
    guest.page.screenshot(path=tmp_path / "request.png")
    guest.page.keyboard.press("Escape")
    expect(panel).to_contain_text("Gil: Declined")

    expect(host.page.locator(".boxes rect")).to_be_visible()
    verify.click()
    expect(guest.page.locator(".challenge video")).to_have_css("scale", "-1 1")
    box = dialog.bounding_box()
    assert box["x"] >= 0 and box["x"] + box["width"] <= PHONE_WIDTH_PX and box["y"] + box["height"] <= 640
    dialog.get_by_role("button", name="Start").click()
    expect(panel).to_contain_text("to your")
    expect(panel).to_have_attribute("data-phase", "finished")
    host.page.screenshot(path=tmp_path / "result.png")
    assert "Gil: Completed with no signs" in panel.inner_text(), panel.inner_text()
    expect(panel.get_by_role("img", name="Hand across the face", exact=True)).to_have_js_property("width", 192)

    expect(guest.page.get_by_role("dialog")).to_have_count(0)
    assert guest.get_message_types() == {"room", "reply", "challenge"}
    assert not re.search("outcome|result|score|signs|jpeg|status", "".join(guest.messages))
    panel.get_by_role("button", name="Close").click()
    expect(host.page.locator(".strip")).to_have_count(0)

    for client in (guest, host):
        client.page.get_by_role("button", name="Leave").click()
    summary = host.page.get_by_role("region", name="Summary")
    for text in ("Gil: no warnings", "No signs: ", "Declined.", "Completed with no signs."):
        expect(summary).to_contain_text(text)
    host.page.screenshot(path=tmp_path / "summary.png")
    assert not [url for url in guest.urls if url.endswith("/summary")]
