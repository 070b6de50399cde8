"""Supervises the workers that analyse live streams, so that analysis cannot delay the call. It imports no codec."""

import asyncio
import logging
from collections.abc import Callable
from typing import Self

from callguard.errors import CallguardError
from callguard.workers.capacity import LoadAverage, estimate_capacity
from callguard.workers.process_transport import get_usable_core_count
from callguard.workers.protocol import (
    HEARTBEAT_INTERVAL_S,
    Heartbeat,
    StartWorker,
    StreamReply,
    WorkerClient,
    WorkerExited,
    WorkerReply,
    WorkerSetup,
)
from callguard.workers.stream_assignment import StreamAssignment

logger = logging.getLogger(__name__)

REASSIGN_TIMEOUT_S = 1.5
"""A worker that is silent for this long loses its streams. It may recover, so it is killed only later."""
KILL_TIMEOUT_S = 10.0
LOAD_TIMEOUT_S = 300.0
RESTART_DELAY_S = 5.0
"""The delay before replacing a worker that exited while loading."""


class WorkerHandle:
    """A worker and its liveness."""

    def __init__(self, start_worker: StartWorker, on_reply: Callable[["WorkerHandle", WorkerReply], None]) -> None:
        self.is_loaded = self.has_exited = False
        self.silence_s, self.load = 0.0, LoadAverage()
        self.former_streams: list[StreamAssignment] = []
        """The streams that it had when it stopped responding."""
        self.worker: WorkerClient = start_worker(lambda reply: on_reply(self, reply))

    @property
    def is_responsive(self) -> bool:
        return self.is_loaded and not self.has_exited and self.silence_s < REASSIGN_TIMEOUT_S

    @property
    def needs_replacement(self) -> bool:
        if self.has_exited:
            return self.is_loaded or self.silence_s >= RESTART_DELAY_S
        return self.silence_s >= (KILL_TIMEOUT_S if self.is_loaded else LOAD_TIMEOUT_S)


