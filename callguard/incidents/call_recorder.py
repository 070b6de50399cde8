"""Stores a run of `scan` or `watch` as a call, with the same incidents and webhooks as a relay call."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from callguard.analysis.stream_state import StreamState
from callguard.api import CallguardError, Event, VerificationResult
from callguard.incidents.audit import get_local_actor
from callguard.incidents.calls import CallKind, CallRecord, ParticipantRecord
from callguard.incidents.incident import Json
from callguard.incidents.publisher import IncidentPublisher
from callguard.incidents.stream_recorder import IncidentDraft, StreamRecorder
from callguard.incidents.timeline import TRACE_INTERVAL_S, StateTimeline
from callguard.inference.model_set import ModelSet

SAVE_INTERVAL_S = 5.0


@dataclass(frozen=True)
class RecordingSettings:
    """The arguments of an `IncidentPublisher`."""

    log_path: Path | None
    retention_days: float
    webhook_urls: tuple[str, ...] = ()
    webhook_key: bytes = field(default=b"", repr=False)


@dataclass
class _RecordedSource:
    record: ParticipantRecord
    recorder: StreamRecorder
    state: StreamState = field(default_factory=StreamState)
    timeline: StateTimeline = field(default_factory=StateTimeline)

    def update_timeline(self) -> None:
        status = self.state.get_status(now_s := time.monotonic())
        self.timeline.update(status.state, status.score, now_s)


class CallRecorder:
    """Stores each watched source, or each scanned file, as one participant of `call`."""

    def __init__(self, publisher: IncidentPublisher, call: CallRecord) -> None:
        self.call = call
        self._publisher = publisher
        self._sources: dict[str, _RecordedSource] = {}

    async def handle_event(self, event: Event) -> None:
        """Record `event` of the live source that `event.stream` names."""
        source = self._get_source(event.stream)
        source.state.handle_event(event, time.monotonic())
        source.update_timeline()
        await source.recorder.handle_event(event, model=self.call.model)

    async def record_verification(self, stream: str, result: VerificationResult) -> None:
        """Record the Verify now `result` of the live source `stream`, without its images."""
        await self._get_source(stream).recorder.record_verification(result, stream=stream, model=self.call.model)

    async def record_file(self, name: str, verdict: str, drafts: Iterable[IncidentDraft]) -> None:
        """Record the `verdict` and incidents of the scanned file `name`, and wait for the first webhook attempts."""
        record = self._create_participant(name)
        self._publisher.save_participant(replace(record, verdict=verdict))
        context = _get_identity(record) | {"stream": name, "model": self.call.model}
        for draft in drafts:
            await self._publisher.record(draft.type, draft.data | context, draft.trace)
        await self._publisher.webhooks.drain()

    async def save_periodically(self) -> None:
        """Update and save the live sources' records until cancelled."""
        while True:
            for _ in range(round(SAVE_INTERVAL_S / TRACE_INTERVAL_S)):
                await asyncio.sleep(TRACE_INTERVAL_S)
                for source in self._sources.values():
                    source.update_timeline()
            self.save_sources()

    def save_sources(self, left_at_s: float | None = None) -> None:
        """Save the record and the new trace samples of each live source."""
        for source in self._sources.values():
            source.update_timeline()
            record = replace(source.record, seconds=source.timeline.seconds, left_at_s=left_at_s)
            self._publisher.save_participant(record, source.timeline.take_samples())

    def _create_participant(self, name: str) -> ParticipantRecord:
        return ParticipantRecord(self.call.room, secrets.token_hex(8), name, role="source")

    def _get_source(self, name: str) -> _RecordedSource:
        if name not in self._sources:
            record = self._create_participant(name)
            self._sources[name] = _RecordedSource(record, StreamRecorder(self._publisher, _get_identity(record)))
            self._sources[name].state.start_video(time.monotonic())
            self._publisher.save_participant(record)
        return self._sources[name]


@asynccontextmanager
async def open_call_recorder(
    settings: RecordingSettings, *, kind: CallKind, title: str, models: ModelSet
) -> AsyncIterator[CallRecorder]:
    """Yield the recorder of a new call, which ends with the block. Raises `CallguardError` if it cannot be stored."""
    call = CallRecord(
        room=f"{kind}-{secrets.token_hex(8)}",
        title=title,
        kind=kind,
        started_at_s=time.time(),
        operator=get_local_actor(),
        model=models.version,
        model_results=models.primary.card.results,
    )
    publisher = IncidentPublisher(
        settings.log_path, settings.retention_days, settings.webhook_urls, settings.webhook_key
    )
    async with publisher:
        publisher.save_call(call)
        recorder = CallRecorder(publisher, call)
        task = asyncio.create_task(recorder.save_periodically())
        try:
            yield recorder
        finally:
            task.cancel()
            recorder.save_sources(ended_at_s := time.time())
            publisher.save_call(replace(call, ended_at_s=ended_at_s))
        await publisher.webhooks.drain()
    if error := publisher.writer.error:
        raise CallguardError(f"The incident log {settings.log_path} cannot be written: {error}.")


def _get_identity(record: ParticipantRecord) -> Json:
    return {"room": record.room, "participant": record.id, "name": record.name}
