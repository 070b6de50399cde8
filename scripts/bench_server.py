"""The Python servers that bench_relay.py runs, each as a process of its own."""

import argparse
import asyncio
import json
from pathlib import Path

from aiohttp import web
from aiortc import MediaStreamTrack, RTCPeerConnection, RTCSessionDescription
from aiortc.contrib.media import MediaRelay
from support.netns import ADDRESS

from callguard.relay.auth.tokens import Role
from callguard.relay.demo.client import create_peer_connection
from callguard.relay.server import Settings, serve, wait_for_sigterm


async def serve_callguard(calls: int, model: Path | None) -> None:
    """Run a relay with `calls` rooms and `model`, and print each room's links as JSON."""
    async with serve(Settings(model=model, admit_all=True, max_calls=calls), lambda *_: None) as relay:
        rooms = [relay.rooms.create_room() for _ in range(calls)]
        print(json.dumps([{role: str(relay.create_link(room, role)) for role in Role} for room in rooms]), flush=True)
        await wait_for_sigterm()


async def serve_aiortc() -> None:
    """One stream through aiortc's `MediaRelay`, which decodes it and encodes it again. It analyses nothing."""
    relay = MediaRelay()
    tracks: list[MediaStreamTrack] = []
    peers: list[RTCPeerConnection] = []

    async def answer(request: web.Request) -> web.Response:
        peers.append(peer := create_peer_connection())
        if request.path == "/publish":
            peer.on("track", tracks.append)
        else:
            for track in tracks:
                peer.addTrack(relay.subscribe(track))
        await peer.setRemoteDescription(RTCSessionDescription(await request.text(), "offer"))
        await peer.setLocalDescription(await peer.createAnswer())
        return web.Response(text=peer.localDescription.sdp)

    app = web.Application()
    app.add_routes([web.post("/publish", answer), web.post("/subscribe", answer)])
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, ADDRESS, 0).start()
    print(f"http://{ADDRESS}:{runner.addresses[0][1]}", flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("server", choices=["callguard", "stock"])
    parser.add_argument("--calls", type=int, default=1)
    parser.add_argument("--model", type=Path)
    options = parser.parse_args()
    asyncio.run(serve_aiortc() if options.server == "stock" else serve_callguard(options.calls, options.model))
