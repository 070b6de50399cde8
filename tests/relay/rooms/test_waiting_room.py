"""Admission to a room."""

import asyncio
import contextlib

import aiohttp
import pytest

from callguard.errors import CallguardError
from callguard.relay.auth.tokens import Role
from callguard.relay.rooms.waiting_room import MAX_WAITING
from tests.relay.conftest import OPERATOR_KEY
from tests.relay.peers import PeerClient, encode_clip
from tests.waiting import wait_until

SETTINGS = {
    "max_calls": 2,
    "turn_urls": ["turn:127.0.0.1:9"],
    "turn_secret": "for the tests alone",
}
pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.slow]


async def send_decision(host, request_type, name):
    waiting = await wait_until(
        lambda: [each for door in host.get_messages("door")[-1:] for each in door["waiting"] if each["name"] == name]
    )
    await host.request(request_type, participant=waiting[0]["id"])
    return waiting[0]["id"]


async def test_only_the_operator_creates_a_room(relay, links):
    async def create(key):
        async with aiohttp.request("POST", relay.url / "rooms", headers={"Authorization": f"Bearer {key}"}) as response:
            return await response.json() if response.ok else response.status

    assert [await create(key) for key in ("", "é", OPERATOR_KEY[:-1], links[0].fragment)] == [401] * 4
    room = await create(OPERATOR_KEY)
    async with PeerClient(room["host"], "Hana") as host, PeerClient(room["guest"], "Gil"):
        await send_decision(host, "admit", "Gil")
        assert (await host.wait_for_participant("Gil", streaming=False))["role"] == "guest"


async def test_a_waiting_guest_receives_no_room_data_and_requests_are_refused(links):
    async with PeerClient(links[0], "Hana") as host, PeerClient(links[1], "Gil") as guest:
        await host.publish(encode_clip())
        stream = (await host.wait_for_participant("Hana"))["stream"]
        participant_id = (await host.wait_for_message("door", lambda door: door["waiting"]))["waiting"][0]["id"]
        for kind, fields in [
            ("publish", {"sdp": ""}),
            ("subscribe", {"sdp": "", "stream": stream}),
            ("admit", {"participant": participant_id}),
        ]:
            with pytest.raises(CallguardError, match="not admitted"):
                await guest.request(kind, **fields)
        await guest.request("ping")
        assert {message["type"] for message in guest.messages} == {"waiting", "reply"}
        assert "ice_servers" not in str(guest.messages)

        await send_decision(host, "admit", "Gil")
        await (await guest.subscribe("Hana")).wait_for_frames()
        assert (await guest.request("ping"))["ice_servers"][0]["username"].endswith(participant_id)
        with pytest.raises(CallguardError, match="Only a host"):
            await guest.request("remove", participant=host.get_messages("room")[0]["you"])


async def test_an_admitted_guest_can_rejoin_under_the_same_name_until_removed(links):
    session_id = "s" * 16
    async with PeerClient(links[0], "Hana") as host:
        async with PeerClient(links[1], "Gil", session_id):
            participant_id = await send_decision(host, "admit", "Gil")
        async with PeerClient(links[1], "The boss", session_id) as renamed:
            assert renamed.get_messages("waiting")
        async with PeerClient(links[1], "Gil", session_id) as guest:
            await host.publish(encode_clip())
            viewer = await guest.subscribe("Hana")
            await host.request("remove", participant=participant_id)
            assert "removed you" in (await guest.wait_for_message("ended"))["reason"]
            await wait_until(lambda: viewer.dtls.state == "closed")
        with pytest.raises(CallguardError, match="removed you"):
            await PeerClient(links[1], "Gil", session_id).__aenter__()
        async with PeerClient(links[1], "Gil") as new_guest:
            await send_decision(host, "remove", "Gil")
            assert "did not let you in" in (await new_guest.wait_for_message("ended"))["reason"]


async def test_the_queue_and_the_number_of_calls_are_limited(relay, links):
    async with contextlib.AsyncExitStack() as stack:
        for _ in range(MAX_WAITING):
            await stack.enter_async_context(PeerClient(links[1], "Gil"))
        with pytest.raises(CallguardError, match="already waiting"):
            await stack.enter_async_context(PeerClient(links[1], "Gil"))
        for link in (links[0], relay.create_link(relay.rooms.create_room(), Role.HOST)):
            await stack.enter_async_context(PeerClient(link, "Hana"))
        with pytest.raises(CallguardError, match="at most 2 calls"):
            await stack.enter_async_context(PeerClient(relay.create_link(relay.rooms.create_room(), Role.HOST), "Hana"))


async def test_a_warning_survives_rejoining_and_a_second_ssrc_is_not_forwarded(links):
    async with PeerClient(links[0], "Hana") as host, PeerClient(links[1], "Gil") as guest:
        await send_decision(host, "admit", "Gil")
        await guest.publish(encode_clip(fake=True), sequence=65530, timestamp=2**32 - 20_000)
        await host.wait_for_message("warnings", lambda message: message["warnings"])
    async with PeerClient(links[0], "Hana") as host, PeerClient(links[1], "Someone else") as guest:
        assert (await host.wait_for_message("warnings"))["warnings"][0]["name"] == "Gil"
        [waiting] = (await host.wait_for_message("door", lambda message: message["waiting"]))["waiting"]
        assert [(each["name"], each["match"]) for each in waiting["earlier"]] == [("Gil", "invitation")]
        await send_decision(host, "admit", "Someone else")
        sender = await guest.publish(encode_clip())
        viewer = await host.subscribe("Someone else")
        await asyncio.gather(host.wait_for_message("checked"), viewer.wait_for_frames())
        sender.stop()
        sender.play(encode_clip(fake=True), ssrc=8, sequence=1000)
        await host.wait_for_message("status", lambda message: "not being checked" in str(message["problem"]))
        assert max(packet.sequence for packet in viewer.packets) < 900


async def test_no_page_takes_a_token_meant_for_whip(relay):
    with pytest.raises(CallguardError, match="WHIP or WHEP"):
        await PeerClient(relay.create_link(relay.rooms.create_room(), Role.SENDER), "Gil").__aenter__()


async def test_admission_ends_when_the_last_host_leaves(links):
    async with PeerClient(links[1], "Gil") as guest:
        async with PeerClient(links[0], "Hana") as host:
            await send_decision(host, "admit", "Gil")
            await guest.wait_for_message("room")
        await guest.wait_for_message("room", lambda message: len(message["participants"]) == 1)
    async with PeerClient(links[1], "Gil", guest.seat) as returned:
        assert returned.get_messages("waiting")
