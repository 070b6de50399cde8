"""The scheduler with stub sources and a stub model, on virtual time."""

import asyncio

import pytest

from callguard.workers.large_scheduler import LargeCrop, LargeModelScheduler
from callguard.workers.protocol import Heartbeat, ScoreReply, ScoreRequest, WorkerExited
from callguard.workers.supervisor import RESTART_DELAY_S


class StubSource:
    """One face, checked five times a second. Its priority is `factor` times the seconds since its last crop."""

    closed, large_priority = False, None

    def __init__(self, clock, index, factor=1):
        self.logits, self._clock, self._index, self._factor = [], clock, index, factor
        self._crop_s = self._check_s = clock.time_s

    def check_frame(self):
        if self._clock.time_s - self._check_s > 0.19:
            self._check_s = self._clock.time_s
            self.large_priority = (self._check_s - self._crop_s) * self._factor

    async def take_large_crop(self):
        self._crop_s = self._check_s
        return LargeCrop(bytes([self._index]), self.logits.append)


def create_worker_class(latency_s, is_accelerated=False, load_failure_count=0):
    """Return a worker class whose logit is the crop's first byte. `instances` lists its workers."""

    class StubLargeWorker:
        instances = []  # noqa: RUF012

        def __init__(self, on_reply):
            self.instances.append(self)
            self.is_stopped, self._on_reply = False, on_reply

        def send(self, request):
            if isinstance(request, ScoreRequest):
                reply = ScoreReply([crop[0] for crop in request.crops], is_accelerated)
                asyncio.get_running_loop().call_later(latency_s, self._on_reply, reply)
            else:
                self._on_reply(Heartbeat() if len(self.instances) > load_failure_count else WorkerExited("No memory."))

        async def stop(self):
            self.is_stopped = True

    return StubLargeWorker


async def count_scores(clock, worker_class, factors, duration_s):
    """Return how many scores a source with each of `factors` receives in `duration_s`."""
    sources = [StubSource(clock, index, factor) for index, factor in enumerate(factors)]
    scheduler = LargeModelScheduler(None, worker_class, lambda: sources)
    try:
        await clock.advance(duration_s, lambda: [source.check_frame() for source in sources])
    finally:
        await scheduler.close()
    assert all(worker.is_stopped for worker in worker_class.instances)
    assert all(set(source.logits) <= {index} for index, source in enumerate(sources)), "a logit went to another stream"
    return [len(source.logits) for source in sources]


async def test_a_slow_model_is_shared_fairly_and_undecided_faces_get_more(clock):
    *decided_counts, undecided_count = await count_scores(clock, create_worker_class(1), [1, 1, 1, 3], 60)
    assert min(decided_counts) >= 8 and max(decided_counts) - min(decided_counts) <= 1
    assert undecided_count >= 2 * min(decided_counts)


@pytest.mark.parametrize(("is_accelerated", "expected_rate"), [(False, 1), (True, 5)])
async def test_a_fast_model_scores_once_a_second_on_a_cpu_and_every_check_on_a_gpu(
    clock, is_accelerated, expected_rate
):
    counts = await count_scores(clock, create_worker_class(0.01, is_accelerated), [1] * 6, 30)
    assert counts == pytest.approx([30 * expected_rate] * 6, rel=0.1)


async def test_a_worker_that_fails_is_logged_once_and_restarted_with_backoff(clock, caplog):
    worker_class = create_worker_class(0.1, load_failure_count=2)
    (count,) = await count_scores(clock, worker_class, [1], 3 * RESTART_DELAY_S + 3)
    assert len(worker_class.instances) == 3 and 2 <= count <= 4
    assert caplog.text.count("No memory.") == 1
