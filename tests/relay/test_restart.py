"""A call's record, warnings and closure, across restarts of the relay."""

import contextlib

import pytest
from yarl import URL

from callguard.errors import CallguardError
from callguard.incidents.store import IncidentStore
from callguard.relay.server import Settings, serve
from tests.relay.conftest import OPERATOR_KEY
from tests.relay.contract import ApiClient
from tests.relay.peers import PeerClient, encode_clip

pytestmark = pytest.mark.slow
SEAT, BROWSER = "s" * 16, "b" * 16


@pytest.fixture
def start_relay(green_model, tmp_path, monkeypatch):
    monkeypatch.setattr("callguard.api.GuardPool.has_capacity", True)  # It depends on the machine's load.

    @contextlib.asynccontextmanager
    async def start():
        fields = {"operator_key": OPERATOR_KEY, "incident_log": tmp_path / "log.sqlite3", "admit_all": True}
        async with serve(Settings(model=green_model, workers=1, **fields), lambda *_: None) as relay:
            yield relay, ApiClient(relay.url)

    return start


def move_link(link, relay):
    """Return `link` with the address of `relay`, whose port differs after a restart."""
    return relay.url.with_fragment(URL(link).fragment)


async def test_a_call_continues_after_a_restart_and_a_closed_one_stays_closed(start_relay, monkeypatch):
    async with start_relay() as (relay, operator):
        room = await operator(201, "POST", "/rooms", {"title": "Interview"})
        closed, path = await operator(201, "POST", "/rooms"), f"/rooms/{room['room']}"
        await operator(204, "DELETE", f"/rooms/{closed['room']}")
        async with (
            PeerClient(room["host"], "Hana") as host,
            PeerClient(room["guest"], "Gil", SEAT, browser=BROWSER) as guest,
        ):
            await guest.publish(encode_clip(fake=True))
            [warning] = (await host.wait_for_message("warnings", lambda message: message["warnings"]))["warnings"]
        [before] = (await operator(200, "GET", path + "/summary"))["participants"]

    async with start_relay() as (relay, operator):
        host_link, guest_link = (move_link(room[role], relay) for role in ("host", "guest"))

        def fail_to_read(store):
            raise OSError(5, "Input/output error")

        with monkeypatch.context() as patch:
            patch.setattr(IncidentStore, "list_closed_rooms", fail_to_read)
            with pytest.raises(CallguardError, match="cannot read its incident log"):
                await PeerClient(move_link(closed["guest"], relay), "Gil").__aenter__()
            await operator(503, "GET", f"/rooms/{closed['room']}")
            async with PeerClient((await operator(201, "POST", "/rooms"))["host"], "A new call works"):
                pass
        await operator(410, "GET", f"/rooms/{closed['room']}")

        async with PeerClient(host_link, "Hana") as host, PeerClient(guest_link, "Gil", SEAT, browser=BROWSER) as guest:
            assert (await host.wait_for_message("room"))["title"] == "Interview"
            assert (await host.wait_for_message("warnings"))["warnings"] == [warning]
            await guest.publish(encode_clip())
            assert (await host.wait_for_message("checked"))["state"] == "suspect"
            await host.wait_for_message("warnings", lambda message: message["warnings"][0]["cleared"])
            await host.wait_for_message("checked", lambda message: not message["warned"])
            async with PeerClient(guest_link, "Oz", browser=BROWSER):
                [earlier] = (await host.wait_for_participant("Oz", streaming=False))["earlier"]
        assert (earlier["name"], earlier["match"]) == ("Gil", "browser")
        gil, oz = (await operator(200, "GET", path + "/summary"))["participants"]
        assert (gil["warnings"], gil["outcome"], oz["earlier"]) == (1, "suspect", [earlier])
        assert gil["seconds"]["checking"] >= before["seconds"]["checking"] > 0
        assert len(await relay.publisher.writer.read(lambda store: store.calls.read_trace(room["room"], gil["id"]))) > 3
