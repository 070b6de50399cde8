"""A substitute for a room's WebSocket: server-sent events for messages, and one POST for each request.

iOS refuses `wss://` under a self-signed certificate, even one that the user has accepted for the page.
"""

import asyncio
import json
import secrets
from collections.abc import AsyncIterator
from contextlib import suppress

from aiohttp import WSMessage, WSMsgType, hdrs, web

from callguard.incidents.incident import Json
from callguard.relay.http.middleware import get_bearer_token
from callguard.relay.http.sse import EVENT_STREAM_HEADERS

IDLE_TIMEOUT_S = 20.0
"""A page pings every 3 s."""
POLL_INTERVAL_S = 1.0
MAX_QUEUED_REQUESTS = 16


class FallbackSocket(web.StreamResponse):
    """The part of `web.WebSocketResponse` that a session uses. Its first event gives the client `id`, a secret."""

    def __init__(self) -> None:
        super().__init__(headers=EVENT_STREAM_HEADERS)
        self.id = secrets.token_urlsafe(24)
        self.requests: asyncio.Queue[str] = asyncio.Queue(MAX_QUEUED_REQUESTS)

    async def __aiter__(self) -> AsyncIterator[WSMessage]:
        with suppress(ConnectionError):
            await self.send_json({"type": "connection", "id": self.id})
            idle_s = 0.0
            while idle_s < IDLE_TIMEOUT_S:
                try:
                    async with asyncio.timeout(POLL_INTERVAL_S):
                        text = await self.requests.get()
                except TimeoutError:
                    idle_s += POLL_INTERVAL_S
                    await self.write(b":\n\n")  # Only a write detects that the client has closed the connection.
                else:
                    idle_s = 0.0
                    yield WSMessage(WSMsgType.TEXT, text, None)

    async def send_json(self, message: Json) -> None:
        await self.write(f"data: {json.dumps(message)}\n\n".encode())

    async def close(self, *, drain: bool) -> None:
        """Do nothing: the stream ends when its handler returns."""


class FallbackSockets(dict[str, FallbackSocket]):
    """The open sockets, by id."""

    @staticmethod
    def is_requested(request: web.Request) -> bool:
        return request.headers.get(hdrs.ACCEPT) == EVENT_STREAM_HEADERS[hdrs.CONTENT_TYPE]

    async def post_request(self, request: web.Request) -> web.Response:
        """Queue the body of `request` on the socket whose id is its bearer token."""
        text = (await request.read()).decode(errors="replace")
        if (socket := self.get(get_bearer_token(request))) is None:
            raise web.HTTPNotFound(text="That connection has ended.")
        if socket.requests.full():
            raise web.HTTPTooManyRequests(text=f"{MAX_QUEUED_REQUESTS} requests are already queued.")
        socket.requests.put_nowait(text)
        return web.Response(status=204)
