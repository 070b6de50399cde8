"""Publishes incidents: to the log first, then to subscribers, webhooks and the process's logging."""

import asyncio
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self, get_args

from callguard.errors import CallguardError
from callguard.incidents.calls import CallRecord, ParticipantRecord, TraceSample
from callguard.incidents.incident import (
    SECONDS_PER_DAY,
    CaptionedJpeg,
    Incident,
    IncidentIdGenerator,
    IncidentType,
    Json,
    Trace,
    format_reason,
    format_utc_timestamp,
)
from callguard.incidents.review import Review
from callguard.incidents.store import IncidentFilter, IncidentStore
from callguard.incidents.webhooks import WebhookSender
from callguard.incidents.writer import IncidentWriter

logger = logging.getLogger(__name__)

MAX_QUEUED_EVENTS = 4096
_REVIEW_KEYS = ("format_version", "room", "participant", "name", "stream", "model")
"""The keys that a review copies from its warning."""


@dataclass(eq=False)
class Subscriber:
    """A queue of events that ends with None. An overflow ends it too, because a gap would go unnoticed."""

    includes_frames: bool
    """Whether it receives `frame.checked`."""
    events: asyncio.Queue[Json | None] = field(default_factory=asyncio.Queue)

    def put(self, event: Json | None) -> None:
        if (size := self.events.qsize()) <= MAX_QUEUED_EVENTS:
            self.events.put_nowait(event if size < MAX_QUEUED_EVENTS else None)


