"""Screen sharing and chat in a relay call. The guest shares the meeting site's tab, which shows a face."""

import pytest
from playwright.sync_api import expect

from tests.web.browser_client import BrowserClient
from tests.web.layout import check_layouts

pytestmark = pytest.mark.slow


def test_a_shared_screen_is_checked_and_it_and_the_chat_survive_a_restart(
    start_relay, start_browser, open_meeting, tmp_path
):
    relay = start_relay("--admit-all")
    context = start_browser("--auto-select-tab-capture-source-by-title=Weekly meeting", "--deny-permission-prompts")
    open_meeting(context, ada="fake")
    host = BrowserClient(context.new_page()).join(relay.host_link, "Hana")
    guest = host.open_tab().join(relay.guest_link, "Gil")
    host.get_button("Dismiss").click()

    guest.get_button("Chat").click()
    field, text = guest.page.get_by_label("Message to everyone"), "if a<b:\n    <img src=x>"
    field.fill("x" * 2001)
    field.press("Enter")
    expect(guest.page.locator("#toast")).to_contain_text("2000 characters")
    expect(field).to_have_value("x" * 2001)
    field.fill(text)
    field.press("Enter")
    host.get_button("Chat 1 new").click()
    assert host.page.locator(".chat-text").inner_text() == text

    guest.get_button("Share screen").click()
    screen = host.page.get_by_role("region", name="Gil\u2019s screen")
    expect(host.page.locator("#warning")).to_contain_text("A face on Gil\u2019s shared screen may be using a deepfake")
    expect(screen.locator(".placeholder")).to_be_hidden()
    host.get_button("Understood").click()
    check_layouts(host.page, tmp_path / "sharing", host.get_button("Leave"), host.get_button("Send"))
    assert guest.get_message_types() <= {"room", "reply", "chat"}

    assert relay.process.stop() == 0
    expect(screen.locator(".state")).to_have_text("Not being checked")
    relay.restart()
    expect(screen.locator(".state")).to_have_text("Possible deepfake")
    host.page.get_by_label("Message to everyone").fill("Thanks")
    host.get_button("Send").click()
    expect(guest.page.locator(".chat-text")).to_have_text([text, "Thanks"])
    guest.get_button("Stop sharing").click()
    expect(screen).to_have_count(0)
