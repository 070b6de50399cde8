"""The HTTP API of a real relay, against its OpenAPI description."""

import asyncio
import time

import aiohttp
import pytest
import pytest_asyncio
import yaml
from openapi_spec_validator import validate
from prometheus_client.parser import text_string_to_metric_families
from yarl import URL

from callguard.errors import CallguardError
from callguard.relay.http import sse
from callguard.relay.http.record_api import RecordApi
from callguard.relay.http.rest_api import RestApi
from callguard.relay.rooms import registry
from tests.relay.contract import SPEC, ApiClient
from tests.relay.peers import MediaPeer, PeerClient, encode_clip
from tests.waiting import wait_until

METRICS_KEY = "a key that reads the metrics and no more"
SETTINGS = {"metrics_key": METRICS_KEY}
pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.slow]
OPERATIONS = [
    (method.upper(), path, item[method])
    for path, item in SPEC["paths"].items()
    for method in item.keys() - {"parameters"}
]


@pytest.fixture
def operator(relay):
    return ApiClient(relay.url)


@pytest_asyncio.fixture(loop_scope="module")
async def room(operator):
    room = await operator(201, "POST", "/rooms")
    return room | {"path": f"/rooms/{room['room']}"}


async def get_metrics(relay):
    families = text_string_to_metric_families(await ApiClient(relay.url, METRICS_KEY)(200, "GET", "/metrics"))
    samples = (sample for family in families for sample in family.samples)
    return {" ".join([each.name.removeprefix("callguard_"), *each.labels.values()]): each.value for each in samples}


async def test_openapi_is_valid_and_covers_every_route(relay):
    async with aiohttp.request("GET", relay.url / "openapi.yaml") as response:
        validate(served := yaml.safe_load(await response.text()))
    assert served == SPEC
    routes = {
        (route.method, route.path)
        for route in RestApi(relay.rooms, None).get_routes() + RecordApi(relay.rooms, None).get_routes()
    } - {
        ("GET", "/openapi.yaml"),
        ("GET", "/link"),
    }
    assert routes | {("GET", "/metrics"), ("GET", "/healthz")} == {(method, path) for method, path, _ in OPERATIONS}


async def test_each_operation_accepts_only_its_security_schemes(relay, operator, room):
    other = await operator(201, "POST", "/rooms")
    other_tokens = [
        URL(room["guest"]).fragment,
        room["whip"]["token"],
        room["whep"]["token"],
        URL(other["host"]).fragment,
    ]
    for method, template, described in OPERATIONS:
        path = template.format(room=room["room"], participant="nobody", incident="none")
        allowed = {name for each in described.get("security", SPEC["security"]) for name in each}
        if not allowed:
            await ApiClient(relay.url, "")(200, method, path)
            continue
        for key in ["", *[METRICS_KEY] * ("metrics" not in allowed)]:
            await ApiClient(relay.url, key)(401, method, path)
        for token in other_tokens + [URL(room["host"]).fragment] * ("host" not in allowed):
            await ApiClient(relay.url, token)(403 if "host" in allowed else 401, method, path)


async def test_a_created_link_expires_with_its_room_and_its_creator(relay, operator, room):
    links = room["path"] + "/links"
    short_link = await operator(201, "POST", links, {"role": "host", "hours": 1})
    assert short_link["expires_s"] == pytest.approx(time.time() + 3600, abs=30)
    assert (await operator(201, "POST", links, {"role": "guest", "hours": 1e308}))["expires_s"] == room["expires_s"]
    host = ApiClient(relay.url, short_link["token"])
    await host(403, "POST", links, {"role": "host"})
    invitation = await host(201, "POST", links, {"role": "guest"})
    assert invitation["expires_s"] == short_link["expires_s"]
    async with PeerClient(invitation["url"], "Gil") as guest:
        [waiting] = (await host(200, "GET", room["path"]))["waiting"]
        await host(204, "DELETE", f"{room['path']}/participants/{waiting['id']}")
        assert "did not let you in" in (await guest.wait_for_message("ended"))["reason"]


async def test_bad_requests_name_their_cause(operator, room, monkeypatch):
    for body, cause in [
        ({}, "role"),
        ({"role": "boss"}, "role"),
        ({"role": "guest", "hours": 0}, "hours"),
        ([], "object"),
    ]:
        assert cause in await operator(400, "POST", room["path"] + "/links", body)
    await operator(404, "GET", "/rooms/unheard-of")
    await operator(404, "GET", "/rooms/unheard-of/summary")
    await operator(404, "POST", room["path"] + "/challenge", {"participant": "nobody"})
    await operator(404, "POST", room["path"] + "/participants/nobody/admit")
    await operator(400, "GET", "/events", headers={"Last-Event-ID": "yesterday"})
    monkeypatch.setattr(registry, "MAX_ROOMS", 1)
    assert "rooms whose links have not expired" in await operator(503, "POST", "/rooms")
    monkeypatch.setattr(sse, "MAX_SUBSCRIBERS", 1)
    async with operator.subscribe(room["path"] + "/events"):
        await operator(429, "GET", room["path"] + "/events")


async def test_an_event_stream_ends_when_its_token_expires(relay, operator, room):
    link = await operator(201, "POST", room["path"] + "/links", {"role": "host", "hours": 0.5 / 3600})
    async with ApiClient(relay.url, link["token"]).subscribe(room["path"] + "/events") as events:
        await asyncio.wait_for(events.reader, 10)


