"""Runs an `Engine` on its own thread, so that the event loop never waits for it."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from callguard.analysis.engine import Engine
from callguard.errors import CallguardError
from callguard.inference.model_set import ModelSet

Result = TypeVar("Result")


class AnalysisThread:
    """Each stream queues at most one frame, so streams are served round-robin and overload slows them equally.

    `backend` and `is_offline` are passed to the `Engine`, which is loaded by the first job.
    """

    def __init__(self, models: ModelSet, backend: str, *, is_offline: bool = False) -> None:
        self.models = models
        self._backend, self._is_offline = backend, is_offline
        self._executor = ThreadPoolExecutor(1, "callguard")
        self._engine: Engine | None = None
        self._is_closed = False

    async def run_job(self, job: Callable[..., Result], *arguments: object) -> Result:
        """Return `job(engine, *arguments)`, computed on the thread."""

        def call_job() -> Result:
            self._engine = self._engine or Engine(self.models, self._backend, is_offline=self._is_offline)
            return job(self._engine, *arguments)

        if self._is_closed:
            raise CallguardError("The guard is closed: read its events inside the `async with` block.")
        return await asyncio.wrap_future(self._executor.submit(call_job))

    async def close(self) -> None:
        """Release the models, after the jobs that are already queued."""
        self._is_closed = True
        released = self._executor.submit(lambda: self._engine.close() if self._engine else None)
        self._executor.shutdown(wait=False)
        await asyncio.shield(asyncio.wrap_future(released))
