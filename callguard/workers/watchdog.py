"""Distinguishes a worker that is starved of CPU time from one that hangs."""

import threading
import time
from contextlib import suppress
from typing import Any

from callguard.workers.protocol import HEARTBEAT_INTERVAL_S, Heartbeat, PollableConnection

MAX_STEP_CPU_S = 3.0
MAX_STEP_WALL_S = 30.0
"""A worker that does not use its connection within either limit is considered hung."""


class WatchdogConnection:
    """Wraps `connection`, and sends heartbeats from a thread while the worker's loop is in one slow step.

    Without them, a busy machine would make the pool reassign the worker's streams, which discards their evidence.
    """

    def __init__(self, connection: PollableConnection) -> None:
        self._connection, self._lock = connection, threading.Lock()
        self._record_progress()
        threading.Thread(target=self._send_heartbeats, daemon=True).start()

    def send(self, message: object) -> None:
        with self._lock:
            self._connection.send(message)
            self._record_progress()

    def receive(self) -> Any:
        with self._lock:
            return self._connection.receive()

    def receive_pending(self, timeout_s: float) -> list[Any]:
        with self._lock:
            return self._connection.receive_pending(timeout_s)

    def _record_progress(self) -> None:
        self._progress_wall_s, self._progress_cpu_s = time.monotonic(), time.process_time()

    def _send_heartbeats(self) -> None:
        with suppress(OSError):
            while True:
                time.sleep(HEARTBEAT_INTERVAL_S)
                wall_s, cpu_s = time.monotonic() - self._progress_wall_s, time.process_time() - self._progress_cpu_s
                if 2 * HEARTBEAT_INTERVAL_S < wall_s < MAX_STEP_WALL_S and cpu_s < MAX_STEP_CPU_S:
                    with self._lock:
                        self._connection.send(Heartbeat())