async def test_a_call_continues_when_the_disk_is_full(relay, operator, room):
    path, host = room["path"], ApiClient(relay.url, URL(room["host"]).fragment)
    writer, other_room = relay.publisher.writer, await operator(201, "POST", "/rooms")

    def set_max_page_count(pages):
        return writer.read(lambda store: store.connection.execute(f"PRAGMA max_page_count = {pages}").fetchall())

    await set_max_page_count(1)
    writer.write(lambda store: store.close_room("filler" * 2000, 0))
    async with (
        host.subscribe(path + "/events", checks="true") as events,
        operator.subscribe("/events") as all_events,
        operator.subscribe(f"/rooms/{other_room['room']}/events", checks="true") as unrelated,
        PeerClient(room["guest"], "Gil") as guest,
    ):
        gil = (await events.wait_for_event("participant.waiting"))["data"]["participant"]
        await host(204, "POST", f"{path}/participants/{gil}/admit")
        assert (await host(200, "GET", path))["participants"][0]["guard"]["state"] == "not_checked"
        await host(409, "POST", path + "/challenge", {"participant": gil})
        await guest.publish(encode_clip(fake=True))

        warning = await events.wait_for_event("warning.raised")
        assert (warning["data"]["name"], warning["data"]["model"]) == (
            "Gil",
            (await events.wait_for_event("frame.checked"))["data"]["model"],
        )
        assert "@" in warning["data"]["model"] and warning["data"]["face"]["reasons"]
        assert len(warning["trace"]) > 3 and warning["trace"][0][0] < -1 and warning["trace"][-1][1] > 0.5
        await wait_until(lambda: events[-1]["type"] == "frame.checked")
        [state] = [
            each
            for each in (await operator(200, "GET", "/rooms", query={"status": "live"}))["rooms"]
            if each["room"] == room["room"]
        ]
        assert state["participants"][0]["guard"].items() >= {"state": "suspect", "warned": True}.items()

        now = await get_metrics(relay)
        assert now["streams ok"] + now["streams degraded"] == now["calls"] == now["log_failing"] == 1
        assert now["incidents_total warning.raised"] == 1 and 0 < now["sampling_rate_hertz"] < 10
        assert all(now[f"stage_seconds_sum {stage}"] > 0 for stage in ("decode", "track", "score", "total"))
        assert now["checked_frames_total"] >= len(warning["trace"]) - 1
        summary = await host(200, "GET", path + "/summary")
        assert "full" in summary["log_problem"]
        assert warning["data"]["id"] in [each["id"] for each in summary["incidents"]]
        await operator(503, "DELETE", f"/rooms/{other_room['room']}")
        await set_max_page_count(100_000)
        await operator(204, "DELETE", f"/rooms/{other_room['room']}")

        assert (await host(202, "POST", path + "/challenge", {"participant": gil}))["phase"] == "asked"
        await host(409, "POST", path + "/challenge", {"participant": gil})
        await guest.wait_for_message("challenge")
        await guest.request("verify", deed="decline")
        declined = await events.wait_for_event("challenge.finished")
        assert (declined["data"]["result"]["outcome"], declined["trace"]) == ("declined", [])
        assert (await host(200, "GET", path))["challenge"]["result"] == declined["data"]["result"]

        await operator(204, "DELETE", path)
        assert (await guest.wait_for_message("ended")).items() >= {
            "reason": "This call has been closed.",
            "retry": False,
        }.items()
        await asyncio.wait_for(events.reader, 10)
        await wait_until(lambda: all_events[-1] == events[-1])
        assert [event for event in events if event["type"] != "frame.checked"] == [
            event for event in all_events if event not in unrelated
        ]
        assert [event["type"] for event in unrelated] == ["room.closed"]

    assert writer.error is None and not writer.pending_changes
    assert await writer.read(lambda store: store.read_images(warning["data"]["id"])) == []
    async with operator.subscribe("/events", after=warning["data"]["id"]) as missed:
        assert await missed.wait_for_event("challenge.finished") == declined and warning not in missed
    [person] = (await host(200, "GET", path + "/summary"))["participants"]
    assert (person["name"], person["warnings"]) == ("Gil", 1) and person["seconds"]["checking"] > 0
    await host(410, "GET", path)
    await operator(410, "POST", path + "/links", {"role": "guest"})
    await operator(204, "DELETE", path)
    with pytest.raises(CallguardError, match="closed"):
        await PeerClient(room["guest"], "Gil").__aenter__()


async def test_a_whip_senders_prompts_come_as_events(operator, room):
    link, sender = await operator(201, "POST", room["path"] + "/links", {"role": "sender"}), MediaPeer("sendonly")
    headers = {"Authorization": f"Bearer {link['token']}", "Content-Type": "application/sdp"}
    async with operator.subscribe(room["path"] + "/events", checks="true") as events:
        async with aiohttp.request("POST", link["url"], data=await sender.offer(), headers=headers) as response:
            (await sender.accept(await response.text())).play(encode_clip())
        who = (await events.wait_for_event("frame.checked"))["data"]["participant"]
        assert (await operator(202, "POST", room["path"] + "/challenge", {"participant": who}))["spoken"]
        assert (await events.wait_for_event("challenge.progress"))["data"]["prompt"]["words"]
        await operator(204, "DELETE", room["path"] + "/challenge")
        assert (await events.wait_for_event("challenge.finished"))["data"]["result"]["outcome"] == "not_completed"
    await operator(204, "DELETE", room["path"])
    await sender.close()
