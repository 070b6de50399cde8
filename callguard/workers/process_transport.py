"""Workers as child processes on this machine."""

import asyncio
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

from callguard.errors import CallguardError
from callguard.workers.protocol import (
    Connection,
    WorkerExited,
    WorkerReply,
    WorkerRequest,
    read_message,
    read_messages,
    serialize_message,
)

MALLOC_TUNING = "glibc.malloc.hugetlb=1:glibc.malloc.mmap_threshold=33554432:glibc.malloc.trim_threshold=67108864"
"""Makes glibc reuse a frame's memory for the next frame, in huge pages, which avoids page faults."""
EXIT_TIMEOUT_S = 3.0
MAX_DECODER_THREADS = 8
_COMMAND = (sys.executable, "-P", "-m", "callguard.workers")  # -P excludes the working directory from the import path.


def get_usable_core_count() -> int:
    """Return the number of cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def get_decoder_thread_count(file_count: int, core_count: int | None = None) -> int:
    """Return the decoder threads for each of `file_count` concurrent files, on `core_count` cores, by default all."""
    return min(max((core_count or get_usable_core_count()) // file_count, 1), MAX_DECODER_THREADS)


def _get_process_options() -> dict[str, Any]:
    """Return the `Popen` options of a worker, which has the parent's import path and does not receive Ctrl-C."""
    import_path = os.pathsep.join(filter(None, sys.path))
    environment = {"GLIBC_TUNABLES": MALLOC_TUNING, **os.environ, "PYTHONPATH": import_path}
    options: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": environment}
    if sys.platform == "win32":
        options["creationflags"] = subprocess.CREATE_NEW_PROCESS_GROUP
    else:  # Not a new session: Linux divides CPU time evenly between sessions, regardless of niceness.
        options["process_group"] = 0
    return options


class ProcessWorker:
    """A `WorkerClient` for a child process."""

    def __init__(self, on_reply: Callable[[WorkerReply], None]) -> None:
        self._process: asyncio.subprocess.Process | None = None
        self._unsent: list[WorkerRequest] = []
        self._task = asyncio.create_task(self._run_process(on_reply))

    def send(self, request: WorkerRequest) -> None:
        """Queue `request`. Each stream limits its frames in flight, which bounds the pipe's buffer."""
        if self._process is None:
            self._unsent.append(request)
        elif (pipe := self._process.stdin) and not pipe.is_closing():
            pipe.write(serialize_message(request))

    async def stop(self) -> None:
        """Kill the process, which has no state to save."""
        self._task.cancel()
        try:
            await asyncio.wait([self._task])
            if self._process:
                if self._process.returncode is None:
                    with suppress(ProcessLookupError):
                        self._process.kill()
                with suppress(TimeoutError):  # On a saturated machine, a low-priority process is slow even to exit.
                    await asyncio.wait_for(self._process.communicate(b""), EXIT_TIMEOUT_S)
        finally:
            if self._process:  # After a timeout or a cancellation, the pipes must not outlive the event loop.
                self._process._transport.close()  # type: ignore[attr-defined]

    async def _run_process(self, on_reply: Callable[[WorkerReply], None]) -> None:
        try:
            self._process = await asyncio.create_subprocess_exec(*_COMMAND, **_get_process_options())
        except OSError as error:
            on_reply(WorkerExited(f"An analysis worker could not be started: {error.strerror}."))
            return
        while self._unsent:
            self.send(self._unsent.pop(0))
        assert self._process.stdout is not None
        async for reply in read_messages(self._process.stdout):
            on_reply(reply)
        on_reply(WorkerExited(f"An analysis worker ended with status {await self._process.wait()}."))


class _PipeConnection:
    def __init__(self, requests: IO[bytes], replies: IO[bytes]) -> None:
        self._requests, self._replies = requests, replies

    def send(self, message: object) -> None:
        self._requests.write(serialize_message(message))
        self._requests.flush()

    def receive(self) -> Any:
        return read_message(self._replies)


class ProcessTransport:
    """A `ScanTransport` over child processes."""

    is_remote = False

    def __init__(self) -> None:
        self._processes: list[subprocess.Popen[bytes]] = []
        self._lock, self._is_closed = threading.Lock(), False

    def get_free_core_count(self) -> int:
        return get_usable_core_count()

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        with self._lock:
            if self._is_closed:
                raise CallguardError("The scan was stopped.")
            self._processes.append(process := subprocess.Popen(_COMMAND, **_get_process_options()))
        assert process.stdin and process.stdout
        with process:
            try:
                yield _PipeConnection(process.stdin, process.stdout)
            finally:
                process.kill()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        for process in self._processes:
            process.kill()
            process.wait()
