"""The limits that the call's and the meetings' sockets share, tested on a session that only counts."""

import asyncio

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer
from pydantic import TypeAdapter

from callguard.relay.http.websocket import MAX_QUEUED_MESSAGES, WebSocketSession
from callguard.relay.messages import Ping, ReplyMessage


class CountingSession(WebSocketSession):
    """A ping joins the session, and is answered with `id` numbered messages."""

    _has_joined = False

    def __init__(self):
        super().__init__(TypeAdapter(Ping))
        self.left = asyncio.Event()

    async def _handle_request(self, request):
        self._has_joined = True
        for number in range(request.id):
            self.send(ReplyMessage(None, {"number": number}))
        return {}

    def _check_access(self):
        pass

    async def _on_close(self):
        self.left.set()


@pytest.fixture
async def socket():
    app, session = web.Application(), CountingSession()
    app.router.add_get("/", session.run)
    async with TestClient(TestServer(app)) as client, client.ws_connect("/") as socket:
        yield socket
        await asyncio.wait_for(session.left.wait(), 20)


@pytest.fixture
def short_join_timeout(monkeypatch):
    monkeypatch.setattr("callguard.relay.http.websocket.JOIN_TIMEOUT_S", 0.05)


async def test_a_client_that_never_joins_is_disconnected(short_join_timeout, socket):
    assert (await socket.receive(5)).type is aiohttp.WSMsgType.CLOSE


async def test_queued_messages_precede_the_ended_message(socket):
    await socket.send_json({"type": "ping", "id": MAX_QUEUED_MESSAGES // 2})
    await socket.send_str("nonsense")
    messages = [frame.json() async for frame in socket]
    assert [each["number"] for each in messages if "number" in each] == list(range(MAX_QUEUED_MESSAGES // 2))
    assert messages[-1]["type"] == "ended" and "did not understand" in messages[-1]["reason"]


async def test_a_full_send_queue_closes_the_socket(socket):
    await socket.send_json({"type": "ping", "id": MAX_QUEUED_MESSAGES + 1})
    assert (await socket.receive(5)).type is aiohttp.WSMsgType.CLOSE
