"""Filters the start-up log that MediaPipe writes to standard error, which it has no option to disable."""

import os
import re
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_STARTUP_LOG = re.compile(
    rb"(INFO: Created TensorFlow Lite |WARNING: All log messages before absl::"
    rb"|[IW]0000 [\d:.]+ +\d+ \w+\.cc:\d+\] ).*\n"
)
_lock = threading.Lock()


@contextmanager
def suppress_startup_log() -> Iterator[None]:
    """Buffer the process's standard error, and then write all of it except MediaPipe's start-up lines."""
    with _lock, tempfile.TemporaryFile() as buffer, os.fdopen(os.dup(2), "wb", buffering=0) as stderr:
        os.dup2(buffer.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr.fileno(), 2)
            buffer.seek(0)
            with suppress(BrokenPipeError):
                stderr.write(_STARTUP_LOG.sub(b"", buffer.read()))
