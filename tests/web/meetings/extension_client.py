"""Chromium with the extension loaded from the checkout."""

import contextlib

from playwright.sync_api import Error, expect
from yarl import URL

from callguard.relay.meetings.extension_archive import EXTENSION_DIRECTORY
from tests.web.browser_client import wait_in_page

ATTACH_TIMEOUT_S = 5
CLICK_TIMEOUT_S = 10
MAX_ATTACH_ATTEMPTS = 4
# The toolbar button's menu cannot be opened by automation, so its event is dispatched directly.
CLICK_MENU_ITEM = """async (menuItemId) => {
  const [tab] = await chrome.tabs.query({ active: true, windowType: "normal" });
  await chrome.contextMenus.update(menuItemId, {});
  chrome.contextMenus.onClicked.dispatch({ menuItemId }, tab);
}"""


def find_overlay(page):
    """Return the overlay's frame, or None. Playwright may miss its navigation to the extension's process."""
    for frame in page.frames:
        with contextlib.suppress(Error):
            if frame.evaluate("location.href").endswith("overlay.html"):
                return frame
    return None


class ExtensionClient:
    def __init__(self, start_browser, *flags):
        self.context = start_browser(
            f"--load-extension={EXTENSION_DIRECTORY}",
            "--enable-unsafe-extension-debugging",
            "--use-fake-device-for-media-stream",
            *flags,
            permissions=["camera"],
        )
        self.worker = next(iter(self.context.service_workers), None) or self.context.wait_for_event("serviceworker")
        self.id = URL(self.worker.url).host
        self.options = self.wait_for_page("options.html")  # Installation opens it.
        expect(self.options.locator("#outcome")).to_have_text("Not paired yet.")
        self._devtools = self.context.browser.new_browser_cdp_session()

    def wait_for_page(self, file_name):
        return wait_in_page(
            self.context.pages[0], lambda: [page for page in self.context.pages if file_name in page.url]
        )[0]

    def pair(self, link, expected_outcome="Paired with"):
        self.options.get_by_label("Pairing link").fill(str(link))
        self.options.get_by_role("button", name="Pair", exact=True).click()
        expect(self.options.locator("#outcome")).to_contain_text(expected_outcome)

    def click_action(self, page):
        """Press the toolbar button, which grants access to the tab of `page`."""
        page.bring_to_front()
        tabs = self._devtools.send("Target.getTargets", {"filter": [{"type": "tab"}]})["targetInfos"]
        [tab] = [tab for tab in tabs if tab["url"] == page.url]
        self._devtools.send("Extensions.triggerAction", {"id": self.id, "targetId": tab["targetId"]})

    def click_menu_item(self, item_id):
        self.worker.evaluate(CLICK_MENU_ITEM, item_id)

    def open_details(self):
        self.click_menu_item("details")
        return self.wait_for_page("details.html")

    def start_guarding(self, page):
        """Return the overlay's frame in `page`."""
        for _ in range(MAX_ATTACH_ATTEMPTS):
            self._set_guarding(page, True)
            with contextlib.suppress(TimeoutError):
                return wait_in_page(page, lambda: find_overlay(page), ATTACH_TIMEOUT_S)
            # The overlay exists, but Playwright lost its frame as it changed process. Only a new frame recovers.
            self._set_guarding(page, False)
        raise AssertionError("Playwright did not attach to the overlay")

    def _set_guarding(self, page, is_guarding):
        """Click until the overlay's host element is present or absent. A click may instead acknowledge a warning."""
        for _ in range(MAX_ATTACH_ATTEMPTS):
            self.click_action(page)
            with contextlib.suppress(TimeoutError):
                wait_in_page(page, lambda: page.locator("html > div").count() == is_guarding, CLICK_TIMEOUT_S)
                return
        raise AssertionError(f"The toolbar button did not set is_guarding to {is_guarding}")

    def restart_worker(self):
        """Stop the service worker, as the browser may at any time."""
        devtools = self.context.new_cdp_session(self.options)
        devtools.send("ServiceWorker.enable")
        devtools.send("ServiceWorker.stopAllWorkers")

    def wait_for_badge(self, expected):
        script = "chrome.tabs.query({active: true}).then(([tab]) => chrome.action.getBadgeText({tabId: tab.id}))"
        wait_in_page(self.options, lambda: self.options.evaluate(script) == expected)
