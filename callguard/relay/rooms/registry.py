"""The relay's rooms."""

import asyncio
import time
from dataclasses import replace
from typing import Any

from callguard.errors import CallguardError
from callguard.incidents.calls import CallRecord
from callguard.incidents.store import IncidentStore
from callguard.relay.auth.tokens import TokenClaims
from callguard.relay.call import RelayContext
from callguard.relay.messages import AccessDeniedError, EndedMessage
from callguard.relay.rooms.participant import Participant
from callguard.relay.rooms.room import Room

MAX_ROOMS = 10_000
MAX_CLOSED_ROOMS = 1000
STOPPED = EndedMessage("The relay was stopped.", "stopped", retry=True)
CLOSED = EndedMessage("This call has been closed.", "call_ended")
UNSAVED_CLOSURE = "The call has ended, but that is not saved yet: if the relay restarts now, its links will work again."


class RoomRegistry:
    """A room's id is signed, so any relay with the key accepts it, once the log shows that it was not closed."""

    def __init__(self, context: RelayContext) -> None:
        self.context, self.settings, self.tokens = context, context.settings, context.authenticator.tokens
        self._publisher = context.publisher
        self._rooms: dict[str, Room] = {}
        self._recently_closed: dict[str, Room] = {}
        self._closures: dict[str, float] = {}
        """When the links of each closed room expire."""
        self._has_loaded_closures = self._is_stopped = False

    def __getitem__(self, room_id: str) -> Room:
        return self._rooms[room_id]

    def create_room(self, **fields: Any) -> str:
        """Return the id of a new room with the `CallRecord` `fields`. It is stored on `update_record` or first use."""
        now_s = time.time()
        if len(self._rooms) >= MAX_ROOMS:
            self._rooms = {key: room for key, room in self._rooms.items() if room.expires_s > now_s or room.is_live}
        if len(self._rooms) >= MAX_ROOMS:
            raise CallguardError(f"The relay already has {MAX_ROOMS:,} rooms whose links have not expired.")
        expires_s = self.tokens.get_expiry_s(fields.get("starts_at_s") or 0)
        room_id = self.tokens.create_room_id(expires_s)
        self._rooms[room_id] = Room(self.context, CallRecord(room_id, links_expire_s=expires_s, **fields))
        self._publisher.publish("room.created", {"room": room_id})
        return room_id

    def list_live_rooms(self) -> list[Room]:
        return [room for room in self._rooms.values() if room.is_live]

    def find_in_memory(self, room_id: str) -> Room | None:
        """Return the room `room_id`, open or recently closed, without reading the log."""
        return self._rooms.get(room_id) or self._recently_closed.get(room_id)

    def evict_room(self, room_id: str) -> None:
        """Drop what is in memory of the closed or expired room `room_id`."""
        self._rooms.pop(room_id, None)
        self._recently_closed.pop(room_id, None)

    async def is_closed(self, room_id: str) -> bool:
        """Return whether `room_id` was closed. Raises `CallguardError` if that needs the log, and it is unreadable."""
        if not (self._has_loaded_closures or room_id in self._rooms or room_id in self._closures):
            stored = await self._publisher.writer.read(IncidentStore.list_closed_rooms)
            self._closures, self._has_loaded_closures = stored | self._closures, True
        return room_id in self._closures

    async def find_room(self, room_id: str) -> Room | None:
        """Return the room `room_id`, or None if it is unknown, closed or expired. Raises as `is_closed` does."""
        expires_s = self.tokens.get_room_expiry_s(room_id)
        if room_id not in self._rooms and expires_s > time.time() and not await self.is_closed(room_id):
            saved = await self.context.load_call(room_id)
            if room_id not in self._rooms and room_id not in self._closures:  # Another request may have been faster.
                self._rooms[room_id] = Room(self.context, CallRecord(room_id, links_expire_s=expires_s))
                self._rooms[room_id].restore_state(saved)
        room = self._rooms.get(room_id)
        return room if room and (room.is_live or room.expires_s > time.time()) else None

    async def authorize_token(self, token: str) -> tuple[Room, TokenClaims]:
        """Return the open room that `token` is for, and its claims, or raise `AccessDeniedError`."""
        claims, _ = self.context.authenticator.verify_token(token)
        try:
            room = await self.find_room(claims.room)
        except CallguardError as error:  # The cause names a path, which is for the operator and not for a guest.
            raise CallguardError(
                "The relay cannot read its incident log to check this link: try again later."
            ) from error
        if not room:
            raise AccessDeniedError(CLOSED.reason, CLOSED.code)
        return room, claims

    def join(self, room: Room, participant: Participant) -> None:
        """Call `room.join` if the relay has capacity. A room with only waiting guests does not count."""
        if self._is_stopped:
            raise AccessDeniedError(STOPPED.reason, STOPPED.code)
        if room.id in self._closures:
            raise AccessDeniedError(CLOSED.reason, CLOSED.code)
        limit = self.settings.max_calls
        if not room.participants and sum(bool(other.participants) for other in self._rooms.values()) >= limit:
            raise CallguardError(f"The relay is busy: it carries at most {limit} calls at once. Try again later.")
        if not room.participants:
            room.check_analysis_capacity()
        room.join(participant)

    async def close_room(self, room_id: str, actor: str) -> bool:
        """End the call in `room_id`, which is open or already closed. Return whether the closure is on the disk."""
        return await asyncio.shield(self._close_room(room_id, actor))  # A host's own session ends meanwhile.

    async def close(self) -> None:
        self._is_stopped = True
        await asyncio.gather(*(room.close(STOPPED) for room in self._rooms.values() if room.is_live))
        await asyncio.gather(*(room.wait_for_tasks() for room in (self._rooms | self._recently_closed).values()))

    async def _close_room(self, room_id: str, actor: str) -> bool:
        expires_s = self.tokens.get_room_expiry_s(room_id)
        self._closures = {key: each for key, each in self._closures.items() if each > time.time()} | {
            room_id: expires_s
        }
        closure = self._publisher.close_room(room_id, expires_s)
        if not (room := self._rooms.pop(room_id, None)):
            return await closure
        self._recently_closed[room_id] = room
        if len(self._recently_closed) > MAX_CLOSED_ROOMS:
            del self._recently_closed[next(iter(self._recently_closed))]
        self._publisher.audit("ended", actor, room_id)
        room.update_record(ended_at_s=room.record.ended_at_s or time.time())
        if not (is_saved := await closure):
            room.send_to_hosts(replace(CLOSED, reason=UNSAVED_CLOSURE))
        await room.close(CLOSED)
        self._publisher.publish("room.closed", {"room": room_id})
        return is_saved
