"""Verify now when a host requires it, and how its results are displayed."""

import json
import shutil

import pytest
from playwright.sync_api import expect

from callguard.challenge.result import Outcome, Snapshot, VerificationResult
from tests.web.layout import check_layouts

pytestmark = pytest.mark.slow
MIN_VIDEO_HEIGHT_PX = 170


def test_a_required_verification_shows_its_outcome_on_the_tile(
    start_relay, open_page, get_face_camera, green_model, tmp_path
):
    # With a lower threshold near zero, a real face is inconclusive.
    model = shutil.copytree(green_model, tmp_path / "model")
    card = json.loads((model / "card.json").read_text())
    card["calibration"]["no_signs_below"] = 1e-9
    (model / "card.json").write_text(json.dumps(card))
    relay = start_relay("--admit-all", model=model)
    host = open_page(camera=False).join(relay.host_link, "Hana")
    host.get_button("Dismiss").click()
    host.get_button("Settings").click()
    expect(host.page.locator("#models")).to_contain_text("Checked by ")
    host.page.get_by_label("Ask guests to verify").select_option("on_admission")
    check_layouts(host.page, tmp_path / "settings", host.get_button("Close"))
    host.get_button("Close").click()

    guest = open_page(get_face_camera()).join(relay.guest_link, "Gil")
    guest.get_button("Decline").click()
    tile = host.page.get_by_role("region", name="Gil")
    expect(tile).to_contain_text("Verify now: Declined")
    expect(tile).to_have_attribute("data-inconclusive", "")
    expect(tile.locator(".reasons")).to_contain_text("inconclusive")

    # The largest result: signs of forgery with a missed action, and a full strip of snapshots.
    snapshot = Snapshot("At the start", 0.0, tile.screenshot(type="jpeg"))
    result = VerificationResult(Outcome.NOT_COMPLETED, signs=("the face changed during a turn",), strip=(snapshot,) * 8)
    message = {"type": "verification", "phase": "finished", "name": "Gil", "result": result.as_json(pictures=True)}
    host.page.evaluate(
        "(data) => sockets.at(-1).dispatchEvent(new MessageEvent('message', {data}))", json.dumps(message)
    )
    heading = host.page.locator(".verification h2")
    expect(heading).to_have_css("color", "rgb(255, 107, 102)")
    video = tile.locator("video")
    check_layouts(host.page, tmp_path / "result", host.get_button("Leave"), host.get_button("Close"), heading, video)
    for width, height in ((1280, 720), (375, 667)):
        host.page.set_viewport_size({"width": width, "height": height})
        assert video.bounding_box()["height"] >= MIN_VIDEO_HEIGHT_PX

    host.get_button("Verify now: Gil").click()
    expect(guest.page.get_by_role("dialog")).to_be_visible()
    host.get_button("Leave").click()
    expect(guest.page.get_by_role("dialog")).to_have_count(0)
