"""A Chromium page that records its traffic and errors."""

import json
import shlex
import shutil

import pytest

from tests.waiting import TIMEOUT_S, wait_until_sync

# Exposes the page's peer connections, sockets and WebRTC statistics to tests.
SPY = """
window.peers = [];
window.RTCPeerConnection = class extends RTCPeerConnection {
  constructor(...options) { super(...options); peers.push(this); }
};
window.sockets = [];
window.WebSocket = class extends WebSocket {
  constructor(...options) { super(...options); sockets.push(this); }
};
window.getStats = async (type, kind) => {
  const reports = await Promise.all(peers.filter((p) => p.connectionState === "connected").map((p) => p.getStats()));
  return reports.flatMap((report) => [...report.values()]).find((s) => s.type === type && s.kind === kind) ?? {};
};
"""
POLL_INTERVAL_MS = 200


def write_launcher(path, command_prefix):
    """Write a script that runs Chromium after `command_prefix` to `path`, and return `path`."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    path.write_text(f'#!/bin/sh\nexec {shlex.join([*command_prefix, chromium])} "$@"\n')
    path.chmod(0o755)
    return path


def wait_in_page(page, condition, timeout_s=TIMEOUT_S):
    """Return the first truthy result of `condition()`. Playwright dispatches the events of `page` between polls."""
    return wait_until_sync(
        condition,
        timeout_s,
        describe=page.locator("body").inner_text,
        sleep=lambda _: page.wait_for_timeout(POLL_INTERVAL_MS),
    )


class BrowserClient:
    """`messages` holds the page's received WebSocket frames, `urls` its requests, and `errors` its script errors."""

    def __init__(self, page, errors=None):
        self.page = page
        self.messages, self.urls, self.errors = [], [], [] if errors is None else errors
        page.add_init_script(SPY)
        page.on("websocket", lambda socket: socket.on("framereceived", lambda text: self.messages.append(text)))
        page.on("request", lambda request: self.urls.append(request.url))
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("console", lambda entry: "Content Security" in entry.text and self.errors.append(entry.text))

    def open_tab(self):
        """Return a client for a new tab of the same profile, which shares `errors`."""
        return BrowserClient(self.page.context.new_page(), self.errors)

    def join(self, link, name):
        self.page.goto(link)
        return self.submit_name(name)

    def submit_name(self, name):
        self.page.get_by_label("Your name").fill(name)
        self.page.keyboard.press("Enter")
        return self

    def get_button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def click_and_confirm(self, button_name):
        self.page.once("dialog", lambda dialog: dialog.accept())
        self.get_button(button_name).click()

    def get_message_types(self):
        return {json.loads(text)["type"] for text in self.messages}

    def get_stats(self, stats_type, kind):
        """Return the browser's WebRTC statistics of `stats_type` for its first connected track of `kind`."""
        return self.page.evaluate("(selector) => getStats(...selector)", [stats_type, kind])

    def get_inbound_stats(self, kind):
        return self.get_stats("inbound-rtp", kind)

    def wait_until(self, condition):
        return wait_in_page(self.page, condition)

    def wait_for_frames(self, frame_count):
        self.wait_until(lambda: self.get_inbound_stats("video").get("framesDecoded", 0) >= frame_count)
