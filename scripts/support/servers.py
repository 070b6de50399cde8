"""Starts each server that bench_relay.py compares, and joins a sender to a viewer through it."""

import asyncio
import json
import secrets
import sys
import sysconfig
import tempfile
import time
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import aiohttp
from yarl import URL

from callguard.errors import CallguardError
from callguard.relay.demo.client import join_call, send_request
from support.media import Clip
from support.netns import ADDRESS, ChildProcess, run_process
from support.peers import Sender, Viewer

SERVER_SCRIPT = Path(__file__).parents[1] / "bench_server.py"
LOOPBACK = "127.0.0.1"


@dataclass
class Call:
    """One stream, from its sender to its viewer."""

    sender: Sender
    viewer: Viewer
    checks_s: list[float] = field(default_factory=list)
    """Times at which the host received a result with a face."""


class Server:
    """A server under test. Its processes and connections last until `stack` is closed."""

    name: str
    process: ChildProcess

    def __init__(self, stack: AsyncExitStack, codec: str) -> None:
        self._stack, self._codec = stack, codec
        self._enter = stack.enter_async_context

    async def start(self) -> None:
        raise NotImplementedError

    async def start_call(self, clip: Clip) -> Call:
        raise NotImplementedError

    async def _create_peers(self, clip: Clip, address: str) -> Call:
        sender = await self._enter(Sender(clip, self._codec, address))
        return Call(sender, await self._enter(Viewer(self._codec, address)))


async def publish(guest: aiohttp.ClientWebSocketResponse, sender: Sender) -> None:
    """Publish `sender` through the signalling socket `guest`."""
    await send_request(guest, {"type": "devices", "microphone": True, "camera": True})
    await sender.accept((await send_request(guest, {"type": "publish", "sdp": await sender.offer()}))["sdp"])


def drain_messages(stack: AsyncExitStack, socket: aiohttp.ClientWebSocketResponse, checks_s: list[float]) -> None:
    """Read `socket` until `stack` closes, which answers pings. Append each result's arrival time to `checks_s`."""

    async def read() -> None:
        async for frame in socket:
            if (message := frame.json())["type"] == "checked" and message["faces"]:
                checks_s.append(time.time())

    stack.callback(asyncio.create_task(read()).cancel)


class CallguardServer(Server):
    """Each call has a room, with a guest who sends and a host who views."""

    name = "callguard"

    def __init__(self, stack: AsyncExitStack, codec: str, calls: int, model: Path | None) -> None:
        super().__init__(stack, codec)
        self._options = ["--calls", calls, *(["--model", model] if model else [])]

    async def start(self) -> None:
        self.process = await self._enter(run_process(sys.executable, SERVER_SCRIPT, "callguard", *self._options))
        self._links = json.loads(await self.process.wait_for_line("http"))

    def take_links(self) -> dict[str, str]:
        """Return the links of an unused room, by role."""
        return self._links.pop()

    async def start_call(self, clip: Clip) -> Call:
        links, call = self.take_links(), await self._create_peers(clip, LOOPBACK)
        guest = await self._enter(join_call(URL(links["guest"]), "Guest"))
        await publish(guest, call.sender)
        drain_messages(self._stack, guest, [])
        host = await self._enter(join_call(URL(links["host"]), "Host"))
        await host.send_json({"type": "devices", "microphone": False, "camera": False})  # Triggers a `room` message.
        stream = None
        while not stream:
            people = (await host.receive_json(timeout=20)).get("participants", [])
            stream = next((person["stream"] for person in people if person["stream"]), None)
        while (await host.receive_json(timeout=20))["type"] != "reply":
            pass
        reply = await send_request(host, {"type": "subscribe", "stream": stream, "sdp": await call.viewer.offer()})
        await call.viewer.accept(reply["sdp"])
        drain_messages(self._stack, host, call.checks_s)
        return call


