"""An aiortc server that echoes its caller's video, with callguard added: python examples/aiortc_server.py [MODEL]

Open the address that it prints. The lines marked "callguard" are all that was added.
"""

import asyncio
import contextlib
import sys

from aiohttp import web
from aiortc import MediaStreamTrack, RTCConfiguration, RTCPeerConnection, RTCSessionDescription

import callguard

PAGE = """<!doctype html><title>Echo</title><p>Your video is checked for deepfakes.</p><video autoplay muted></video>
<script type="module">
const peer = new RTCPeerConnection();
peer.ontrack = ({ track }) => (document.querySelector("video").srcObject = new MediaStream([track]));
peer.addTrack((await navigator.mediaDevices.getUserMedia({ video: true })).getTracks()[0]);
await peer.setLocalDescription();
while (peer.iceGatheringState !== "complete") await new Promise((resolve) => setTimeout(resolve, 50));
const headers = { "Content-Type": "application/sdp" };
const answer = await fetch("/offer", { method: "POST", headers, body: peer.localDescription.sdp });
await peer.setRemoteDescription({ type: "answer", sdp: await answer.text() });
</script>"""


async def print_events(track: callguard.GuardedTrack) -> None:  # callguard
    async for event in track.events:  # callguard
        if not isinstance(event, callguard.FrameChecked):  # callguard
            print(event, flush=True)  # callguard: for the operator, never for the caller


async def main(model: str | None = None) -> None:
    peers: list[RTCPeerConnection] = []

    async def get_page(request: web.Request) -> web.Response:
        return web.Response(text=PAGE, content_type="text/html")

    async def answer_offer(request: web.Request) -> web.Response:
        if request.content_type != "application/sdp":  # Prevents cross-site form posts.
            raise web.HTTPUnsupportedMediaType
        peers.append(peer := RTCPeerConnection(RTCConfiguration(iceServers=[])))

        def on_track(track: MediaStreamTrack) -> None:
            track = guard.track(track)  # callguard
            tasks.create_task(print_events(track))  # callguard
            peer.addTrack(track)

        peer.on("track", on_track)
        await peer.setRemoteDescription(RTCSessionDescription(await request.text(), "offer"))
        await peer.setLocalDescription(await peer.createAnswer())
        return web.Response(text=peer.localDescription.sdp, content_type="application/sdp")

    app = web.Application()
    app.add_routes([web.get("/", get_page), web.post("/offer", answer_offer)])
    runner = web.AppRunner(app)
    await runner.setup()
    async with callguard.Guard(model) as guard, asyncio.TaskGroup() as tasks:  # callguard
        try:
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            print(f"http://127.0.0.1:{runner.addresses[0][1]}/", flush=True)
            await asyncio.Event().wait()
        finally:
            await asyncio.gather(runner.cleanup(), *(peer.close() for peer in peers))


with contextlib.suppress(KeyboardInterrupt):
    asyncio.run(main(*sys.argv[1:]))
