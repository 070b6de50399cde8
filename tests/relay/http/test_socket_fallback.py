"""Signalling over server-sent events and POST."""

import json

import aiohttp
import pytest

from tests.relay.peers import PeerClient
from tests.waiting import wait_until

SETTINGS = {"admit_all": True}
pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.slow]


async def read_message(stream, message_type):
    async for line in stream.content:
        if line.startswith(b"data: ") and (message := json.loads(line[6:]))["type"] == message_type:
            return message
    raise AssertionError(f"the stream ended without a message of type {message_type}")


async def test_a_guest_joins_chats_and_leaves_without_a_websocket(relay, links):
    room, _ = await relay.rooms.authorize_token(links[1].fragment)
    url = relay.url / "rooms" / room.id / "ws"
    async with PeerClient(links[0], "Hana") as host, aiohttp.ClientSession() as session:

        async def post_request(connection_id, **request):
            async with session.post(
                url, json=request, headers={"Authorization": f"Bearer {connection_id}"}
            ) as response:
                return response.status

        async with session.get(url, headers={"Accept": "text/event-stream"}) as stream:
            connection_id = (await read_message(stream, "connection"))["id"]
            assert await post_request("unknown", type="ping") == 404
            assert (
                await post_request(connection_id, type="join", token=links[1].fragment, name="Gil", seat="s" * 16)
                == 204
            )
            await host.wait_for_participant("Gil", streaming=False)
            await host.request("chat", text="two\nlines")
            assert (await read_message(stream, "chat"))["text"] == "two\nlines"
        await wait_until(lambda: len(room.participants) == 1)
        assert await post_request(connection_id, type="ping") == 404
