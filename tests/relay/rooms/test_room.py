"""Chat, screen sharing, reconnection and token expiry in a room."""

import time

import pytest

from callguard.errors import CallguardError
from callguard.relay.auth.tokens import Role
from tests.relay.peers import PeerClient, encode_clip
from tests.waiting import wait_until

SETTINGS = {"admit_all": True}
pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.slow]


async def test_chat_reaches_everyone_present_and_invalid_text_is_only_refused(links):
    async with PeerClient(links[0], "Hana") as host, PeerClient(links[1], "Gil") as guest:
        for text in (" \n", "x" * 2001):
            with pytest.raises(CallguardError, match="1 to 2,000"):
                await guest.request("chat", text=text)
        await guest.request("chat", text="  def f():\n\t<b>")
        for client in (host, guest):
            message = await client.wait_for_message("chat")
            assert (message["name"], message["text"]) == ("Gil", "  def f():\n\t<b>")
        async with PeerClient(links[1], "Late") as late:
            await late.request("ping")
            assert not late.get_messages("chat")


async def test_a_guest_cannot_send_host_requests_or_receive_results(links):
    async with PeerClient(links[0], "Hana") as host, PeerClient(links[1], "Gil") as guest:
        for kind, fields in [
            ("end", {}),
            ("acknowledge", {"warnings": []}),
            ("set_verify_policy", {"policy": "manual"}),
        ]:
            with pytest.raises(CallguardError, match="Only a host"):
                await guest.request(kind, **fields)
        assert (await host.wait_for_message("room"))["models"]
        assert {message["type"] for message in guest.messages} == {"room", "reply"}
        assert not any(key in str(guest.messages) for key in ("earlier", "verification", "verify_policy", "models"))


async def test_a_face_in_a_shared_screen_is_checked(links):
    async with PeerClient(links[0], "Hana") as host, PeerClient(links[1], "Gil") as guest:
        await guest.request("devices", microphone=True, camera=False)
        await guest.publish(encode_clip(fake=True), source="screen")
        [warning] = (await host.wait_for_message("warnings", lambda message: message["warnings"]))["warnings"]
        assert (warning["name"], warning["source"]) == ("Gil", "screen")
        viewer = await host.subscribe("Gil", source="screen")
        await viewer.wait_for_frames()
        await guest.request("unpublish", source="screen")
        await wait_until(lambda: viewer.dtls.state == "closed")
        assert (await host.wait_for_participant("Gil", streaming=False))["screen"] is None


async def test_a_warning_carries_over_a_reconnection_and_then_clears(links):
    async with PeerClient(links[0], "Hana") as host:
        async with PeerClient(links[1], "Gil") as guest:
            await guest.publish(encode_clip(fake=True))
            await host.wait_for_message("checked", lambda message: message["warned"])
        async with PeerClient(links[1], "Gil", guest.seat) as guest:
            await guest.publish(encode_clip())
            stream = (await host.wait_for_participant("Gil"))["stream"]
            await host.wait_for_message(
                "warnings", lambda message: any(each["cleared"] for each in message["warnings"])
            )
            await host.wait_for_message(
                "checked", lambda message: message["stream"] == stream and not message["warned"]
            )
    statuses = [(each["state"], each["warned"]) for each in host.get_messages("checked") if each["stream"] == stream]
    assert statuses[0] == ("suspect", True) and ("no_signs", True) not in statuses


async def test_a_hosts_session_ends_when_its_token_expires(relay, monkeypatch):
    token = relay.rooms.tokens.create_token(relay.rooms.create_room(), Role.HOST, int(time.time()) + 3600)
    async with PeerClient(relay.url.with_fragment(token), "Hana") as host:
        verify = relay.rooms.tokens.verify
        expired = relay.rooms.tokens.create_token("any", Role.HOST, 1)
        monkeypatch.setattr(relay.rooms.tokens, "verify", lambda _: verify(expired))
        assert (await host.wait_for_message("ended"))["code"] == "expired"


async def test_past_capacity_only_a_new_call_is_refused(relay, links, monkeypatch):
    new_link = relay.create_link(relay.rooms.create_room(), Role.HOST)
    async with PeerClient(links[1], "Gil"):
        monkeypatch.setattr("callguard.api.GuardPool.has_capacity", False)
        with pytest.raises(CallguardError, match="cannot check more video"):
            await PeerClient(new_link, "Hana").__aenter__()
    await wait_until(lambda: not relay.rooms.list_live_rooms())
    async with PeerClient(links[1], "Gil"), PeerClient(links[0], "Hana"):
        pass
