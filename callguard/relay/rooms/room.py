"""A relayed call: who is in it or waiting, and which messages each participant receives."""

import asyncio
import time
from dataclasses import asdict, replace
from typing import Any

from callguard.errors import CallguardError
from callguard.incidents.calls import CallRecord, ParticipantRecord
from callguard.incidents.incident import Json
from callguard.relay import messages
from callguard.relay.auth.tokens import Role
from callguard.relay.call import Call, RelayContext
from callguard.relay.messages import AccessDeniedError, EndedMessage
from callguard.relay.rooms.challenge_coordinator import ChallengeCoordinator
from callguard.relay.rooms.earlier_warnings import find_earlier_warnings
from callguard.relay.rooms.media_router import MediaRouter
from callguard.relay.rooms.participant import Participant
from callguard.relay.rooms.waiting_room import WaitingRoom
from callguard.relay.stream_monitor import StreamMonitor

MAX_PARTICIPANTS = 8
REMOVED = EndedMessage("The host has removed you from this call.", "removed")
HOST_LEFT = "the host left the call"


class Room(Call):
    """Only hosts receive results."""

    def __init__(self, context: RelayContext, record: CallRecord) -> None:
        super().__init__(context, record)
        self.expires_s = record.links_expire_s
        self.participants: dict[str, Participant] = {}
        self.demo_caption: str | None = None
        self.media = MediaRouter(self, self.participants, self._broadcast_room, self._disconnect)
        self.challenges = ChallengeCoordinator(self.participants, self.media.monitors, self.send_to_hosts)
        self._waiting_room = WaitingRoom(context.settings.admit_all)

    @property
    def is_live(self) -> bool:
        return bool(self.participants or self._waiting_room.waiting)

    def describe_live_state(self) -> Json:
        participants = []
        for each in self.participants.values():
            monitor = self.media.monitors.get((each.id, "camera"))
            guard = asdict(monitor.get_status_message().status) if monitor else None
            participants.append(self._describe_for_hosts(each) | {"guard": guard})
        return super().describe_live_state() | {
            "participants": participants,
            "waiting": self._get_waiting_list().waiting,
            "challenge": self.challenges.describe_challenge(),
        }

    def find_participant(self, participant_id: str) -> Participant | None:
        return self.participants.get(participant_id) or self._waiting_room.waiting.get(participant_id)

    def is_present(self, participant: Participant) -> bool:
        """Return whether `participant` is in the call, and not waiting or gone."""
        return self.participants.get(participant.id) is participant

    def join(self, participant: Participant) -> None:
        """Add `participant` to the call or, as a guest who is not admitted, to the waiting room."""
        if participant.id in self._waiting_room.banned_ids:
            raise AccessDeniedError(REMOVED.reason, REMOVED.code)
        if previous := self.find_participant(participant.id):
            self._disconnect(previous, EndedMessage("You joined this call again from another tab.", "replaced"))
        if participant.role in (Role.GUEST, Role.SENDER):
            participant.earlier = find_earlier_warnings(participant, self.warnings.entries, self.stats)
        if self._waiting_room.is_admitted(participant):
            self._check_capacity(participant.role)
            self._add_participant(participant)
        else:
            self._waiting_room.enqueue(participant)
            participant.send(messages.WaitingMessage())
            self._publish_event("participant.waiting", participant)
            self.send_to_hosts(self._get_waiting_list())

    def admit(self, participant_id: str, actor: str) -> None:
        if guest := self._waiting_room.waiting.get(participant_id):
            self._check_capacity(guest.role)
            self._waiting_room.admit(guest)
            self.context.publisher.audit("admitted", actor, self.id, participant_id)
            self._add_participant(guest)
            self.send_to_hosts(self._get_waiting_list())

    def remove(self, participant_id: str, actor: str) -> None:
        if participant := self.find_participant(participant_id):
            if participant.role is Role.HOST:
                raise CallguardError("A host cannot be removed.")
            self._waiting_room.banned_ids.add(participant_id)
            refused = EndedMessage("The host did not let you into this call.", "refused")
            message = REMOVED if self.is_present(participant) else refused
            self.context.publisher.audit(message.code, actor, self.id, participant_id)
            self._disconnect(participant, message)

    def leave(self, participant: Participant) -> None:
        if self._waiting_room.waiting.get(participant.id) is participant:
            del self._waiting_room.waiting[participant.id]
            self._publish_event("participant.left", participant)
            self.send_to_hosts(self._get_waiting_list())
        elif self.is_present(participant):
            del self.participants[participant.id]
            self.media.remove_participant(participant)
            self.end_participation(participant.id)
            if participant.role is Role.HOST and not any(each.role is Role.HOST for each in self.participants.values()):
                self._waiting_room.revoke_admissions()
                self.challenges.abort_challenge(HOST_LEFT)
            self._publish_event("participant.left", participant)
            self._broadcast_room()

    def update_settings(self, **changes: Any) -> asyncio.Future[bool]:
        """Call `update_record` with `changes`, and show them on the pages."""
        is_saved = self.update_record(**changes)
        self._broadcast_room()
        return is_saved

    def send_chat(self, sender: Participant, text: str) -> None:
        message = messages.ChatMessage(sender.id, sender.name, text, time.time())
        for participant in self.participants.values():
            participant.send(message)

    def set_demo_caption(self, caption: str) -> None:
        self.demo_caption, self.challenges.is_available = caption, False
        self._broadcast_room()

    async def close(self, message: EndedMessage) -> None:
        """Send `message` to everyone before anyone leaves, so that a reconnecting page keeps its participant list."""
        participants = [*self.participants.values(), *self._waiting_room.waiting.values()]
        for participant in participants:
            participant.send(message)
        for participant in sorted(participants, key=lambda each: each.role is Role.HOST):
            self.leave(participant)
        await self.wait_for_tasks()

    def send_to_hosts(self, message: messages.OutgoingMessage) -> None:
        for participant in self.participants.values():
            if participant.role is Role.HOST:
                participant.send(message)

    def handle_status(self, monitor: StreamMonitor, message: messages.StatusMessage) -> None:
        super().handle_status(monitor, message)
        if message.has_frame and message.source == "camera" and (stats := self.stats.get(message.participant)):
            self.challenges.apply_policy(self.record.verify_policy, message, stats.verification)

    def handle_verification(self, monitor: StreamMonitor, message: messages.VerificationMessage) -> None:
        self.challenges.latest = message
        super().handle_verification(monitor, message)
        if guest := self.participants.get(monitor.owner.participant):
            guest.send(messages.ChallengeMessage(message.status))
        if self.challenges.is_active:
            progress = self.challenges.describe_challenge() or {}
            self.context.publisher.publish("challenge.progress", {"room": self.id, **progress})
        else:
            self._broadcast_room(hosts_only=True)

    def _check_capacity(self, role: Role) -> None:
        # The last slot is reserved for a host, so that guests cannot lock the host out.
        guest_count = sum(each.role is not Role.HOST for each in self.participants.values()) + (role is not Role.HOST)
        if len(self.participants) >= MAX_PARTICIPANTS or guest_count >= MAX_PARTICIPANTS:
            raise CallguardError(f"This call is full: it holds {MAX_PARTICIPANTS} people, the host among them.")

    def _add_participant(self, participant: Participant) -> None:
        self.participants[participant.id] = participant
        record = ParticipantRecord(self.id, participant.id, participant.name, role=participant.role)
        if stats := self.stats.get(participant.id):
            stats.record = replace(stats.record, browser=participant.browser, earlier=participant.earlier)
        self.start_participation(replace(record, browser=participant.browser, earlier=participant.earlier))
        self._publish_event("participant.joined", participant)
        self._broadcast_room()
        self.media.add_participant(participant)
        if participant.role is Role.HOST:
            participant.send(messages.WarningsMessage(self.warnings.entries))
            for (key, source), monitor in self.media.monitors.items():
                if key in self.participants and (source == "camera" or monitor.feed):
                    participant.send(monitor.get_status_message())
            participant.send(self._get_waiting_list())
            participant.send(self.challenges.latest)

    def _disconnect(self, participant: Participant, message: EndedMessage) -> None:
        self.leave(participant)
        participant.send(message)

    def _publish_event(self, event_type: str, participant: Participant) -> None:
        data = {"room": self.id, "participant": participant.id, "name": participant.name, "role": participant.role}
        self.context.publisher.publish(event_type, data)

    def _describe_for_hosts(self, participant: Participant) -> Json:
        verification = self.stats[participant.id].verification
        return participant.get_public_fields() | {"earlier": participant.earlier, "verification": verification}

    def _get_waiting_list(self) -> messages.WaitingListMessage:
        guests = self._waiting_room.waiting.values()
        return messages.WaitingListMessage(
            [{"id": each.id, "name": each.name, "earlier": each.earlier} for each in guests]
        )

    def _broadcast_room(self, *, hosts_only: bool = False) -> None:
        title, caption, participants = self.record.title, self.demo_caption, self.participants.values()
        for_guests = [participant.get_public_fields() for participant in participants]
        for_hosts = [self._describe_for_hosts(participant) for participant in participants]
        for participant in participants:
            if participant.role is Role.HOST:
                policy, models = self.record.verify_policy, self.context.pool.models
                participant.send(messages.HostRoomMessage(participant.id, title, for_hosts, caption, policy, models))
            elif not hosts_only:
                participant.send(messages.RoomMessage(participant.id, title, for_guests, caption))
