"""The pool's state for one live stream: its worker, its frames in flight, and its crash history."""

import asyncio
import itertools
import math
from collections import deque
from typing import Protocol

from callguard.workers.protocol import CloseRequest, OpenRequest, StreamReply, WorkerClient

MAX_FRAMES_IN_FLIGHT = 90
MAX_BYTES_IN_FLIGHT = 8 * 2**20
ISOLATION_CRASH_COUNT = 2
QUARANTINE_CRASH_COUNT = 3
QUARANTINE_S = 60.0
CRASH_COUNT_RESET_S = 10.0

_keys = itertools.count(1)


class AssignedFeed(Protocol):
    """What a `WorkerPool` needs of a feed."""

    closed: bool

    @property
    def is_overloaded(self) -> bool:
        """Whether its worker is too busy to analyse it at the full rate."""

    def handle_detach(self) -> None:
        """Abandon whatever was awaited from the previous worker."""

    def restart_stream(self, key: int) -> OpenRequest:
        """Wait for a keyframe, and return the request that resumes the stream under `key`."""

    def handle_reply(self, reply: StreamReply) -> None: ...

    def update_health(self) -> None: ...


class StreamAssignment:
    """Binds `feed` to at most one worker."""

    def __init__(self, feed: AssignedFeed) -> None:
        self.feed = feed
        self.worker: WorkerClient | None = None
        self.key = 0
        self.in_flight_sizes: deque[int] = deque()
        """The size in bytes of each frame that the worker has not acknowledged."""
        self._loop = asyncio.get_running_loop()
        self._crash_count = 0
        self._assigned_s = self._quarantine_end_s = -math.inf

    @property
    def needs_isolation(self) -> bool:
        """Whether so many workers have crashed with this stream that it must have its own."""
        return self._crash_count >= ISOLATION_CRASH_COUNT

    @property
    def is_quarantined(self) -> bool:
        return self._loop.time() < self._quarantine_end_s

    def can_send(self, size_bytes: int) -> bool:
        """Return whether a frame of `size_bytes` fits in the in-flight limits."""
        sizes = self.in_flight_sizes
        return len(sizes) < MAX_FRAMES_IN_FLIGHT and sum(sizes) + size_bytes <= MAX_BYTES_IN_FLIGHT

    def assign(self, worker: WorkerClient | None) -> None:
        """Close the stream on its current worker, and open it on `worker` with its warnings."""
        if self.worker:
            self.worker.send(CloseRequest(self.key))
        self.worker, self.key = worker, next(_keys)
        self.in_flight_sizes.clear()
        self.feed.handle_detach()
        if worker:
            self._assigned_s = self._loop.time()
            worker.send(self.feed.restart_stream(self.key))
        else:
            self.feed.update_health()

    def record_crash(self, *, was_alone: bool) -> None:
        """Count a crash of the stream's worker. Only with `was_alone` is the stream known to be the cause."""
        self._crash_count += 1
        if was_alone and self._crash_count >= QUARANTINE_CRASH_COUNT:
            self._quarantine_end_s = self._loop.time() + QUARANTINE_S
        if self.needs_isolation:
            self.assign(None)

    def expire_crashes(self) -> None:
        """Reset the crash count after `CRASH_COUNT_RESET_S` on one worker."""
        if self.worker and self._loop.time() - self._assigned_s > CRASH_COUNT_RESET_S:
            self._crash_count = 0
