"""Asynchronous access to the incident log, on its own thread, that tolerates a full or slow disk."""

import asyncio
import logging
import os
import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import Self, TypeAlias, TypeVar

from callguard.errors import CallguardError
from callguard.incidents.database import connect, format_error, get_default_log_path, is_permanent_error
from callguard.incidents.store import IncidentStore, TableRow

logger = logging.getLogger(__name__)
Result = TypeVar("Result")
Change: TypeAlias = Callable[[IncidentStore], None]

WRITE_TIMEOUT_S = 1.0
"""A warning matters more than its record, so no caller waits longer for the disk."""
POLL_INTERVAL_S = 1.0
"""How often a failed write is retried, and the file is checked for having been replaced."""
EXPIRY_INTERVAL_S = 60.0
MAX_PENDING_CHANGES = 2000
_STORE_ERRORS = (OSError, sqlite3.Error, CallguardError)


class IncidentWriter:
    """An async context manager. With `path` None the log is in memory. Failed changes are retried in order."""

    def __init__(self, path: Path | None) -> None:
        self.error: str | None = None
        """Why the log cannot be written, or None."""
        self.pending_changes: list[Change] = []
        self.lost_count = 0
        """The number of changes that were dropped because the queue was full."""
        self._path = path
        self._store: IncidentStore | None = None
        self._file_status: os.stat_result | None = None
        self._inherited_rows: list[TableRow] = []
        self._executor = ThreadPoolExecutor(1, "callguard-log")
        self._waiters: list[asyncio.Future[bool]] = []
        self._wakeup = asyncio.Event()
        self._is_stopping = False

    async def __aenter__(self) -> Self:
        try:
            await self._run_on_thread(self._open_store)
        except (OSError, sqlite3.Error) as error:
            if self._path != get_default_log_path() and is_permanent_error(error):
                raise CallguardError(f"The incident log {self._path} cannot be used: {format_error(error)}.") from error
            self._set_error(format_error(error))
        self._task = asyncio.create_task(self._run_write_loop())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._is_stopping = True
        self._wakeup.set()
        await self._task
        await self._flush()
        if self.pending_changes:
            logger.error("%d changes to the incident log are lost: %s.", len(self.pending_changes), self.error)
        await self._run_on_thread(self._close_store)
        self._executor.shutdown()

    def write(self, change: Change, *, low_priority: bool = False) -> asyncio.Future[bool]:
        """Queue `change`, and return a future of whether it was committed within `WRITE_TIMEOUT_S`. It never raises.

        A change of `low_priority` is dropped once the queue is half full, which leaves space for incidents.
        """
        if len(self.pending_changes) < MAX_PENDING_CHANGES // (2 if low_priority else 1):
            self.pending_changes.append(change)
            return self._create_waiter()
        self.lost_count += 1
        if self.lost_count.bit_count() == 1:
            logger.error("Too many changes are pending for the incident log: %d are lost so far.", self.lost_count)
        dropped: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        dropped.set_result(False)
        return dropped

    async def read(self, query: Callable[[IncidentStore], Result]) -> Result:
        """Return the result of `query`, run after the pending changes. Raises `CallguardError` if it cannot be read."""

        def run_query() -> Result:
            if self._store or not self._path:
                return query(self._open_store())
            with closing(connect(self._path, exclusive=True)) as connection:
                return query(IncidentStore(connection))

        if self.pending_changes and not self.error:
            await self._create_waiter()
        try:
            return await self._run_on_thread(run_query)
        except (OSError, sqlite3.Error) as error:
            raise CallguardError(f"The incident log {self._path} cannot be read: {format_error(error)}.") from error

    def _create_waiter(self) -> asyncio.Future[bool]:
        loop = asyncio.get_running_loop()
        self._waiters.append(waiter := loop.create_future())
        loop.call_later(WRITE_TIMEOUT_S, _resolve_waiter, waiter, False)
        self._wakeup.set()
        return waiter

    async def _run_write_loop(self) -> None:
        next_expiry_s = 0.0
        while not self._is_stopping:
            self._wakeup.clear()
            await self._flush()
            if time.monotonic() >= next_expiry_s:
                has_more = False
                with suppress(*_STORE_ERRORS):
                    has_more = await self._run_on_thread(lambda: self._open_store().delete_expired())
                next_expiry_s = time.monotonic() + (0.05 if has_more else EXPIRY_INTERVAL_S)
            with suppress(TimeoutError):
                async with asyncio.timeout(min(POLL_INTERVAL_S, next_expiry_s - time.monotonic())):
                    await self._wakeup.wait()

    async def _flush(self) -> None:
        changes, waiters, self._waiters = list(self.pending_changes), self._waiters, []

        def commit_changes() -> None:
            store = self._open_store()
            with store.connection:
                for change in changes:
                    change(store)

        try:
            await self._run_on_thread(commit_changes)
        except _STORE_ERRORS as error:
            self._set_error(format_error(error))
        else:
            del self.pending_changes[: len(changes)]
            self._set_error(None)
        for waiter in waiters:
            _resolve_waiter(waiter, self.error is None)

    def _set_error(self, error: str | None) -> None:
        if error and not self.error:
            logger.error("The incident log %s cannot be written: %s. Checking continues.", self._path, error)
        elif self.error and not error:
            logger.warning("The incident log is being written again.")
        self.error = error

    def _open_store(self) -> IncidentStore:
        """Return the store, reopened if the path no longer names the file that is open."""
        if self._store and self._is_file_replaced():
            logger.warning("The incident log %s was removed or replaced: opening that path again.", self._path)
            with suppress(sqlite3.Error):
                self._inherited_rows += self._store.read_active_rows()
                self._store.truncate_wal()  # SQLite would replay the old file's write-ahead log into the new file.
            self._close_store()
        if not self._store:
            self._store = IncidentStore(connect(self._path))
            self._file_status = self._path.stat() if self._path else None
        if self._inherited_rows:
            with self._store.connection:
                self._store.insert_rows(self._inherited_rows)
            self._inherited_rows = []
        return self._store

    def _is_file_replaced(self) -> bool:
        try:
            return bool(self._path and self._file_status and not os.path.samestat(self._path.stat(), self._file_status))
        except FileNotFoundError:
            return True

    def _close_store(self) -> None:
        store, self._store = self._store, None
        if store:
            store.connection.close()

    async def _run_on_thread(self, function: Callable[[], Result]) -> Result:
        return await asyncio.wrap_future(self._executor.submit(function))


def _resolve_waiter(waiter: asyncio.Future[bool], is_committed: bool) -> None:
    if not waiter.done():
        waiter.set_result(is_committed)
