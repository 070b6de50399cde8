"""A pool of in-process stub workers, for supervision tests on virtual time."""

import asyncio
from contextlib import asynccontextmanager

from callguard import FrameChecked, GuardPool, GuardStatus
from callguard.workers.protocol import EventReply, FrameRequest, Heartbeat, WorkerExited, WorkerSetup

KEYFRAME = b"\x10\x00\x00\x9d\x01\x2a"
CRASH, HANG = KEYFRAME + b"crash", KEYFRAME + b"hang"


class StubWorker:
    """Reports each frame as analysed. While `is_suspended`, it buffers its replies."""

    def __init__(self, on_reply):
        self.is_suspended, self.utilisation = False, 0
        self._on_reply, self._replies = on_reply, []
        self._timer = asyncio.get_running_loop().call_soon(self._flush_replies)

    def _flush_replies(self):
        self._timer = asyncio.get_running_loop().call_later(0.1, self._flush_replies)
        if not self.is_suspended:
            replies, self._replies = self._replies, []
            for reply in [Heartbeat(elapsed_s=0.1, busy_s=0.1 * self.utilisation), *replies]:
                self._on_reply(reply)

    def send(self, request):
        if isinstance(request, WorkerSetup):
            self.role = request.role
        elif isinstance(request, FrameRequest):
            self.is_suspended |= request.data == HANG
            checked = EventReply(request.key, FrameChecked("", request.time_s, ()))
            self._replies += [WorkerExited("It crashed.")] if request.data == CRASH else []
            self._replies += [Heartbeat({request.key: 1}), checked]

    async def stop(self):
        self._timer.cancel()


@asynccontextmanager
async def open_stub_pool(monkeypatch, clock, worker_count, model=None, worker_class=StubWorker):
    """Yield a `GuardPool` whose workers have all loaded, and the list of its workers."""
    workers = []

    def start_worker(on_reply):
        workers.append(worker_class(on_reply))
        return workers[-1]

    monkeypatch.setattr("callguard.api.guard_pool.ProcessWorker", start_worker)
    async with GuardPool(model, workers=worker_count) as pool:
        await clock.advance(1)
        yield pool, workers


async def get_health_codes(feed):
    """Close `feed`, and return the codes of its `GuardStatus` events."""
    feed.close()
    return [event.code async for event in feed if isinstance(event, GuardStatus)]
