"""Starts the loop for a worker's role. Native libraries are imported only then, so that a failure can be reported."""

import importlib
import logging
import os
import sys
from contextlib import suppress

from callguard.errors import CallguardError, format_error
from callguard.workers.protocol import PollableConnection, WorkerExited, WorkerSetup

logger = logging.getLogger(__name__)

_MODULES = {"streams": "stream_worker", "large": "large_worker", "gpu": "gpu_worker", "scan": "scan_worker"}
_WINDOWS_BELOW_NORMAL, _WINDOWS_IDLE = 0x4000, 0x40


def lower_priority(niceness: int) -> None:
    """Lower the CPU priority by `niceness`. On Linux this applies to this thread and those it starts."""
    if not niceness:
        return
    if sys.platform == "win32":
        import ctypes

        current_process = ctypes.c_void_p(-1)
        ctypes.windll.kernel32.SetPriorityClass(
            current_process, _WINDOWS_IDLE if niceness > 10 else _WINDOWS_BELOW_NORMAL
        )
    else:
        os.nice(niceness)
    if sys.platform == "linux":  # Under these policies, a worker that wakes does not preempt the relay.
        with suppress(OSError):  # Some sandboxes allow only the default policy.
            os.sched_setscheduler(0, os.SCHED_IDLE if niceness > 10 else os.SCHED_BATCH, os.sched_param(0))


def serve_role(setup: WorkerSetup, connection: PollableConnection) -> None:
    """Serve `connection` in `setup.role` until it closes. An error is sent as a `WorkerExited`."""
    try:
        importlib.import_module(f"callguard.workers.{_MODULES[setup.role]}").serve(setup, connection)
    except Exception as error:
        if not isinstance(error, CallguardError | ImportError | OSError):
            logger.exception("A %s worker failed.", setup.role)
        with suppress(OSError):
            connection.send(WorkerExited(format_error(error)))
