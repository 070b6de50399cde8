"""Crashes, hangs and CPU starvation, with stub workers: no real video is known to crash a worker."""

import pytest

from callguard.analysis.events import HealthCode
from tests.workers.stub_worker import CRASH, HANG, KEYFRAME, get_health_codes, open_stub_pool


@pytest.mark.parametrize("worker_count", [1, 2])
@pytest.mark.parametrize("bad_frame", [CRASH, HANG], ids=["crash", "hang"])
async def test_the_faulty_stream_is_quarantined_and_the_others_recover(worker_count, bad_frame, monkeypatch, clock):
    async with open_stub_pool(monkeypatch, clock, worker_count) as (pool, _):
        bad, *good = (pool.encoded(name, "vp8", lambda: None) for name in "abcd")

        def feed_frames():
            for feed in (bad, *good):
                feed.feed(bad_frame if feed is bad else KEYFRAME, clock.time_s)

        await clock.advance(60, feed_frames)
        assert bad.problem == HealthCode.QUARANTINED.message
        for feed in good:
            assert feed.problem is None
            assert HealthCode.QUARANTINED not in await get_health_codes(feed)


async def test_a_busy_machine_keeps_evidence_and_is_reported_once_per_episode(monkeypatch, clock):
    async with open_stub_pool(monkeypatch, clock, 2) as (pool, workers):
        feed = pool.encoded("Ada", "vp8", lambda: None)
        key = feed.assignment.key
        for is_suspended, duration_s in [(False, 5), *[(True, 3), (False, 2)] * 6, (False, 15)]:
            for worker in workers:
                worker.is_suspended = is_suspended
            await clock.advance(duration_s, lambda: feed.feed(KEYFRAME, clock.time_s))
        assert (feed.assignment.key, pool.worker_failures) == (key, 0), "a new key would mean a new pipeline"
        assert await get_health_codes(feed) == [HealthCode.SLOWED, None]


async def test_capacity_is_taken_from_the_workers_heartbeats(monkeypatch, clock):
    async with open_stub_pool(monkeypatch, clock, 1) as (pool, _):
        feeds = [pool.encoded(name, "vp8", lambda: None) for name in "ab"]
        assert pool.has_capacity
        feeds[0].assignment.worker.utilisation = 0.9
        await clock.advance(20)
        assert (pool.stream_capacity, pool.has_capacity) == (2, False)
        feeds[1].close()
        assert pool.has_capacity


async def test_waiting_for_a_keyframe_after_reassignment_is_not_reported_as_damage(monkeypatch, clock):
    async with open_stub_pool(monkeypatch, clock, 1) as (pool, _):
        feed = pool.encoded("Ada", "vp8", lambda: None)
        feed.feed(CRASH, 0)
        await clock.advance(4, lambda: feed.feed(b"\x11 delta frame", clock.time_s))
        await clock.advance(15, lambda: feed.feed(KEYFRAME, clock.time_s))
        assert await get_health_codes(feed) == [HealthCode.RESTARTING, None]