class AiortcServer(Server):
    name = "aiortc MediaRelay"

    async def start(self) -> None:
        self.process = await self._enter(run_process(sys.executable, SERVER_SCRIPT, "stock"))
        self._http = await self._enter(
            aiohttp.ClientSession(await self.process.wait_for_line("http"), raise_for_status=True)
        )

    async def start_call(self, clip: Clip) -> Call:
        call = await self._create_peers(clip, ADDRESS)
        for path, peer in (("/publish", call.sender), ("/subscribe", call.viewer)):
            async with self._http.post(path, data=await peer.offer()) as response:
                await peer.accept(await response.text())
        return call


class JanusServer(Server):
    """The video room plug-in behind one WebSocket on loopback. No other module is loaded, and there is no STUN."""

    name = "Janus"
    _PORT = 8188

    async def start(self) -> None:
        directory = Path(self._stack.enter_context(tempfile.TemporaryDirectory()))
        installed = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"), "janus")
        for kind, module in (("plugins", "videoroom"), ("transports", "websockets")):
            (directory / kind).mkdir()
            (directory / kind / f"libjanus_{module}.so").symlink_to(installed / kind / f"libjanus_{module}.so")
        positions = "".join(f'{kind}_folder = "{directory / kind}"\n' for kind in ("plugins", "transports", "loggers"))
        (directory / "loggers").mkdir()
        configs = {
            "janus": f"general: {{ {positions} session_timeout = 0 }}\nnat: {{ ignore_mdns = true }}",
            "janus.plugin.videoroom": "general: { }",
            "janus.transport.websockets": f'general: {{ ws = true\nws_ip = "{LOOPBACK}"\nws_port = {self._PORT} }}',
        }
        for name, text in configs.items():
            (directory / f"{name}.jcfg").write_text(text)
        self.process = await self._enter(run_process("janus", f"--configs-folder={directory}", "--disable-colors"))
        self.version = (await self.process.wait_for_line("Janus version")).split()[-1].strip("()")
        await self.process.wait_for_line("WebSockets thread started")
        http = await self._enter(aiohttp.ClientSession())
        self._socket = await self._enter(http.ws_connect(f"ws://{LOOPBACK}:{self._PORT}", protocols=["janus-protocol"]))
        self._session = {"session_id": (await self._send_request(janus="create"))["data"]["id"]}

    async def start_call(self, clip: Clip) -> Call:
        call = await self._create_peers(clip, ADDRESS)
        publisher_handle, subscriber_handle = await self._attach(), await self._attach()
        created = await self._send_plugin_message(
            publisher_handle, request="create", videocodec=self._codec, transport_wide_cc_ext=True
        )
        room = created["plugindata"]["data"]["room"]
        offer = {"type": "offer", "sdp": await call.sender.offer()}
        joined = await self._send_plugin_message(
            publisher_handle, offer, request="joinandconfigure", ptype="publisher", room=room, id=1
        )
        await call.sender.accept(joined["jsep"]["sdp"])
        await asyncio.sleep(0.2)  # Janus lists a publisher a moment after its handshake.
        attached = await self._send_plugin_message(
            subscriber_handle, request="join", ptype="subscriber", room=room, streams=[{"feed": 1}]
        )
        answer = {"type": "answer", "sdp": await call.viewer.answer(attached["jsep"]["sdp"])}
        await self._send_plugin_message(subscriber_handle, answer, request="start")
        await call.viewer.wait_until_connected()
        return call

    async def _attach(self) -> int:
        return (await self._send_request(janus="attach", plugin="janus.plugin.videoroom", **self._session))["data"][
            "id"
        ]

    async def _send_plugin_message(self, handle: int, jsep: dict[str, str] | None = None, **body: Any) -> Any:
        description = {"jsep": {**jsep, "trickle": False}} if jsep else {}
        return await self._send_request(janus="message", handle_id=handle, body=body, **description, **self._session)

    async def _send_request(self, **message: Any) -> Any:
        transaction = secrets.token_hex(8)
        await self._socket.send_json({**message, "transaction": transaction})
        while True:
            reply = await self._socket.receive_json(timeout=20)
            if reply.get("transaction") == transaction and reply["janus"] != "ack":
                if error := reply.get("error") or reply.get("plugindata", {}).get("data", {}).get("error"):
                    raise CallguardError(f"Janus refused: {error}")
                return reply
