"""Searching, reviewing, exporting and deleting the records of calls."""

import time

import pytest
from yarl import URL

from callguard.errors import CallguardError
from tests.relay.contract import ApiClient
from tests.relay.peers import PeerClient, encode_clip

SETTINGS = {"admit_all": True}
pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.slow]
DAY_S = 24 * 3600


async def test_calls_are_listed_by_status_and_searched(relay):
    operator = ApiClient(relay.url)

    async def list_titles(**query):
        page = await operator(200, "GET", "/rooms", query=query)
        return [room["title"] for room in page["rooms"]] + ["..."] * page["has_more"]

    starts_at_s = time.time() + 30 * DAY_S
    later = await operator(201, "POST", "/rooms", {"title": "Later", "starts_at_s": starts_at_s})
    assert later["expires_s"] == int(starts_at_s) + 7 * DAY_S
    past, live = [await operator(201, "POST", "/rooms", {"title": title}) for title in ("Past", "Now")]
    async with PeerClient(past["guest"], "Zoë Ångström"), PeerClient(past["host"], "Hana") as host:
        with pytest.raises(CallguardError, match="closed"):
            await host.request("end")
    async with PeerClient(live["guest"], "Gil"):
        assert await list_titles() == ["Now", "Later", "Past"]
        assert [await list_titles(status=each) for each in ("live", "planned", "ended")] == [
            ["Now"],
            ["Later"],
            ["Past"],
        ]
        assert [await list_titles(q=each) for each in ("zoe", "GIL now", "nobody")] == [["Past"], ["Now"], []]
        pages = [await list_titles(limit=1, offset=offset) for offset in range(4)]
        assert pages == [["Now", "..."], ["Later", "..."], ["Past"], []]
        await operator(200, "PATCH", f"/rooms/{live['room']}", {"title": "Renamed"})
        assert await list_titles(q="renamed") == ["Renamed"]
    [ended] = (await operator(200, "GET", "/rooms", query={"q": "past"}))["rooms"]
    assert (ended["closed"], ended["people"][0]["outcome"]) == (True, "not_checked")
    with pytest.raises(CallguardError, match="closed"):
        await PeerClient(past["guest"], "Zoë").__aenter__()


async def test_invalid_fields_are_refused(relay):
    operator = ApiClient(relay.url)
    for body, cause in [
        ({"titel": "x"}, "titel"),
        ({"title": "\x1b[2J"}, "control character"),
        ({"starts_at_s": time.time() * 1000}, "in seconds"),
        ({"verify_policy": "often"}, "verify_policy"),
    ]:
        assert cause in await operator(400, "POST", "/rooms", body)
    for query in ({"status": "old"}, {"limit": 0}, {"search": "x"}):
        assert next(iter(query)) in await operator(400, "GET", "/rooms", query=query)


async def test_a_warning_is_reviewed_reported_and_deleted(relay):
    operator = ApiClient(relay.url)
    room = await operator(201, "POST", "/rooms", {"title": "<b>Interview</b>"})
    path, host_api = f"/rooms/{room['room']}", ApiClient(relay.url, URL(room["host"]).fragment)
    async with PeerClient(room["host"], "Hana") as host, PeerClient(room["guest"], "Gil") as guest:
        await guest.publish(encode_clip(fake=True))
        [warning] = (await host.wait_for_message("warnings", lambda message: message["warnings"]))["warnings"]
        assert (await operator(200, "GET", "/rooms", query={"status": "live"}))["rooms"][0]["open_warnings"] == [
            warning
        ]
        await host.request("acknowledge", warnings=[warning["id"], "unknown"])
        body = {"verdict": "false_positive", "note": "A beauty filter"}
        await host_api(404, "PUT", f"{path}/incidents/unknown/review", body)
        async with host_api.subscribe(path + "/events") as events:
            review = await host_api(200, "PUT", f"{path}/incidents/{warning['id']}/review", body)
            assert (await events.wait_for_event("warning.reviewed"))["data"]["review"] == review
        expected = warning | {"acknowledged": True, "review": review}
        await host.wait_for_message("warnings", lambda message: message["warnings"] == [expected])
        await operator(204, "DELETE", path)
        assert (await guest.wait_for_message("ended"))["code"] == "call_ended"

    report = await host_api(200, "GET", path + "/report")
    assert "A beauty filter" in report and "Gil" in report and "<b>Interview" not in report
    summary = await host_api(200, "GET", path + "/summary")
    assert (summary["incidents"][0]["review"], summary["participants"][0]["false_positives"]) == (review, 1)
    await operator(204, "DELETE", path + "/record")
    await operator(404, "GET", path + "/report")
    summary = await operator(200, "GET", path + "/summary")
    assert (summary["title"], summary["participants"], summary["incidents"]) == ("", [], [])
    assert [entry["action"] for entry in summary["audit"]] == ["created", "reviewed", "ended", "exported", "deleted"]


async def test_deleting_a_live_call_leaves_no_record(relay):
    operator = ApiClient(relay.url)
    room = await operator(201, "POST", "/rooms")
    async with PeerClient(room["host"], "Hana") as host, PeerClient(room["guest"], "Unique") as guest:
        await guest.publish(encode_clip())
        await host.request("verify", deed="start", participant=(await host.wait_for_message("checked"))["participant"])
        await operator(204, "DELETE", f"/rooms/{room['room']}/record")
    assert (await operator(200, "GET", "/rooms", query={"q": room["room"]}))["rooms"] == []
    assert await relay.publisher.read(room["room"], None, 10) == []
    await operator(404, "DELETE", "/rooms/unknown/record")
