import asyncio
import itertools

import pytest

from callguard.incidents import webhooks
from callguard.incidents.deletion import Deletion
from callguard.incidents.review import Review
from callguard.incidents.store import IncidentFilter, IncidentStore, open_store
from tests.incidents.conftest import record_warning
from tests.incidents.receiver import Receiver
from tests.waiting import wait_until


@pytest.fixture(autouse=True)
def _shorten_backoff(monkeypatch):
    monkeypatch.setattr(webhooks, "INITIAL_BACKOFF_S", 0.02)


def delete_incidents(log_path, **conditions):
    with open_store(log_path) as store:
        (deletion := Deletion(store, IncidentFilter(**conditions))).execute("Ann")
    return len(deletion.incidents)


async def test_a_failing_receiver_is_retried_with_exponential_backoff(create_publisher, caplog):
    statuses, receiver = iter([500, 307, 429, 200]), Receiver(lambda _: next(statuses))
    async with create_publisher(receiver) as publisher:
        await record_warning(publisher, "Zoë 李")
        await wait_until(lambda: publisher.webhooks.outcomes["failed"])
        async with receiver:
            await wait_until(lambda: not publisher.webhooks.pending_count)
    assert [body["data"]["name"] for body in receiver.accepted] == ["Zoë 李"]
    delays_s = [later - earlier for earlier, later in itertools.pairwise(receiver.request_times_s)]
    assert len(delays_s) == 3 and all(delay_s >= 0.04 * 2**index for index, delay_s in enumerate(delays_s))
    assert "are failing" in caplog.text and "delivered again" in caplog.text and "url-secret" not in caplog.text
    async with create_publisher(receiver) as publisher:
        assert not publisher.webhooks.pending_count


async def test_a_request_that_times_out_is_retried(create_publisher, monkeypatch):
    monkeypatch.setattr(webhooks, "REQUEST_TIMEOUT_S", 0.1)
    async with Receiver(lambda _: None) as receiver, create_publisher(receiver) as publisher:
        await record_warning(publisher)
        await wait_until(lambda: len(receiver.request_times_s) > 1)


async def test_pending_webhooks_survive_a_restart_with_zero_retention(create_publisher, log_path):
    async with Receiver() as online:
        async with create_publisher(online, offline := Receiver(), days=0) as publisher:
            await record_warning(publisher)
            await publisher.webhooks.drain()
            assert (publisher.webhooks.outcomes["delivered"], publisher.webhooks.pending_count) == (1, 1)
        assert b"url-secret" not in log_path.read_bytes()
        async with offline, create_publisher(online, offline, days=0) as publisher:
            await wait_until(lambda: not publisher.webhooks.pending_count)
    assert len(online.accepted) == 1 and offline.accepted == online.accepted
    assert b"Gil" not in log_path.read_bytes()


async def test_neither_an_unresponsive_receiver_nor_a_rejected_webhook_blocks_others(create_publisher, monkeypatch):
    monkeypatch.setattr(webhooks, "REQUEST_TIMEOUT_S", 600)
    async with (
        Receiver(lambda _: None) as unresponsive,
        Receiver(lambda body: 400 if body["data"]["name"] == "Rejected" else 200) as selective,
        create_publisher(unresponsive, selective) as publisher,
    ):
        await asyncio.gather(*(record_warning(publisher, name) for name in ["Rejected"] * 20 + ["Gil"]))
        await wait_until(lambda: selective.accepted)
        await wait_until(lambda: len(unresponsive.request_times_s) == webhooks.MAX_CONCURRENT_REQUESTS)


@pytest.mark.parametrize("days", [0, 30])
async def test_deleting_a_name_in_any_case_cancels_its_pending_webhooks(create_publisher, log_path, days):
    async with create_publisher(Receiver(), days=days) as publisher:
        await asyncio.gather(*(record_warning(publisher, "Jos\u00e9") for _ in range(20)))
        await wait_until(lambda: publisher.webhooks.outcomes["failed"])
        assert delete_incidents(log_path, name="JOSE\u0301") == 20
        await wait_until(lambda: not publisher.webhooks.pending_count)


@pytest.mark.parametrize("cause", ["gone", "timed out", "deleted"])
async def test_retries_end(create_publisher, log_path, monkeypatch, cause):
    async with Receiver(lambda _: 410 if cause == "gone" else 503) as receiver, create_publisher(receiver) as publisher:
        await record_warning(publisher)
        await wait_until(lambda: receiver.request_times_s)
        if cause == "timed out":
            monkeypatch.setattr(webhooks, "DELIVERY_TIMEOUT_S", 0)
        if cause == "deleted":
            delete_incidents(log_path)
        await wait_until(lambda: not (publisher.webhooks.pending_count or publisher.writer.pending_changes))
        assert await publisher.writer.read(IncidentStore.list_pending_webhooks) == []
        assert publisher.webhooks.outcomes["abandoned"] == (cause != "deleted")


async def test_a_review_is_sent_with_the_id_of_its_warning(create_publisher):
    async with Receiver() as receiver, create_publisher(receiver) as publisher:
        warning = await record_warning(publisher)
        review = await publisher.review("one", warning.id, Review(verdict="confirmed", note="Admitted it"), "Ann")
        await publisher.webhooks.drain()
    [data] = [body["data"] for body in receiver.accepted if body["type"] == "warning.reviewed"]
    assert (data["warning"], data["name"], data["review"]) == (warning.id, "Gil", review)
    assert (review["verdict"], review["note"], review["by"]) == ("confirmed", "Admitted it", "Ann")
