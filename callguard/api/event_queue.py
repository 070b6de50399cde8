"""The queue of events that a caller has not read, and their JSON form."""

import asyncio
from collections import deque
from dataclasses import asdict

from callguard.analysis.events import Event, FrameChecked, GuardStatus, WarningChanged

FORMAT_VERSION = 1
MAX_QUEUED_EVENTS = 256
_TYPE_NAMES = {FrameChecked: "checked", WarningChanged: "warning", GuardStatus: "status"}


def as_json(event: Event) -> dict[str, object]:
    """Return the fields of `event`, with `format_version` and `type`."""
    return {"format_version": FORMAT_VERSION, "type": _TYPE_NAMES[type(event)], **asdict(event)}


class EventQueue:
    """A bounded queue that drops its oldest `FrameChecked` first, so that a slow reader still receives warnings."""

    def __init__(self) -> None:
        self.dropped_count = 0
        self._events: deque[Event] = deque()
        self._changed = asyncio.Event()
        self._is_closed = False
        self._error: BaseException | None = None

    def put(self, event: Event) -> None:
        """Append `event`."""
        self._events.append(event)
        if len(self._events) > MAX_QUEUED_EVENTS:
            droppable = (index for index, each in enumerate(self._events) if isinstance(each, FrameChecked))
            del self._events[next(droppable, 0)]
            self.dropped_count += 1
        self._changed.set()

    def close(self, error: BaseException | None = None) -> None:
        """End the queue. After the last event, `get` raises `error`, or else `StopAsyncIteration`."""
        self._is_closed, self._error = True, error
        self._changed.set()

    async def get(self) -> Event:
        """Wait for the next event, and return it."""
        while not self._events:
            if self._is_closed:
                raise self._error or StopAsyncIteration
            self._changed.clear()
            await self._changed.wait()
        return self._events.popleft()
