"""The host's page during `callguard demo`."""

import signal

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow


def test_the_demo_warns_only_once_its_caller_is_forged(callguard, open_page, tmp_path):
    demo = callguard("demo", "--port", 0)
    page = open_page(camera=False).page
    page.goto(demo.link())
    expect(page.locator("#demo")).to_contain_text("Drill")
    expect(page.locator(".tile .placeholder")).to_be_hidden(timeout=30_000)
    demo.expect("Demo caller: ")
    demo.expect("now a forgery")
    demo.expect("WARNING: Demo caller")
    assert demo.output.index("now a forgery") < demo.output.index("WARNING")
    expect(page.locator("#warning")).to_contain_text("Drill: Demo caller may be using a deepfake")
    expect(page.locator(".verify")).to_be_hidden()
    # docs/demo.png is this screenshot. The video is hidden, because the portrait is a third party's.
    page.locator(".tile video").evaluate("(video) => (video.style.opacity = 0)")
    page.screenshot(path=tmp_path / "demo.png")
    demo.process.send_signal(signal.SIGINT)
    assert demo.process.wait(20) == 0
