"""Checks that a page is usable at desktop and phone size."""

from playwright.sync_api import expect

VIEWPORTS = {"phone": {"width": 375, "height": 667}, "desktop": {"width": 1280, "height": 720}}


def check_layouts(page, screenshot_path, *required):
    """At each of `VIEWPORTS`, assert that `page` does not overflow sideways and shows every `required` locator in full.

    Saves a screenshot of each, named after `screenshot_path`, and returns with the desktop size set.
    """
    for name, viewport in VIEWPORTS.items():
        page.set_viewport_size(viewport)
        page.screenshot(path=f"{screenshot_path}-{name}.png")
        assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"], name
        for locator in required:
            expect(locator).to_be_in_viewport(ratio=0.99, timeout=10_000)
