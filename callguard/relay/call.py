"""What a room and a meeting have in common: warnings, participants' totals, and their record in the incident log."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Coroutine
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from callguard.api import Event, GuardPool
from callguard.errors import CallguardError
from callguard.incidents.calls import CallRecord, ParticipantRecord, StoredCall
from callguard.incidents.incident import Json
from callguard.incidents.publisher import IncidentPublisher
from callguard.relay.auth.authenticator import Authenticator
from callguard.relay.messages import OutgoingMessage, StatusMessage, VerificationMessage, WarningsMessage
from callguard.relay.participant_stats import ParticipantStats
from callguard.relay.settings import Settings
from callguard.relay.warning_history import WarningHistory
from callguard.rtc.transport import Transport

if TYPE_CHECKING:
    from callguard.relay.stream_monitor import StreamMonitor

SAVE_INTERVAL_S = 5.0
RECONNECTION_WINDOW_S = 60.0
MAX_PARTICIPANTS_IN_MEMORY = 200
MAX_RESTORED_INCIDENTS = 1000


class SavedCall(NamedTuple):
    """What the incident log holds of a call."""

    stored: StoredCall | None
    incidents: list[Json]


@dataclass
class RelayContext:
    """The services that all calls share."""

    settings: Settings
    authenticator: Authenticator
    pool: GuardPool
    publisher: IncidentPublisher
    on_event: Callable[[str, Event], None]
    """Receives the participant's name and each analysis event."""
    active_monitors: set["StreamMonitor"] = field(default_factory=set)
    checked_frame_count: int = 0

    async def load_call(self, call_id: str) -> SavedCall:
        """Return what `Call.restore_state` needs. Raises `CallguardError` if the log cannot be read."""
        stored = await self.publisher.writer.read(lambda store: store.calls.get_call(call_id))
        types = ("warning.raised", "warning.cleared", "challenge.finished")
        return SavedCall(stored, await self.publisher.read(call_id, None, MAX_RESTORED_INCIDENTS, types, latest=True))


class Call(ABC):
    """Receives the results of its stream monitors, sends them to the hosts, and keeps the stored record current."""

    def __init__(self, context: RelayContext, record: CallRecord) -> None:
        self.context, self.record, self.id = context, record, record.room
        self.warnings = WarningHistory()
        self.stats: dict[str, ParticipantStats] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._save_timer: asyncio.TimerHandle | None = None

    @property
    @abstractmethod
    def is_live(self) -> bool: ...

    @abstractmethod
    def send_to_hosts(self, message: OutgoingMessage) -> None: ...

    def check_analysis_capacity(self) -> None:
        """Raise `CallguardError` if this is a new call and the workers are full. A running call may reconnect."""
        record = self.record
        is_running = record.started_at_s and time.time() - (record.ended_at_s or time.time()) < RECONNECTION_WINDOW_S
        if not (is_running or self.context.pool.has_capacity):
            raise CallguardError("The relay is busy: it cannot check more video than it does now. Try again later.")

    def restore_state(self, saved: SavedCall) -> None:
        """Continue from `saved`, after a restart."""
        if saved.stored:
            self.record = replace(saved.stored.call, links_expire_s=self.record.links_expire_s)
            self.stats = {record.id: ParticipantStats(record) for record in saved.stored.participants}
        for data in (incident["data"] for incident in saved.incidents):
            if "change" in data:
                self.warnings.add_incident(data)
            elif stats := self.stats.get(data["participant"]):
                stats.record_verification(data["result"])

    def update_record(self, **changes: Any) -> asyncio.Future[bool]:
        """Apply `changes` to the record and save it. Return a future of whether it was committed."""
        self.record = replace(self.record, **changes)
        return self.context.publisher.save_call(self.record)

    def get_stored_form(self) -> StoredCall:
        """Return the current record and participants, which may be newer than those in the log."""
        return StoredCall(self.record, [stats.get_record(time.monotonic()) for stats in self.stats.values()])

    def describe_live_state(self) -> Json:
        """Return the HTTP API's fields that only a call in memory has. They contain results."""
        return {"open_warnings": [asdict(entry) for entry in self.warnings.entries if not entry.cleared]}

    def start_participation(self, new_record: ParticipantRecord) -> ParticipantStats:
        """Return the stats of the participant in `new_record`, who has joined. A checked one starts the call."""
        stats = self.stats.setdefault(new_record.id, ParticipantStats(new_record))
        stats.record_join(new_record.name, time.monotonic())
        if len(self.stats) > MAX_PARTICIPANTS_IN_MEMORY:
            del self.stats[next(key for key, each in self.stats.items() if not each.is_present)]
        models = self.context.pool.model_set
        self.update_record(
            started_at_s=self.record.started_at_s or (time.time() if new_record.is_checked else None),
            ended_at_s=None,
            model=models.version,
            model_results=models.primary.card.results,
        )
        self.save_participants()
        return stats

    def end_participation(self, participant_id: str) -> None:
        if (stats := self.stats.get(participant_id)) and stats.is_present:
            stats.record_leave(time.monotonic())
            self.save_participant(stats)
            if self.record.started_at_s and not any(each.is_present for each in self.stats.values()):
                self.update_record(ended_at_s=time.time())

    def save_participant(self, stats: ParticipantStats) -> None:
        self.context.publisher.save_participant(stats.get_record(time.monotonic()), stats.timeline.take_samples())

    def handle_status(self, monitor: "StreamMonitor", message: StatusMessage) -> None:
        self.send_to_hosts(message)
        if message.source == "camera" and (stats := self.stats.get(message.participant)):
            stats.record_state(message.status.state, message.status.score, time.monotonic())

    def handle_warning(self, data: Json) -> None:
        """Apply the `data` of a `warning.raised` or `warning.cleared` incident."""
        self.warnings.add_incident(data)
        if data["change"] == "raised" and (stats := self.stats.get(data["participant"])):
            stats.record_warnings()
        self.send_warnings()

    def handle_verification(self, monitor: "StreamMonitor", message: VerificationMessage) -> None:
        if message.status.result and (stats := self.stats.get(monitor.owner.participant)):
            stats.record_verification(message.status.result.as_json())
        self.send_to_hosts(message)

    def acknowledge_warnings(self, warning_ids: Collection[str]) -> None:
        for entry in self.warnings.entries:
            entry.acknowledged |= entry.id in warning_ids
        self.send_warnings()

    def set_review(self, warning_id: str, review: Json) -> None:
        for entry in self.warnings.entries:
            if entry.id == warning_id:
                entry.review = review
        self.send_warnings()

    def send_warnings(self) -> None:
        self.send_to_hosts(WarningsMessage(self.warnings.entries))

    def start_task(self, coroutine: Coroutine[None, None, None]) -> None:
        self._tasks.add(task := asyncio.create_task(coroutine))
        task.add_done_callback(self._tasks.discard)

    def close_transport(self, transport: Transport) -> None:
        transport.close()
        self.start_task(transport.wait_closed())

    async def wait_for_tasks(self) -> None:
        """Wait until the closed streams' last incidents are recorded and their sockets are released."""
        while self._tasks:
            await asyncio.wait(self._tasks)

    def save_participants(self) -> None:
        """Save those who are present, now and then every `SAVE_INTERVAL_S` while there are any."""
        if self._save_timer:
            self._save_timer.cancel()
        if present := [stats for stats in self.stats.values() if stats.is_present]:
            self._save_timer = asyncio.get_running_loop().call_later(SAVE_INTERVAL_S, self.save_participants)
        for stats in present:
            self.save_participant(stats)
