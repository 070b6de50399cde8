"""Keeps an optional worker running: one whose failure degrades the analysis, but does not stop it."""

import asyncio
import math
from collections.abc import Awaitable, Callable

from callguard.errors import CallguardError
from callguard.workers.protocol import StartWorker, WorkerExited, WorkerReply, WorkerRequest, WorkerSetup

RESTART_DELAY_S, MAX_RESTART_DELAY_S = 5.0, 600.0
STABLE_UPTIME_S = 60.0
"""A worker that ran for this long resets the exponential backoff."""


class SupervisedWorker:
    """A worker from `start_worker`, whose replies are awaited one at a time."""

    def __init__(self, start_worker: StartWorker) -> None:
        self._replies: asyncio.Queue[WorkerReply] = asyncio.Queue()
        self.client = start_worker(self._replies.put_nowait)

    def send(self, request: WorkerRequest) -> None:
        self.client.send(request)

    async def receive(self, timeout_s: float | None) -> WorkerReply:
        """Return the next reply. Raises `CallguardError` if the worker exits or exceeds `timeout_s`."""
        try:
            async with asyncio.timeout(timeout_s):
                reply = await self._replies.get()
        except TimeoutError:
            raise CallguardError(f"Its process did not respond within {timeout_s:.0f} s.") from None
        if isinstance(reply, WorkerExited):
            raise CallguardError(reply.cause)
        return reply


async def supervise_worker(
    start_worker: StartWorker,
    setup: WorkerSetup,
    use_worker: Callable[[SupervisedWorker], Awaitable[None]],
    on_error: Callable[[CallguardError], None],
) -> None:
    """Load a worker for `setup` and await `use_worker`, again after each failure, until cancelled.

    `on_error` receives each failure, unless it repeats the previous one before the worker has been stable.
    """
    loop, delay_s, last_message = asyncio.get_running_loop(), RESTART_DELAY_S, None
    while True:
        worker, loaded_s = SupervisedWorker(start_worker), math.inf
        try:
            worker.send(setup)
            await worker.receive(None)
            loaded_s = loop.time()
            await use_worker(worker)
        except CallguardError as error:
            if loop.time() - loaded_s > STABLE_UPTIME_S:
                delay_s, last_message = RESTART_DELAY_S, None
            if str(error) != last_message:
                last_message = str(error)
                on_error(error)
        finally:
            await worker.client.stop()
        await asyncio.sleep(delay_s)
        delay_s = min(2 * delay_s, MAX_RESTART_DELAY_S)