class WorkerPool:
    """Assigns streams to workers, passes each reply to its feed, and reassigns the streams of a failed worker.

    `worker_count` defaults to one per core, up to four. A single worker gets an idle spare, because loading a model
    would leave the call unguarded for seconds. Entering the pool waits until the first worker has loaded.
    """

    def __init__(
        self,
        setup: WorkerSetup,
        start_worker: StartWorker,
        worker_count: int | None,
        on_stage: Callable[[str, float], None],
    ) -> None:
        self.failure_count = 0
        self.setup, self._start_worker, self._on_stage = setup, start_worker, on_stage
        self.worker_count = worker_count or min(get_usable_core_count(), 4)
        self._handles: list[WorkerHandle] = []
        self._streams: list[StreamAssignment] = []

    async def __aenter__(self) -> Self:
        self._first_loaded: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._add_worker()
        self._supervisor = asyncio.create_task(self._supervise_workers())
        try:
            await self._first_loaded
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        self._supervisor.cancel()
        await asyncio.wait([self._supervisor])
        await asyncio.gather(*(handle.worker.stop() for handle in self._handles))

    @property
    def responsive_worker_count(self) -> int:
        """The number of loaded, responsive workers, including the spare."""
        return sum(handle.is_responsive for handle in self._handles)

    @property
    def stream_capacity(self) -> int:
        """The estimated number of streams that the workers can analyse at the full rate."""
        loads = [handle.load for handle in self._handles if not handle.has_exited]
        return estimate_capacity(loads, self.worker_count)

    def add_stream(self, stream: StreamAssignment) -> None:
        """Keep `stream` assigned to a worker until its feed is closed."""
        self._streams.append(stream)
        self._assign_streams()

    def _add_worker(self) -> None:
        self._handles.append(WorkerHandle(self._start_worker, self._handle_reply))
        self._handles[-1].worker.send(self.setup)

    def _get_streams(self, handle: WorkerHandle) -> list[StreamAssignment]:
        return [stream for stream in self._streams if stream.worker is handle.worker]

    def _handle_reply(self, handle: WorkerHandle, reply: WorkerReply) -> None:
        if handle.has_exited:
            return
        handle.silence_s = 0.0
        if isinstance(reply, WorkerExited):
            self._handle_exit(handle, reply.cause)
            return
        handle.former_streams.clear()
        streams = {stream.key: stream for stream in self._get_streams(handle)}
        if isinstance(reply, Heartbeat):
            for key in reply.consumed_frames.keys() & streams.keys():
                for _ in range(reply.consumed_frames[key]):
                    streams[key].in_flight_sizes.popleft()
            for stage, durations_s in reply.stage_durations_s.items():
                for duration_s in durations_s:
                    self._on_stage(stage, duration_s)
            handle.load.add_interval(reply.busy_s, reply.elapsed_s, len(streams))
            handle.is_loaded = True
            if not self._first_loaded.done():
                self._first_loaded.set_result(None)
        elif isinstance(reply, StreamReply) and reply.key in streams:
            streams[reply.key].feed.handle_reply(reply)

    def _handle_exit(self, handle: WorkerHandle, cause: str) -> None:
        handle.has_exited = True
        self.failure_count += 1
        if not self._first_loaded.done():
            self._first_loaded.set_exception(CallguardError(cause))
            return
        logger.warning("%s", cause)
        streams = {*self._get_streams(handle), *handle.former_streams}
        for stream in streams:
            stream.record_crash(was_alone=len(streams) == 1)
        self._assign_streams()

    def _assign_streams(self) -> None:
        """Unassign the streams of failed workers, and assign each unassigned stream to the least loaded worker."""
        self._streams = [stream for stream in self._streams if not stream.feed.closed]
        # If no worker responds, the likely cause is the machine's load, so streams keep their workers and evidence.
        running = [handle for handle in self._handles if handle.is_loaded and not handle.has_exited]
        usable = [handle for handle in running if handle.is_responsive] or running
        for handle in self._handles:
            if handle not in usable:
                for stream in self._get_streams(handle):
                    handle.former_streams.append(stream)
                    stream.assign(None)

        def count_streams(handle: WorkerHandle) -> int:
            return len(self._get_streams(handle))

        shared = [
            handle for handle in usable if not any(stream.needs_isolation for stream in self._get_streams(handle))
        ]
        shared.sort(key=count_streams, reverse=True)
        unassigned = [stream for stream in self._streams if stream.worker is None and not stream.is_quarantined]
        # An isolated stream gets its own worker, but never the last one that other streams could use.
        reserved_count = int(any(not stream.needs_isolation for stream in self._streams))
        if any(stream.needs_isolation for stream in unassigned) and len(shared) > self.worker_count:
            for stream in self._get_streams(shared[-1]):  # Frees the worker of a stream whose isolation has ended.
                stream.assign(shared[self.worker_count - 1].worker)
        for stream in unassigned:
            has_spare = len(shared) > reserved_count and shared[-1].is_responsive and not count_streams(shared[-1])
            if stream.needs_isolation and has_spare:
                stream.assign(shared.pop().worker)
        if not (active := shared[: self.worker_count]):
            return
        for stream in unassigned:
            if not stream.needs_isolation:
                stream.assign(min(active, key=count_streams).worker)
        # Reassignment costs a keyframe and all evidence but warnings, so only an overloaded stream is rebalanced.
        busiest, idlest = max(active, key=count_streams), min(active, key=count_streams)
        overloaded = [stream for stream in self._get_streams(busiest) if stream.feed.is_overloaded]
        if overloaded and count_streams(busiest) - count_streams(idlest) > 1:
            overloaded[-1].assign(idlest.worker)

    async def _supervise_workers(self) -> None:
        while True:
            await asyncio.sleep(HEARTBEAT_INTERVAL_S)
            for handle in list(self._handles):
                handle.silence_s += HEARTBEAT_INTERVAL_S  # Counted in ticks, to exclude stalls of this event loop.
                if handle.needs_replacement:
                    self._handle_reply(handle, WorkerExited("An analysis worker stopped responding."))
                    await handle.worker.stop()
                    self._handles.remove(handle)
            has_isolated = any(stream.needs_isolation and not stream.is_quarantined for stream in self._streams)
            while self._first_loaded.done() and len(self._handles) < max(self.worker_count + has_isolated, 2):
                self._add_worker()
            self._assign_streams()
            for stream in self._streams:
                stream.expire_crashes()
