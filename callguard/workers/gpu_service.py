"""Starts and supervises a pool's GPU process."""

import asyncio
import logging
import secrets
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from callguard.errors import CallguardError
from callguard.inference.tensorrt.runtime import is_gpu_extra_installed
from callguard.workers.process_transport import ProcessWorker
from callguard.workers.protocol import WorkerSetup
from callguard.workers.supervisor import SupervisedWorker, supervise_worker

logger = logging.getLogger(__name__)

GPU_BACKEND = "tensorrt"
HEARTBEAT_TIMEOUT_S = 10.0


@asynccontextmanager
async def share_gpu(setup: WorkerSetup) -> AsyncIterator[WorkerSetup]:
    """Run a GPU process if `setup.backend` can use one, and yield `setup` for local workers that call it.

    The back end `tensorrt` waits until the GPU is ready, and raises its error. `auto` does neither.
    """
    is_required = setup.backend == "tensorrt"
    if not (is_required or (setup.backend == "auto" and is_gpu_extra_installed())):
        yield setup
        return
    first_start: asyncio.Future[CallguardError | None] = asyncio.get_running_loop().create_future()

    async def monitor_heartbeats(worker: SupervisedWorker) -> None:
        if not first_start.done():
            first_start.set_result(None)
        while True:
            await worker.receive(HEARTBEAT_TIMEOUT_S)

    def report_error(error: CallguardError) -> None:
        if is_required and not first_start.done():
            first_start.set_result(error)
        else:
            logger.warning("Scoring on the CPU. %s", error)

    with tempfile.TemporaryDirectory(prefix="callguard") as directory:  # Only this user can reach the socket.
        is_windows = sys.platform == "win32"
        address = rf"\\.\pipe\callguard-{secrets.token_hex(16)}" if is_windows else str(Path(directory, "gpu"))
        gpu_setup = replace(setup, role="gpu", backend=GPU_BACKEND, gpu_address=address)
        task = asyncio.create_task(supervise_worker(ProcessWorker, gpu_setup, monitor_heartbeats, report_error))
        try:
            if is_required and (error := await first_start):
                raise error
            yield replace(setup, gpu_address=address)
        finally:
            task.cancel()
            await asyncio.wait([task])
