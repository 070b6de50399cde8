"""The caller's interface to a Ray cluster, through a driver process. This module does not import Ray."""

import importlib.util
import itertools
import platform
import secrets
import shutil
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

from callguard.cluster.address import LOCAL, parse_address
from callguard.cluster.connection import create_credential, create_tls_context
from callguard.cluster.model_transfer import ModelRequest, answer_model_request
from callguard.cluster.protocol import CoreCountRequest, DriverReply, JoinRequest, StartActorRequest, StopActorRequest
from callguard.errors import CallguardError
from callguard.inference.model_set import ModelSet
from callguard.workers.protocol import read_message, serialize_message

STOP_TIMEOUT_S = 15.0


class ClusterClient:
    """Starts and stops actors, from any thread. A request starts the driver if it is not running."""

    def __init__(self, address: str, models: ModelSet, backend: str) -> None:
        parse_address(address)
        if platform.system() != "Linux":
            raise CallguardError("callguard runs on Ray only under Linux.")
        if not importlib.util.find_spec("ray"):
            raise CallguardError("This needs Ray: install callguard with its `ray` extra.")
        directory = Path(tempfile.gettempdir(), f"ray{secrets.token_hex(4)}")  # Unix socket paths must be short.
        self._join_request = JoinRequest(address, backend, create_credential(), directory)
        self.tls_context = create_tls_context(self._join_request.credential)
        self._models, self._is_closed = models, False
        self._keys, self._lock = itertools.count(), threading.RLock()
        self._driver: subprocess.Popen[bytes] | None = None
        self._readers: list[threading.Thread] = []
        self._pending: dict[int, Future[Any]] = {}

    def get_free_core_count(self) -> int:
        """Return the number of unreserved cores in the cluster. This blocks."""
        return int(self._submit_request(CoreCountRequest(next(self._keys))).result())

    def start_actor(self, reserves_core: bool = True) -> tuple[int, Future[tuple[str, int]]]:
        """Return a new actor's key and its future address. Call `stop_actor` even if that future fails."""
        return (key := next(self._keys)), self._submit_request(StartActorRequest(key, reserves_core))

    def stop_actor(self, key: int) -> None:
        """Kill the actor `key`, without waiting."""
        with self._lock:
            self._pending.pop(key, None)
            self._send_message(StopActorRequest(key))

    def answer_model_request(self, request: ModelRequest) -> object:
        """Return the reply to an actor's `request`. This reads files."""
        return answer_model_request(self._models, request, is_local=self._join_request.address == LOCAL)

    def close(self) -> None:
        """Stop all actors, and the cluster too if it is `local`. This blocks."""
        with self._lock:
            self._is_closed, driver = True, self._driver
            if driver and driver.stdin:
                with suppress(BrokenPipeError):
                    driver.stdin.close()
        if driver:
            driver.terminate()
            with suppress(subprocess.TimeoutExpired):
                driver.wait(STOP_TIMEOUT_S)
            driver.kill()
        for reader in self._readers:
            reader.join()

    def _submit_request(self, request: StartActorRequest | CoreCountRequest) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()  # Prevents a cancellation from racing with the reply.
        with self._lock:
            try:
                if self._is_closed:
                    raise OSError("the client is closed")
                if not self._driver:
                    self._start_driver()
            except OSError as error:
                future.set_exception(CallguardError(f"Ray cannot be used: {error.strerror or error}."))
            else:
                self._pending[request.key] = future
                self._send_message(request)
        return future

    def _start_driver(self) -> None:
        command, pipe = [sys.executable, "-P", "-m", "callguard.cluster.driver"], subprocess.PIPE
        self._driver = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, process_group=0)
        self._readers = [reader for reader in self._readers if reader.is_alive()]
        self._readers.append(threading.Thread(target=self._read_replies, args=(self._driver,), daemon=True))
        self._readers[-1].start()
        self._send_message(self._join_request)

    def _send_message(self, message: object) -> None:
        if self._driver and self._driver.stdin and not self._is_closed:
            with suppress(BrokenPipeError):
                self._driver.stdin.write(serialize_message(message))
                self._driver.stdin.flush()

    def _read_replies(self, driver: subprocess.Popen[bytes]) -> None:
        assert driver.stdout
        error = f"The Ray cluster at {self._join_request.address} was lost."
        with suppress(BrokenPipeError), driver:
            with suppress(ConnectionResetError):
                while (reply := read_message(driver.stdout)).key is not None:
                    self._resolve_future(reply)
                error = reply.error
            driver.wait()
            shutil.rmtree(self._join_request.temporary_directory, ignore_errors=True)
            with self._lock:
                self._driver = None
                for key in list(self._pending):
                    self._resolve_future(DriverReply(key, error=error))

    def _resolve_future(self, reply: DriverReply) -> None:
        with self._lock:
            if reply.key is not None and (future := self._pending.pop(reply.key, None)):
                if reply.error:
                    future.set_exception(CallguardError(reply.error))
                else:
                    future.set_result(reply.value)
