"""The loop of a `ScanPool` worker."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path

import cv2

from callguard.analysis.loading import load_models
from callguard.analysis.scanner import Scanner
from callguard.errors import CallguardError
from callguard.workers.protocol import HEARTBEAT_INTERVAL_S, Connection, Heartbeat, WorkerSetup
from callguard.workers.scan_pool import ScanReply, ScanRequest


def serve(setup: WorkerSetup, connection: Connection) -> None:
    """Load the models of `setup`, then run each job from `connection`."""
    cv2.setNumThreads(1)
    next_report_s = 0.0

    def report_progress(fraction: float) -> None:
        nonlocal next_report_s
        if time.monotonic() >= next_report_s:
            next_report_s = time.monotonic() + HEARTBEAT_INTERVAL_S
            connection.send(float(fraction))

    with ExitStack() as stack:
        tracker, scorer, large_scorer = load_models(stack, setup.models, setup.backend, setup.thread_count)
        scanner = Scanner(setup.models.small.card, scorer, large_scorer, tracker)
        connection.send(Heartbeat())
        while True:
            request: ScanRequest = connection.receive()
            source, next_report_s = Path(request.job.source), 0.0
            with _receive_file(connection, source.suffix) if request.is_uploaded else nullcontext(source) as path:
                try:
                    result = request.job.scan(scanner, path, report_progress)
                except CallguardError as error:
                    result = CallguardError(str(error).replace(str(path), str(source)))
            connection.send(ScanReply(result))


@contextmanager
def _receive_file(connection: Connection, suffix: str) -> Iterator[Path]:
    """Yield a path with `suffix` to the file that `connection` uploads. Uploads go only to Linux nodes.

    The copy is an unlinked file, so it is deleted even if this process is killed.
    """
    with tempfile.TemporaryFile() as copy, tempfile.TemporaryDirectory() as directory:
        while chunk := connection.receive():
            copy.write(chunk)
        copy.flush()
        (path := Path(directory, f"copy{suffix}")).symlink_to(f"/proc/self/fd/{copy.fileno()}")
        yield path