class IncidentPublisher:
    """An async context manager. With `retention_days` 0 it stores no incident or participant, only pending webhooks.

    Methods that return a `Future[bool]` return that of `IncidentWriter.write`.
    """

    def __init__(self, path: Path | None, retention_days: float, webhook_urls: Sequence[str], webhook_key: bytes):
        self.retention_days = retention_days
        self.writer = IncidentWriter(path)
        self.webhooks = WebhookSender(self.writer, webhook_urls, webhook_key)
        self.counts: Counter[str] = Counter(dict.fromkeys(get_args(IncidentType), 0))
        self.subscribers: defaultdict[str | None, set[Subscriber]] = defaultdict(set)
        """By room. Those under None receive the events of every room."""
        self._ids = IncidentIdGenerator()

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(self.writer)
            await stack.enter_async_context(self.webhooks)
            self._exit_stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._exit_stack.aclose()

    def record(
        self, incident_type: IncidentType, data: Json, trace: Trace, images: Sequence[CaptionedJpeg] = ()
    ) -> asyncio.Future[Incident]:
        """Store and publish an incident. Show it only once the returned future is done, or a crash could lose it."""
        stamp = {"id": self._ids.generate_id(), "timestamp": format_utc_timestamp(time.time())}
        incident = Incident(incident_type, stamp | data, trace, list(images))
        insertion = _Insertion(incident, self._get_expiry_s() if self.retention_days else None, self.webhooks)
        result: asyncio.Future[Incident] = asyncio.get_running_loop().create_future()

        def publish_incident(_: object) -> None:
            result.set_result(incident)
            self.counts[incident_type] += 1
            self.webhooks.send(incident, insertion)
            self._broadcast(incident.as_json())
            fields = {key: incident.data[key] for key in ("id", "room", "participant", "model")}
            fields |= {"event": incident_type, "who": data["name"]}
            logger.info("%s", format_reason(incident.as_json()), extra=fields)

        self.writer.write(insertion).add_done_callback(publish_incident)
        return asyncio.shield(result)

    def publish(self, event_type: str, data: Json) -> None:
        """Send subscribers an event that is not stored."""
        self._broadcast({"type": event_type, "timestamp": format_utc_timestamp(time.time()), "data": data})
        if event_type.startswith(("room.", "participant.")):
            fields = {"who" if key == "name" else key: value for key, value in data.items()}
            logger.info("%s", event_type.replace(".", " "), extra={"event": event_type, **fields})

    def save_call(self, call: CallRecord) -> asyncio.Future[bool]:
        expires_s = self._get_expiry_s()
        return self.writer.write(lambda store: store.calls.save_call(call, expires_s))

    def save_participant(self, record: ParticipantRecord, samples: Sequence[TraceSample] = ()) -> asyncio.Future[bool]:
        """Insert or replace `record`, and append `samples` to its trace."""
        expires_s, samples = self._get_expiry_s(), list(samples)

        def save_record(store: IncidentStore) -> None:
            if self.retention_days:
                store.calls.save_participant(record, expires_s, samples)

        return self.writer.write(save_record, low_priority=True)

    def close_room(self, room: str, links_expire_s: float) -> asyncio.Future[bool]:
        return self.writer.write(lambda store: store.close_room(room, links_expire_s))

    def audit(self, action: str, actor: str, room: str | None = None, target: str = "") -> asyncio.Future[bool]:
        """Add an entry to the audit record. `target` is an id, never a guest's name."""
        time_s, days = time.time(), self.retention_days
        return self.writer.write(
            lambda store: store.audit.add_entry(action, actor, room, target, time_s=time_s, retention_days=days)
        )

    async def review(self, room: str, incident_id: str, review: Review, reviewer: str) -> Json | None:
        """Record and return the `review` of a warning, or return None if `room` has no warning `incident_id`.

        Raises `CallguardError` if the log cannot be written.
        """
        warning_filter = IncidentFilter(ids=[incident_id], types=["warning.raised"], room=room)
        if not (warnings := await self.writer.read(lambda store: store.read_incidents(warning_filter))):
            return None
        result = review.model_dump() | {"by": reviewer, "timestamp": format_utc_timestamp(time.time())}
        data = {key: value for key, value in warnings[0]["data"].items() if key in _REVIEW_KEYS}
        recorded = self.record(
            "warning.reviewed", data | {"type": "review", "warning": incident_id, "review": result}, []
        )
        is_committed = await self.audit("reviewed", reviewer, room, incident_id)
        await recorded
        self._require_commit(is_committed)
        return result

    async def delete_call(self, room: str, actor: str) -> None:
        """Delete all that is stored of `room` but its closure and audit entries. Raises `CallguardError` on failure."""

        def delete_room(store: IncidentStore) -> None:
            store.calls.delete_call(room)
            store.delete_incidents(list(store.find_incidents(IncidentFilter(room=room))))
            store.audit.add_entry("deleted", actor, room, "call", retention_days=self.retention_days)

        self._require_commit(await self.writer.write(delete_room))
        await self.writer.read(IncidentStore.truncate_wal)

    def has_frame_subscribers(self, room: str) -> bool:
        return any(subscriber.includes_frames for subscriber in self._get_subscribers(room))

    @contextmanager
    def subscribe(self, room: str | None, includes_frames: bool) -> Iterator[Subscriber]:
        """Yield a subscriber to the events of `room`, or with None of every room."""
        self.subscribers[room].add(subscriber := Subscriber(includes_frames))
        try:
            yield subscriber
        finally:
            self.subscribers[room].discard(subscriber)
            if not self.subscribers[room]:
                del self.subscribers[room]

    def close_subscribers(self) -> None:
        for subscribers in self.subscribers.values():
            for subscriber in subscribers:
                subscriber.put(None)

    async def read(
        self, room: str | None, after: str | None, limit: int, types: Sequence[str] = (), *, latest: bool = False
    ) -> list[Json]:
        """Return the first `limit` incidents after the id `after`, or the `latest` ones, oldest first.

        Incidents that are not yet written are included. If the log cannot be read they are the only ones, and
        `writer.error` has the cause.
        """
        pending = [each.incident for each in self.writer.pending_changes if isinstance(each, _Insertion)]
        incidents = {
            each.id: each.as_json()
            for each in (pending if self.retention_days else ())
            if room in (None, each.data["room"]) and each.id > (after or "") and (each.type in types or not types)
        }
        incident_filter = IncidentFilter(types=types, room=room, after=after)
        with suppress(*([CallguardError] if self.writer.error else [])):
            stored = await self.writer.read(
                lambda store: store.read_incidents(incident_filter, limit, newest_first=latest)
            )
            incidents |= {each["data"]["id"]: each for each in stored}
        return [incidents[incident_id] for incident_id in sorted(sorted(incidents, reverse=latest)[:limit])]

    def _get_expiry_s(self) -> float:
        return time.time() + self.retention_days * SECONDS_PER_DAY

    def _require_commit(self, is_committed: bool) -> None:
        if not is_committed:
            raise CallguardError(f"The incident log cannot be written: {self.writer.error or 'the disk is too slow'}.")

    def _get_subscribers(self, room: str) -> list[Subscriber]:
        return [*self.subscribers.get(room, ()), *self.subscribers.get(None, ())]

    def _broadcast(self, event: Json) -> None:
        for subscriber in self._get_subscribers(event["data"]["room"]):
            if subscriber.includes_frames or event["type"] != "frame.checked":
                subscriber.put(event)


@dataclass(frozen=True, eq=False)
class _Insertion:
    """Writes an incident and its webhooks in one transaction. With `expires_s` None, only the webhooks."""

    incident: Incident
    expires_s: float | None
    webhooks: WebhookSender

    def __call__(self, store: IncidentStore) -> None:
        if self.expires_s is not None:
            store.add_incident(self.incident, self.expires_s)
        self.webhooks.enqueue(store, self.incident)
