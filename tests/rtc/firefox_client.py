"""Drives Firefox over WebDriver BiDi. Playwright's build of Firefox has non-default WebRTC preferences.

Each positional argument is ACTION=LINK. The script prints "ACTION succeeded" for each, then waits for SIGTERM.
"""

import argparse
import asyncio
import json
import re
from pathlib import Path

import aiohttp

from callguard.relay.server import wait_for_sigterm

# Without this, remote control overrides about a hundred preferences.
PREFERENCES = {"remote.prefs.recommended": False}
FAKE_DEVICE_PREFERENCES = {
    "media.navigator.streams.fake": True,
    "permissions.default.camera": 1,
    "permissions.default.microphone": 1,
}
HELPERS = """
const peers = [];
window.RTCPeerConnection = class extends RTCPeerConnection {
  constructor(...options) { super(...options); peers.push(this); }
};
window.waitUntil = async (condition) => {
  const deadline = Date.now() + 40_000;
  while (!(await condition())) {
    const states = peers.map((peer) => peer.iceConnectionState);
    if (Date.now() > deadline) throw new Error(`Timeout in ${condition}. ICE: ${states}. ${document.body.innerText}`);
    await new Promise((resolve) => setTimeout(resolve, 100));
  }
};
window.waitForStats = (type, kind, key, minimum) => waitUntil(async () => {
  const open = peers.filter((peer) => peer.connectionState === "connected");
  const entries = (await Promise.all(open.map((peer) => peer.getStats()))).flatMap((report) => [...report.values()]);
  return entries.some((entry) => entry.type === type && entry.kind === kind && entry[key] >= minimum);
});
window.click = async (selector) => {
  await waitUntil(() => document.querySelector(`${selector}:enabled`)?.checkVisibility());
  document.querySelector(selector).click();
};
window.joinCall = async () => {
  await waitUntil(() => document.querySelector("#preview")?.srcObject);
  document.querySelector("#name").value = "Fox";
  await click("#join-button");
};
"""
# A canvas replaces the camera and the screen, so that no permission has to be granted by a preference.
CANVAS_CAPTURE = """
navigator.mediaDevices.getUserMedia = navigator.mediaDevices.getDisplayMedia = async (constraints) => {
  if (!constraints.video) throw new DOMException("No microphone", "NotFoundError");
  const canvas = document.createElement("canvas"), context = canvas.getContext("2d");
  setInterval(() => context.fillRect(300 * Math.random(), 150 * Math.random(), 9, 9), 100);
  return canvas.captureStream(10);
};
"""
# `remote-inbound-rtp` appears once the relay has sent a receiver report for the video.
SEND = 'await waitForStats("remote-inbound-rtp", "video", "packetsLost", 0);'
RECEIVE = 'await waitForStats("inbound-rtp", "video", "framesDecoded", 5);'
ACTIONS = {
    "view": RECEIVE,
    "send": f"await joinCall(); {SEND}",
    "share": f'await click("#choose"); {SEND}',
    "talk": f'await joinCall(); {RECEIVE} await waitForStats("inbound-rtp", "audio", "packetsReceived", 50);',
}


async def run_actions(socket, steps, preload_script):
    async def send_command(method, **params):
        await socket.send_json({"id": 1, "method": method, "params": params})
        reply = await socket.receive_json()
        assert reply["type"] == "success" and reply["result"].get("type") != "exception", json.dumps(reply)
        return reply["result"]

    await send_command("session.new", capabilities={"alwaysMatch": {"acceptInsecureCerts": True}})
    await send_command("script.addPreloadScript", functionDeclaration=f"() => {{ {preload_script} }}")
    context = (await send_command("browsingContext.create", type="tab"))["context"]
    for action, link in (step.split("=", 1) for step in steps):
        await send_command("browsingContext.navigate", context=context, url=link, wait="complete")
        expression = f"(async () => {{ {ACTIONS[action]} }})()"
        await send_command("script.evaluate", expression=expression, target={"context": context}, awaitPromise=True)
        print(f"{action} succeeded", flush=True)


async def main(options):
    preferences = PREFERENCES | (FAKE_DEVICE_PREFERENCES if options.fake_devices else {})
    lines = [f'user_pref("{name}", {json.dumps(value)});\n' for name, value in preferences.items()]
    (options.profile / "user.js").write_text("".join(lines))
    arguments = ["--headless", "--profile", options.profile, "--remote-debugging-port=0"]
    firefox = await asyncio.create_subprocess_exec("firefox-esr", *arguments, stderr=asyncio.subprocess.PIPE)
    try:
        while not (address := re.search(rb"ws://\S+", await firefox.stderr.readline())):
            assert not firefox.stderr.at_eof()
        async with (
            aiohttp.ClientSession() as session,
            session.ws_connect(f"{address[0].decode()}/session") as socket,
            asyncio.TaskGroup() as tasks,
        ):
            preload_script = HELPERS if options.fake_devices else HELPERS + CANVAS_CAPTURE
            actions = tasks.create_task(run_actions(socket, options.steps, preload_script))
            await wait_for_sigterm()
            actions.cancel()
    finally:
        firefox.terminate()
        await firefox.wait()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--profile", type=Path, required=True)
    parser.add_argument("--fake-devices", action="store_true", help="use Firefox's fake camera and microphone")
    parser.add_argument("steps", nargs="+")
    asyncio.run(main(parser.parse_args()))
