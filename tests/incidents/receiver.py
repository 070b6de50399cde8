"""A real webhook receiver on loopback. It verifies with the specification's library, which callguard does not use."""

import asyncio
import base64
import time

from aiohttp import web
from aiohttp.test_utils import TestServer, unused_port
from standardwebhooks import Webhook

SECRET = "whsec_" + base64.b64encode(b"a webhook secret for the tests").decode()


class Receiver:
    """Listens inside `async with`. `get_status(body)` returns the HTTP status, or None to never respond."""

    def __init__(self, get_status=lambda body: 204):
        self.get_status, self._port = get_status, unused_port()
        self.url = f"http://127.0.0.1:{self._port}/hook?token=url-secret"
        self.request_times_s, self.accepted = [], []

    async def __aenter__(self):
        app = web.Application()
        app.router.add_post("/hook", self._handle_request)
        self._server = await TestServer(app, port=self._port).__aenter__()
        return self

    async def __aexit__(self, *_):
        await self._server.close()

    async def _handle_request(self, request):
        body = Webhook(SECRET).verify(await request.read(), dict(request.headers))
        assert (request.headers["webhook-id"], request.content_type) == (body["data"]["id"], "application/json")
        self.request_times_s.append(time.monotonic())
        if (status := self.get_status(body)) is None:
            await asyncio.Future()
        if status < 300:
            self.accepted.append(body)
        return web.Response(status=status, headers={"Location": "/hook"})
