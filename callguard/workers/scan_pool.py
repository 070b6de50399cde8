"""Scans many recordings in worker processes, on this machine or on a cluster, and yields the results in order."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeAlias, TypeVar

from callguard.errors import CallguardError
from callguard.inference.model_set import ModelSet
from callguard.workers.process_transport import ProcessTransport
from callguard.workers.protocol import STREAM_NICENESS, Connection, WorkerExited, WorkerSetup

if TYPE_CHECKING:
    from callguard.analysis.scanner import Scanner
    from callguard.inference.scorer import Backend

Result = TypeVar("Result")
ProgressCallback: TypeAlias = Callable[[float], None]

CRASH_MESSAGE = "crashed the process that was reading it, perhaps for lack of memory"
CHUNK_BYTES = 2**20
MAX_ATTEMPTS = 2
"""For one file, and for starting one worker. The first failure may be caused by a failing node, or by other jobs."""
MAX_LOCAL_LARGE_WORKERS = 4
"""Each worker loads its own copy of the large model, so further cores go to that model's threads."""
_STOP = -1


@dataclass(frozen=True)
class ScanJob(Generic[Result]):
    """`scan` must be picklable. It receives the path of `source` or of a copy, and may raise `CallguardError`."""

    source: str
    scan: Callable[[Scanner, Path, ProgressCallback], Result]


@dataclass(frozen=True)
class ScanRequest:
    """With `is_uploaded`, the file's content follows in chunks, of which the last is empty."""

    job: ScanJob[Any]
    is_uploaded: bool


@dataclass(frozen=True)
class ScanReply:
    """A job's result or `CallguardError`. Before it, the worker sends the job's progress as floats."""

    result: Any


class ScanTransport(Protocol):
    """Starts workers for a `ScanPool`. Its methods may be called from any thread."""

    is_remote: bool

    def get_free_core_count(self) -> int: ...

    def connect(self) -> AbstractContextManager[Connection]:
        """Start a worker, which is killed when the context exits."""

    def close(self) -> None:
        """Kill all workers, and refuse to start more."""


@dataclass
class _Task:
    job: ScanJob[Any]
    result: Future[Any] = field(default_factory=Future)
    progress: float = 0.0
    failure_count: int = 0

    def set_result(self, result: object) -> None:
        self.progress = 1.0
        self.result.set_result(result)


class ScanPool:
    """Runs `processes` workers, by default one per free core. `transport` is called once for each `map`."""

    def __init__(
        self,
        model: ModelSet | Path | None = None,
        backend: Backend = "auto",
        *,
        processes: int | None = None,
        transport: Callable[[ModelSet], ScanTransport] = lambda _: ProcessTransport(),
    ) -> None:
        if processes is not None and processes < 1:
            raise CallguardError(f"processes must be at least 1, not {processes}.")
        models = model if isinstance(model, ModelSet) else ModelSet.open(model)
        self._setup, self._processes, self._create_transport = (
            WorkerSetup("scan", models, backend),
            processes,
            transport,
        )

    def map(
        self, jobs: Iterable[ScanJob[Result]], on_progress: ProgressCallback = lambda _: None
    ) -> Generator[Result | CallguardError]:
        """Yield the result of each of `jobs`, or its error. `on_progress` receives the fractional count of done jobs.

        Raises `CallguardError` if no worker can start. Closing the generator kills the workers.
        """
        tasks = [_Task(job) for job in jobs]
        pending: queue.PriorityQueue[int] = queue.PriorityQueue()
        for index in range(len(tasks)):
            pending.put(index)
        errors: list[Exception] = []
        with closing(self._create_transport(self._setup.models)) as transport:
            core_count = self._processes or transport.get_free_core_count() or 1
            worker_count, setup = min(core_count, len(tasks)), self._setup
            if transport.is_remote:
                setup = replace(setup, niceness=STREAM_NICENESS)  # The node may also run a relay.
            elif setup.models.large and tasks:
                worker_count = min(worker_count, MAX_LOCAL_LARGE_WORKERS)
                setup = replace(setup, thread_count=core_count // worker_count)
            try:
                for _ in range(worker_count):
                    arguments = transport, setup, tasks, pending, errors
                    threading.Thread(target=_run_worker, args=arguments, daemon=True).start()
                for index in range(len(tasks)):
                    while not wait([tasks[index].result], timeout=0.1).done:
                        if len(errors) == worker_count:
                            raise errors[0]
                        on_progress(sum(task.progress for task in tasks))
                    yield tasks[index].result.result()
                    tasks[index].result = Future()  # Releases the result, which can hold images.
            finally:
                for _ in range(worker_count):
                    pending.put(_STOP)


def _run_worker(
    transport: ScanTransport,
    setup: WorkerSetup,
    tasks: list[_Task],
    pending: queue.PriorityQueue[int],
    errors: list[Exception],
) -> None:
    """Run the `tasks` indexed by `pending` on one worker, and replace it if it fails. Report to `errors`."""
    failed_start_count = 0
    while True:
        try:
            with transport.connect() as connection:
                connection.send(setup)
                if isinstance(reply := connection.receive(), WorkerExited):
                    raise CallguardError(reply.cause)
                failed_start_count = 0
                while (index := pending.get()) != _STOP:
                    if not _run_task(tasks[index], connection, transport.is_remote):
                        if tasks[index].failure_count < MAX_ATTEMPTS:
                            pending.put(index)
                        break
                else:
                    return
        except Exception as error:
            if (failed_start_count := failed_start_count + 1) == MAX_ATTEMPTS:
                lost = CallguardError("A scan worker is unreachable, or died as it started.")
                errors.append(lost if isinstance(error, OSError) else error)
                return


def _run_task(task: _Task, connection: Connection, is_remote: bool) -> bool:
    """Attempt `task` on `connection`, and return whether the worker is still usable."""
    source, reply = task.job.source, None
    try:
        if is_remote:
            _check_readable(Path(source))
        connection.send(ScanRequest(task.job, is_remote))
        if is_remote:
            with Path(source).open("rb") as file:
                while chunk := file.read(CHUNK_BYTES):
                    connection.send(chunk)
            connection.send(b"")
        while isinstance(reply := connection.receive(), float):
            task.progress = reply
    except CallguardError as error:
        reply = ScanReply(error)
    except OSError:
        pass
    except Exception as error:  # For example, the job cannot be pickled.
        reply = WorkerExited(repr(error))
    if isinstance(reply, ScanReply):
        task.set_result(reply.result)
        return True
    task.failure_count += 1
    if task.failure_count == MAX_ATTEMPTS:
        cause = f"could not be scanned: {reply.cause}" if isinstance(reply, WorkerExited) else f"{CRASH_MESSAGE}."
        task.set_result(CallguardError(f"{source} {cause}"))
    return False


def _check_readable(path: Path) -> None:
    """Raise the reader's error unless `path` is a readable file, which is not parsed: a crash would end the scan."""
    with suppress(OSError, ValueError):
        if path.is_file():
            path.open("rb").close()
            return
    from callguard.media.file_reader import open_recording

    with open_recording(path):
        pass
