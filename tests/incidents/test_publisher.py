import asyncio
import sqlite3
import stat
import threading
from contextlib import closing

import pytest

from callguard.errors import CallguardError
from callguard.incidents import publisher as publisher_module
from callguard.incidents import writer
from callguard.incidents.calls import CallRecord, ParticipantRecord, TraceSample
from callguard.incidents.publisher import IncidentPublisher
from callguard.incidents.store import IncidentStore, open_store
from tests.incidents.conftest import is_on_disk, read_names, record_warning
from tests.waiting import wait_until


@pytest.fixture(autouse=True)
def _set_intervals(monkeypatch):
    monkeypatch.setattr(writer, "WRITE_TIMEOUT_S", 60)
    monkeypatch.setattr(writer, "POLL_INTERVAL_S", 0.02)


def set_max_page_count(publisher, page_count):
    return publisher.writer.read(lambda store: store.connection.execute(f"PRAGMA max_page_count={page_count}").close())


async def test_an_incident_is_committed_before_subscribers_receive_it(create_publisher, log_path):
    is_blocked, unblock = threading.Event(), threading.Event()
    async with create_publisher() as publisher:
        with publisher.subscribe("one", False) as subscriber:
            recorded = record_warning(publisher)
            publisher.writer.write(lambda _: (is_blocked.set(), unblock.wait(60)))
            await wait_until(is_blocked.is_set)
            was_published = recorded.done() or not subscriber.events.empty()
            unblock.set()
            assert (await subscriber.events.get())["data"]["id"] == (await recorded).id
            assert not was_published and read_names(log_path) == ["Gil"]


async def test_a_blocked_disk_delays_a_warning_only_until_the_timeout(create_publisher, log_path, monkeypatch):
    monkeypatch.setattr(writer, "WRITE_TIMEOUT_S", 0.05)
    unblock = threading.Event()
    async with create_publisher() as publisher:
        blocked_write = publisher.writer.write(lambda _: unblock.wait(60))
        await asyncio.wait_for(record_warning(publisher), 30)
        unblock.set()
        assert await blocked_write is False
    assert read_names(log_path) == ["Gil"]


async def test_a_full_disk_loses_only_the_changes_that_overflow_the_queue(
    create_publisher, log_path, monkeypatch, caplog
):
    monkeypatch.setattr(writer, "MAX_PENDING_CHANGES", 2)
    async with create_publisher() as publisher:
        await set_max_page_count(publisher, 1)
        for name in "ABC":
            await record_warning(publisher, name, images=[("Warning", bytes(9000))])
            assert not await publisher.save_participant(ParticipantRecord("one", "p", name))
        assert (publisher.writer.error, publisher.writer.lost_count) == ("database or disk is full", 4)
        await set_max_page_count(publisher, 1000)
        await wait_until(lambda: not publisher.writer.error)
        assert read_names(log_path) == ["A", "B"]
    assert caplog.text.count("cannot be written") == 1 and "4 are lost" in caplog.text


async def test_a_failed_write_is_reported_to_its_caller(create_publisher):
    async with create_publisher() as publisher:
        assert await publisher.close_room("one", 2**32)
        await set_max_page_count(publisher, 1)
        assert not await publisher.close_room("x" * 9000, 2**32)
        with pytest.raises(CallguardError, match="disk is full"):
            await publisher.delete_call("one", "Ann")


async def test_a_log_that_cannot_be_read_raises_instead_of_appearing_empty(log_path, monkeypatch):
    monkeypatch.setattr("callguard.incidents.database.BUSY_TIMEOUT_S", 0)
    with open_store(log_path, create=True) as store:
        store.connection.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
        async with writer.IncidentWriter(log_path) as locked_writer:
            with pytest.raises(CallguardError, match="cannot be read: database is locked"):
                await locked_writer.read(IncidentStore.list_closed_rooms)


async def test_the_files_are_private_and_a_removed_log_is_created_again(create_publisher, log_path):
    async with create_publisher() as publisher:
        await record_warning(publisher)
        log_path.unlink()
        await record_warning(publisher, "Oz")
        modes = [stat.S_IMODE(file.stat().st_mode) for file in (log_path.parent, *log_path.parent.iterdir())]
        assert modes == [0o700, 0o600, 0o600, 0o600]
    assert read_names(log_path) == ["Oz"]


async def test_a_replaced_log_receives_new_incidents_closures_and_pending_webhooks(
    create_publisher, log_path, tmp_path, caplog
):
    async with IncidentPublisher(backup_path := tmp_path / "backup", 30, [], b"") as publisher:
        await record_warning(publisher, "From the backup")
    async with create_publisher() as publisher:
        await record_warning(publisher, "Before")
        await publisher.close_room("closed", 2**32)
        await publisher.writer.write(lambda store: store.enqueue_webhook("id", "receiver", 2**32, "{}"))
        (rotated_path := tmp_path / "rotated").hardlink_to(log_path)
        backup_path.replace(log_path)
        await record_warning(publisher, "After")
        assert await publisher.writer.read(IncidentStore.list_closed_rooms) == {"closed": 2**32}
        assert await publisher.writer.read(IncidentStore.list_pending_webhooks) == [("id", "receiver", "{}")]
    assert (read_names(rotated_path), read_names(log_path)) == (["Before"], ["From the backup", "After"])
    assert "was removed or replaced" in caplog.text


async def test_expired_records_are_erased_while_the_relay_runs(create_publisher, log_path, monkeypatch):
    monkeypatch.setattr(writer, "EXPIRY_INTERVAL_S", 0.02)
    async with create_publisher() as publisher:
        await record_warning(publisher, "Retained")
        publisher.retention_days = 0.2 / 86400
        publisher.save_call(CallRecord("two", "Expired title"))
        publisher.save_participant(ParticipantRecord("two", "p", "Expired"), [TraceSample(0, 0.5, "Expired state")])
        await record_warning(publisher, "Expired", images=[("Warning", b"Expired image")])
        await wait_until(lambda: not is_on_disk(log_path, b"Expired"))
    assert read_names(log_path) == ["Retained"]


@pytest.mark.parametrize(
    ("pragma", "cause"), [("user_version = 99", "format version 99"), ("application_id = 7", "another program's")]
)
async def test_a_file_of_an_unknown_format_is_left_unchanged(create_publisher, log_path, pragma, cause):
    async with create_publisher():
        pass
    with closing(sqlite3.connect(log_path)) as connection:
        connection.execute(f"PRAGMA {pragma}")
    expected = log_path.read_bytes()
    with pytest.raises(CallguardError, match=cause):
        await create_publisher().__aenter__()
    assert log_path.read_bytes() == expected


async def test_a_slow_subscriber_is_disconnected_and_can_replay(create_publisher, monkeypatch):
    monkeypatch.setattr(publisher_module, "MAX_QUEUED_EVENTS", 2)
    async with create_publisher() as publisher:
        with publisher.subscribe(None, False) as subscriber:
            await asyncio.gather(*(record_warning(publisher, name) for name in "ABCD"))
            received = [subscriber.events.get_nowait() for _ in range(subscriber.events.qsize())]
        assert [event and event["data"]["name"] for event in received] == ["A", "B", None]
        replayed = await publisher.read(None, received[1]["data"]["id"], 10)
        assert [event["data"]["name"] for event in replayed] == ["C", "D"]
