"""A day of interviews: named calls, the waiting room, the dashboard, the summary and its report."""

import re
from datetime import date, timedelta

import pytest
from playwright.sync_api import expect
from yarl import URL

from tests.web.layout import check_layouts

pytestmark = pytest.mark.slow
TITLE = "Interview <b>Gil</b>"


def create_call(operator, title, starts_at=""):
    """Submit the open "New call" dialog, and return the call's host link and invitation."""
    operator.page.get_by_label("Name of the call").fill(title)
    operator.page.get_by_label("Start, if it is for later").fill(starts_at)
    operator.get_button("Create call").click()
    expect(operator.page.get_by_role("dialog")).to_contain_text(f"{title} is ready")
    links = [operator.page.locator(selector).input_value() for selector in ("#host-link", "#guest-link")]
    operator.get_button("Close").click()
    return links


def test_an_interview_is_recorded_across_a_restart_and_the_next_shares_nothing(
    start_relay, open_page, get_face_camera, tmp_path
):
    relay = start_relay()
    operator = open_page(camera=False)
    dashboard = operator.page
    dashboard.goto(relay.dashboard_link)
    operator.get_button("New call").click()
    assert "#" not in dashboard.url
    check_layouts(dashboard, tmp_path / "create", operator.get_button("Create call"))
    host_link, invitation = create_call(operator, TITLE)
    live, planned, past = (
        dashboard.get_by_role("region", name=f"{name} calls") for name in ("Live", "Planned", "Past")
    )
    expect(planned).to_contain_text(TITLE)

    host = operator.open_tab().join(host_link, "Hana")
    guest = open_page(get_face_camera(fake=True))
    guest.page.goto(invitation)
    expect(guest.page.locator("#lobby")).to_contain_text(TITLE)
    check_layouts(guest.page, tmp_path / "lobby", guest.get_button("Join the call"), guest.page.locator("#consent"))
    guest.submit_name("Gil")
    host.get_button("Admit Gil").click()
    expect(host.page.locator("#warning")).to_contain_text("Gil may be using a deepfake")
    expect(host.page.locator(".models")).to_contain_text("Checked by ")
    check_layouts(host.page, tmp_path / "warning", host.get_button("Leave"), host.get_button("Understood"))
    expect(dashboard.get_by_role("region", name="Live warnings")).to_contain_text(f"deepfakeIn {TITLE}")
    expect(live).to_contain_text("GilPossible deepfake1 warning")
    check_layouts(dashboard, tmp_path / "live")
    host.get_button("Understood").click()

    # The guest returns in a new tab under another name.
    guest.get_button("Leave").click()
    guest = guest.open_tab().join(invitation, "Max")
    earlier_warning = re.compile("Raised a warning at .*, as “.Gil.”")
    expect(host.page.locator("#waiting-room")).to_contain_text(earlier_warning)
    check_layouts(host.page, tmp_path / "returning", host.get_button("Admit Max"))
    guest.get_button("Stop video").click()
    host.get_button("Admit Max").click()
    expect(host.page.get_by_role("region", name="Max")).to_contain_text(earlier_warning)

    assert relay.process.stop() == 0
    expect(dashboard.locator("#error")).to_contain_text("out of date")
    expect(host.page.locator("#error")).to_contain_text("Reconnecting")
    relay.restart()
    expect(host.page.get_by_role("region", name="Max")).to_contain_text("camera is off")
    expect(dashboard.locator("#error")).to_be_hidden()
    host.page.reload()
    host.submit_name("Hana")
    expect(host.page.get_by_role("region", name="Max")).to_be_visible()
    expect(host.get_button("1 warning")).to_be_visible()
    expect(host.page.locator("#warning")).to_be_hidden()

    host.click_and_confirm("End call for everyone")
    expect(guest.page.get_by_role("heading", level=1)).to_have_text("This call has ended")
    expect(guest.page.get_by_role("button")).to_have_count(0)
    summary = host.page.get_by_role("region", name="Summary")
    expect(summary).to_contain_text("Gil: 1 warning")
    expect(summary).to_contain_text("Max: see the earlier warning")
    host.page.get_by_label("Review note").fill("A <i>filter</i>")
    host.get_button("False positive").click()
    expect(summary).to_contain_text("False positive, reviewed by")
    host.page.reload()
    expect(host.page.get_by_label("Review note")).to_have_value("A <i>filter</i>")
    check_layouts(host.page, tmp_path / "summary")
    with host.page.expect_download() as download:
        host.get_button("Download report").click()
    assert "A &lt;i&gt;filter&lt;/i&gt;" in download.value.path().read_text(encoding="utf-8")
    guest.page.reload()
    expect(guest.page.get_by_role("heading", level=1)).to_have_text("This link doesn\u2019t work")

    host.page.get_by_role("link", name="New call").click()
    create_call(host, "Interview with Ada", starts_at=f"{date.today() + timedelta(days=30)}T09:30")
    row = planned.get_by_role("listitem").filter(has_text="Interview with Ada")
    expect(row).to_contain_text("9:30")
    expect(past).to_contain_text("GilPossible deepfake1 warning1 false positive")
    check_layouts(dashboard, tmp_path / "calls")
    dashboard.get_by_role("searchbox").fill("max")
    expect(planned).to_contain_text("None matches")
    past.get_by_role("link", name=TITLE).click()
    dashboard.get_by_text("Who did what").click()
    for action in ("admitted", "reviewed", "exported"):
        expect(dashboard.get_by_role("region", name="Summary")).to_contain_text(action)
    check_layouts(dashboard, tmp_path / "record")
    operator.click_and_confirm("Delete this record")
    expect(past).to_contain_text("None.")

    row.get_by_role("button", name="Join").click()
    operator.submit_name("Hana")
    expect(dashboard.get_by_role("heading", level=1)).to_have_text("Interview with Ada")
    expect(dashboard.locator("#show-history")).to_be_hidden()


