"""Stored calls: their records, search, reviews and deletion, and the migration of a version 1 log."""

import shutil
import sqlite3
import time
from contextlib import closing
from dataclasses import replace

import pytest

from callguard.incidents.calls import CallRecord, ParticipantRecord, TraceSample
from callguard.incidents.review import Review
from callguard.incidents.store import IncidentFilter, open_store
from tests.incidents.conftest import is_on_disk, read_names, record_warning
from tests.public.surface import RELEASED_DIRECTORY


async def test_a_call_survives_a_restart_and_counts_a_warning_raised_after_the_last_save(create_publisher, log_path):
    call = CallRecord("one", "Interview", started_at_s=5.0, model_results={"test": {"auc": 0.8}})
    guest = ParticipantRecord("one", "p", "Gil", ("G", "Gil"), seconds={"no_signs": 2.0}, earlier=({"name": "Oz"},))
    samples = [TraceSample(5.0, None, "checking"), TraceSample(6.0, 0.25, "no_signs")]
    async with create_publisher() as publisher:
        publisher.save_call(call)
        for sample in samples:
            publisher.save_participant(guest, [sample])
        assert await publisher.writer.read(lambda store: store.calls.get_call("one")) == (call, [guest])
        await record_warning(publisher)
    with open_store(log_path) as store:
        assert store.calls.get_call("one") == (call, [replace(guest, warning_count=1)])
        assert store.calls.read_trace("one", "p") == samples


async def test_zero_retention_keeps_only_a_call_with_valid_links(create_publisher, log_path):
    async with create_publisher(days=0) as publisher:
        publisher.save_call(CallRecord("planned", links_expire_s=2**32))
        publisher.save_call(CallRecord("past"))
        publisher.save_participant(ParticipantRecord("planned", "p", "Gil"))
        [stored] = await publisher.writer.read(lambda store: store.calls.search_calls())
    assert (stored.call.room, stored.participants, is_on_disk(log_path, b"Gil")) == ("planned", [], False)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, "not_checked"),
        ({"seconds": {"not_checked": 60}}, "not_checked"),
        ({"seconds": {"checking": 2}}, "cannot_tell"),
        ({"seconds": {"checking": 3, "no_signs": 2}}, "no_signs"),
        ({"seconds": {"no_signs": 20, "cannot_tell": 15, "not_checked": 15}}, "cannot_tell"),
        ({"seconds": {"no_signs": 600}, "warning_count": 1}, "suspect"),
        ({"seconds": {"no_signs": 600}, "has_verification_signs": True}, "suspect"),
    ],
)
def test_outcome(fields, expected):
    assert ParticipantRecord("one", "p", "Gil", **fields).outcome == expected


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({}, ["later", "soon", "second", "first"]),
        ({"planned": True}, ["soon", "later"]),
        ({"planned": False, "excluded_rooms": ["second"]}, ["first"]),
        ({"rooms": []}, []),
        ({"limit": 2, "offset": 1}, ["soon", "second"]),
        ({"query": "ANGSTROM"}, ["first"]),
        ({"query": "backend lovel"}, ["second"]),
        ({"query": "100%"}, ["soon"]),
        ({"query": "%"}, ["soon"]),
        ({"query": "seco"}, ["second"]),
        ({"query": "\udce9"}, []),
    ],
)
def test_search(log_path, arguments, expected):
    expires_s = round(time.time() + 1000)
    with open_store(log_path, create=True) as store:
        for call in (
            CallRecord("first", "Backend", started_at_s=1),
            CallRecord("second", "Backend", started_at_s=2, links_expire_s=expires_s),
            CallRecord("later", starts_at_s=4, links_expire_s=expires_s),
            CallRecord("soon", "100% remote", starts_at_s=3, links_expire_s=expires_s),
        ):
            store.calls.save_call(call, expires_s)
        store.calls.save_participant(ParticipantRecord("first", "p", "Zoë", ("Zoë Ångström",)), expires_s)
        store.calls.save_participant(ParticipantRecord("second", "p", "Ada Lovelace"), expires_s)
        assert [stored.call.room for stored in store.calls.search_calls(**arguments)] == expected


async def test_the_latest_review_applies_and_is_deleted_with_its_warning(create_publisher, log_path):
    async with create_publisher() as publisher:
        publisher.save_participant(ParticipantRecord("one", "p", "Gil"))
        warning = await record_warning(publisher)
        assert await publisher.review("two", warning.id, Review(verdict="confirmed"), "Ann") is None
        await publisher.review("one", warning.id, Review(verdict="confirmed"), "Ann")
        latest = await publisher.review("one", warning.id, Review(verdict="false_positive", note="A filter"), "Bo")
        assert (await publisher.read("one", None, 1))[0]["data"]["review"] == latest
    with open_store(log_path) as store:
        assert store.calls.list_participants("one")[0].false_positive_count == 1
        assert [(entry["action"], entry["actor"]) for entry in store.audit.list_entries("one")] == [
            ("reviewed", "Ann"),
            ("reviewed", "Bo"),
        ]
        store.delete_incidents([warning.id])
        assert store.count_incidents(IncidentFilter()) == 0


async def test_deleting_a_call_keeps_only_its_closure_and_audit_entries(create_publisher, log_path):
    async with create_publisher() as publisher:
        await record_warning(publisher, "Oz", "two")
        publisher.save_call(CallRecord("one", "Secret title"))
        publisher.save_participant(ParticipantRecord("one", "p", "Secret"), [TraceSample(0, 0.5, "Secret state")])
        publisher.close_room("one", 2**32)
        await record_warning(publisher, "Secret", images=[("Warning", b"Secret image")])
        await publisher.delete_call("one", "Ann")
        assert not is_on_disk(log_path, b"ecret")
    with open_store(log_path) as store:
        assert [entry["action"] for entry in store.audit.list_entries("one")] == ["deleted"]
        assert (list(store.list_closed_rooms()), read_names(log_path)) == (["one"], ["Oz"])


def test_a_version_1_log_gains_a_call_for_each_room(tmp_path):
    log_path = tmp_path / "incidents.sqlite3"
    shutil.copy(RELEASED_DIRECTORY / log_path.name, log_path)
    for _ in range(2):  # The second pass repeats the migration, as a concurrent process does.
        with closing(sqlite3.connect(log_path)) as connection:
            connection.execute("PRAGMA user_version = 1")
        with open_store(log_path) as store:
            [(call, [guest])] = store.calls.search_calls("zoe")
            assert {each.call.kind for each in store.calls.search_calls()} == {"call", "meeting"}
            assert store.connection.execute("PRAGMA user_version").fetchone() == (2,)
        assert (call.room, call.model) == ("interview", "recce-live@0123456789ab")
        assert call.started_at_s <= call.ended_at_s < call.started_at_s + 60
        assert (guest.names, guest.warning_count, guest.has_verification_signs) == (("Zoë Ångström",), 1, True)
