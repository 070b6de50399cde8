"""A WebSocket of JSON requests, replies and messages, with the limits that rooms and meetings share."""

import asyncio
import contextlib
import json
import time
from abc import ABC, abstractmethod
from typing import Generic, TypeVar

from aiohttp import WSMsgType, web
from pydantic import TypeAdapter, ValidationError

from callguard.errors import CallguardError
from callguard.incidents.incident import Json
from callguard.relay.http.socket_fallback import FallbackSocket
from callguard.relay.messages import (
    INVALID_TEXT,
    MAX_MESSAGE_BYTES,
    AccessDeniedError,
    BaseRequest,
    EndedMessage,
    OutgoingMessage,
    ReplyMessage,
)
from callguard.token_bucket import TokenBucket

JOIN_TIMEOUT_S = 10
HEARTBEAT_INTERVAL_S = 10
ACCESS_CHECK_INTERVAL_S = 0.5
MAX_QUEUED_MESSAGES = 1024
MESSAGES_PER_S = 20

RequestT = TypeVar("RequestT", bound=BaseRequest)


class WebSocketSession(ABC, Generic[RequestT]):
    """The client must join within `JOIN_TIMEOUT_S`. Until it has, a refused request ends the session."""

    def __init__(self, request_adapter: TypeAdapter[RequestT]) -> None:
        self._request_adapter = request_adapter
        self._send_queue: asyncio.Queue[Json] = asyncio.Queue(MAX_QUEUED_MESSAGES)
        self._rate_limit = TokenBucket(MESSAGES_PER_S, burst=100)

    @property
    @abstractmethod
    def _has_joined(self) -> bool: ...

    @abstractmethod
    async def _handle_request(self, request: RequestT) -> Json:
        """Return the fields of the reply, or raise `CallguardError` to refuse `request`."""

    @abstractmethod
    def _check_access(self) -> None:
        """Raise `AccessDeniedError` if the token that the client joined with has expired or was revoked."""

    @abstractmethod
    async def _on_close(self) -> None:
        """Called once, however the session ends."""

    def _serialize(self, message: OutgoingMessage) -> Json:
        return message.as_json()

    async def run(self, request: web.Request, fallback: FallbackSocket | None = None) -> web.StreamResponse:
        """Serve the session on the WebSocket that `request` opens, or on `fallback`."""
        self._socket: web.WebSocketResponse | FallbackSocket = fallback or web.WebSocketResponse(
            heartbeat=HEARTBEAT_INTERVAL_S, max_msg_size=MAX_MESSAGE_BYTES, compress=False, timeout=1
        )
        await self._socket.prepare(request)
        self._writer = asyncio.create_task(self._write_messages())
        tasks = [asyncio.create_task(self._read_messages()), asyncio.create_task(self._poll_access()), self._writer]
        try:
            finished, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await self._on_close()
        await asyncio.wait(tasks)
        await self._socket.close(drain=False)
        for task in finished:
            if not task.cancelled():
                task.result()
        return self._socket

    def send(self, message: OutgoingMessage) -> None:
        """Queue `message`. An `EndedMessage` ends the session once it has been written."""
        try:
            self._send_queue.put_nowait(self._serialize(message))
        except asyncio.QueueFull:
            # A dropped message could be a warning. A page that is disconnected reports that, and reconnects.
            self._writer.cancel()

    async def _write_messages(self) -> None:
        with contextlib.suppress(ConnectionError):
            while True:
                message = await self._send_queue.get()
                await self._socket.send_json(message)
                if message["type"] == EndedMessage.type:
                    return

    async def _poll_access(self) -> None:
        while True:
            await asyncio.sleep(ACCESS_CHECK_INTERVAL_S)
            try:
                self._check_access()
            except AccessDeniedError as error:
                self.send(EndedMessage(str(error), error.code))
                await asyncio.sleep(1)  # A client that does not read its socket is disconnected all the same.
                return

    async def _read_messages(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(JOIN_TIMEOUT_S) as deadline:
                async for frame in self._socket:
                    if frame.type is not WSMsgType.TEXT:
                        return
                    self.send(await self._build_reply(frame.data))
                    await asyncio.sleep(0)  # Messages that are already buffered must not delay the media.
                    if self._has_joined:
                        deadline.reschedule(None)

    async def _build_reply(self, text: str) -> OutgoingMessage:
        if not self._rate_limit.take(time.monotonic()):
            return EndedMessage(f"This page sent more than {MESSAGES_PER_S} messages a second: reload it.")
        try:
            request = self._request_adapter.validate_json(text)
        except ValidationError as error:
            return self._reject_request(text, error)
        try:
            return ReplyMessage(request.id, await self._handle_request(request))
        except AccessDeniedError as error:
            return EndedMessage(str(error), error.code, retry=error.code == "stopped")
        except CallguardError as error:
            return ReplyMessage(request.id, {"error": str(error)}) if self._has_joined else EndedMessage(str(error))

    def _reject_request(self, text: str, error: ValidationError) -> OutgoingMessage:
        """Invalid text that a user typed is refused. Any other malformed request `text` ends the session."""
        first = error.errors()[0]
        if not (first["type"].startswith("string_") and (reason := INVALID_TEXT.get(str(first["loc"][-1])))):
            return EndedMessage("callguard did not understand a request: reload the page, or update the extension.")
        return ReplyMessage(json.loads(text).get("id"), {"error": reason}) if self._has_joined else EndedMessage(reason)
