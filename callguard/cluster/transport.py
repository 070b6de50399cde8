"""The Ray transports of `WorkerPool` and `ScanPool`."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from callguard.cluster.client import ClusterClient
from callguard.cluster.connection import CONNECT_TIMEOUT_S, WorkerConnection
from callguard.cluster.model_transfer import ModelRequest
from callguard.errors import CallguardError
from callguard.workers.protocol import (
    Connection,
    WorkerExited,
    WorkerReply,
    WorkerRequest,
    read_messages,
    serialize_message,
)


class _ActorConnection:
    """Wraps `connection`, and answers the actor's model requests from `cluster`."""

    def __init__(self, connection: WorkerConnection, cluster: ClusterClient) -> None:
        self._connection, self._cluster = connection, cluster

    def send(self, message: object) -> None:
        self._connection.send(message)

    def receive(self) -> Any:
        while isinstance(message := self._connection.receive(), ModelRequest):
            self.send(self._cluster.answer_model_request(message))
        return message


class RayTransport(ClusterClient):
    """A `ScanTransport` over actors."""

    is_remote = True

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        key, address = self.start_actor()
        try:
            with closing(WorkerConnection.connect(address.result(), self.tls_context)) as connection:
                yield _ActorConnection(connection, self)
        finally:
            self.stop_actor(key)


class RayWorker:
    """A `WorkerClient` for an actor on `cluster`."""

    def __init__(
        self, cluster: ClusterClient, on_reply: Callable[[WorkerReply], None], reserves_core: bool = True
    ) -> None:
        self.node: str | None = None
        """The IP address of its node, once it is scheduled."""
        self._cluster = cluster
        self._key, self._address = cluster.start_actor(reserves_core)
        self._writer: asyncio.StreamWriter | None = None
        self._unsent: list[WorkerRequest] = []
        self._task = asyncio.create_task(self._run_connection(on_reply))

    def send(self, request: WorkerRequest) -> None:
        """Queue `request`. Each stream limits its frames in flight, which bounds the socket's buffer."""
        if self._writer is None:
            self._unsent.append(request)
        elif not self._writer.is_closing():
            self._writer.write(serialize_message(request))

    async def stop(self) -> None:
        """Kill the actor, without waiting for its node, which may be unreachable."""
        self._task.cancel()
        await asyncio.wait([self._task])
        if self._writer:
            self._writer.transport.abort()
        self._cluster.stop_actor(self._key)

    async def _run_connection(self, on_reply: Callable[[WorkerReply], None]) -> None:
        try:
            self.node, port = await asyncio.wrap_future(self._address)
            async with asyncio.timeout(CONNECT_TIMEOUT_S):
                reader, self._writer = await asyncio.open_connection(self.node, port, ssl=self._cluster.tls_context)
        except CallguardError as error:
            on_reply(WorkerExited(str(error)))
            return
        except OSError:
            on_reply(WorkerExited(f"The analysis worker on {self.node} cannot be reached."))
            return
        while self._unsent:
            self.send(self._unsent.pop(0))
        with suppress(OSError):
            async for reply in read_messages(reader):
                if isinstance(reply, ModelRequest):
                    answer = await asyncio.to_thread(self._cluster.answer_model_request, reply)
                    self._writer.write(serialize_message(answer))
                else:
                    on_reply(reply)
        on_reply(WorkerExited(f"The analysis worker on {self.node} was lost."))
