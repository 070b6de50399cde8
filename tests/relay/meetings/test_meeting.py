"""A meeting's record, names and warnings."""

import pytest
import pytest_asyncio

from callguard.errors import CallguardError
from tests.relay.contract import ApiClient
from tests.relay.peers import MeetingClient, encode_clip

SETTINGS = {}
pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.slow]


@pytest_asyncio.fixture(loop_scope="module")
async def pairing_link(relay):
    return (await ApiClient(relay.url)(200, "GET", "/operator"))["pairing_link"]


async def test_each_meeting_has_its_own_record_with_named_faces(relay, pairing_link):
    operator = ApiClient(relay.url)
    async with MeetingClient(pairing_link, title="Standup") as first:
        assert (await operator(200, "GET", "/rooms"))["rooms"] == []
        await first.publish(encode_clip(fake=True), video=1)
        [warning] = (await first.wait_for_message("warnings"))["warnings"]
        assert warning["name"] is None
        with pytest.raises(CallguardError, match="A name must"):
            await first.request("name", video=1, face=warning["face"], name="\u200b")
        await first.request("name", video=1, face=warning["face"], name="Gil")
        await first.wait_for_message("checked", lambda message: [face["name"] for face in message["faces"]] == ["Gil"])
        [live] = (await operator(200, "GET", "/rooms", query={"q": "gil"}))["rooms"]
        assert (live["title"], live["kind"], live["status"]) == ("Standup", "meeting", "live")

        async with MeetingClient(pairing_link, first.seat) as resumed, MeetingClient(pairing_link) as other:
            assert (await first.wait_for_message("ended"))["code"] == "replaced"
            assert (await resumed.wait_for_message("warnings"))["warnings"][0]["name"] == "Gil"
            await other.request("ping")
            assert not other.get_messages("warnings")

    host, room = ApiClient(relay.url, first.join_reply["token"]), first.join_reply["room"]
    people = (await host(200, "GET", f"/rooms/{room}/summary"))["participants"]
    assert [(each["name"], each["outcome"]) for each in people] == [("Meeting video 1", "suspect"), ("Gil", "suspect")]
    assert "Standup" in await host(200, "GET", f"/rooms/{room}/report")
    await host(404, "POST", f"/rooms/{room}/links", {"role": "guest"})
    await host(403, "GET", f"/rooms/{other.join_reply['room']}/summary")
