"""Verify now where the host reads the prompts aloud."""

import pytest
from playwright.sync_api import expect

from tests.web.meetings.extension_client import ExtensionClient

pytestmark = pytest.mark.slow


def test_the_extension_and_the_window_page_show_the_prompts_to_read_aloud(
    start_relay, start_browser, open_meeting, tmp_path
):
    link = start_relay().window_link
    extension = ExtensionClient(start_browser, "--auto-select-tab-capture-source-by-title=Weekly meeting")
    extension.pair(link, "Paired with")
    meeting = open_meeting(extension.context, ada="real")
    overlay = extension.start_guarding(meeting)
    expect(overlay.locator(".boxes rect")).to_have_count(1)
    extension.click_menu_item("start")
    expect(overlay.locator(".verification")).to_contain_text("Say aloud · 1 of 3")
    extension.click_menu_item("skip")
    expect(overlay.locator(".verification")).to_contain_text("2 of 3")
    extension.click_action(meeting)
    expect(overlay.locator(".verification")).to_contain_text("Not completed")
    expect(overlay.locator(".skipped")).to_have_count(1)
    expect(overlay.get_by_role("img", name="At the start")).to_have_js_property("width", 192)
    meeting.screenshot(path=tmp_path / "extension.png")
    assert not meeting.evaluate("window.find('completed', false, false, true, false, true)")
    extension.click_action(meeting)
    expect(overlay.locator(".verification")).to_be_hidden()
    extension.click_action(meeting)

    page = extension.context.new_page()
    page.goto(link)
    page.get_by_role("button", name="Choose a window or tab").click()
    with extension.context.expect_page() as opened:
        page.get_by_role("button", name="Keep on top").click()
    panel = opened.value
    panel.get_by_role("button", name="Verify now").click()
    expect(panel.locator(".verification")).to_contain_text("Say aloud · 1 of 3")
    for surface, name in ((page, "window"), (panel, "panel")):
        surface.screenshot(path=tmp_path / f"{name}.png")
    panel.get_by_role("button", name="They declined").click()
    expect(page.locator(".verification")).to_contain_text("Declining is no sign of a fake")
    page.get_by_role("button", name="Close").click()
    expect(panel.locator(".verification")).to_be_hidden()