def test_the_waiting_room_admits_one_guest_a_click_and_a_bookmark_stays_the_host(start_relay, open_page):
    relay = start_relay()
    host = open_page(camera=False).join(relay.host_link, "Hana")
    guests = {}
    for name in ("Ada", "Bob"):
        guests[name] = open_page(camera=False).join(relay.guest_link, name)
        expect(host.get_button(f"Admit {name}")).to_be_visible()
    expect(host.page).to_have_title("(2) Ada is waiting to join")

    box = host.get_button("Admit Ada").bounding_box()
    host.page.mouse.click(box["x"] + 5, box["y"] + 5)
    expect(host.get_button("Admit Ada")).to_have_count(0)
    assert host.get_button("Admit Bob").bounding_box()["y"] == box["y"]
    expect(host.page.locator("#waiting-room > *")).to_be_focused()
    host.page.mouse.down(click_count=2)
    host.page.mouse.up(click_count=2)
    host.get_button("Turn away Bob").click()
    expect(guests["Bob"].page.get_by_role("heading", level=1)).to_have_text("You were not let in")
    expect(guests["Bob"].page.get_by_role("button")).to_have_count(0)
    expect(host.page.locator("#stage")).to_be_focused()
    expect(host.page).not_to_have_title(re.compile("waiting"))

    # The address bar opens as the host in the host's browser only, and the invitation never does.
    assert URL(relay.host_link).fragment not in host.page.url
    for client, link, heading in [
        (host.open_tab(), host.page.url, "Start your guarded call"),
        (host.open_tab(), relay.guest_link, "You are invited to a call"),
        (guests["Bob"].open_tab(), host.page.url, "You are invited to a call"),
    ]:
        client.page.goto(link)
        expect(client.page.get_by_role("heading", level=1)).to_have_text(heading)
    client.submit_name("\N{HANGUL FILLER}\N{ZERO WIDTH SPACE}")
    expect(client.page.locator("#name:invalid")).to_be_visible()
