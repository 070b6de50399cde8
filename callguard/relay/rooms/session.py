"""The WebSocket of one call page."""

import time
from typing import Annotated

from pydantic import Field, TypeAdapter

from callguard.errors import CallguardError
from callguard.incidents.incident import Json
from callguard.relay import messages
from callguard.relay.auth.authenticator import format_host_actor
from callguard.relay.auth.tokens import Role
from callguard.relay.auth.turn import create_ice_servers
from callguard.relay.http.websocket import WebSocketSession
from callguard.relay.messages import (
    Acknowledge,
    AdmitOrRemove,
    Chat,
    EndCall,
    Join,
    Ping,
    Publish,
    SetDevices,
    SetVerifyPolicy,
    Subscribe,
    Unpublish,
    Verify,
)
from callguard.relay.rooms.participant import Participant, derive_id
from callguard.relay.rooms.registry import RoomRegistry
from callguard.relay.rooms.room import Room
from callguard.token_bucket import TokenBucket

_HostRequest = AdmitOrRemove | Acknowledge | SetVerifyPolicy | EndCall
_Request = Join | Publish | Unpublish | Subscribe | SetDevices | Chat | Verify | Ping | _HostRequest
_REQUEST_ADAPTER: TypeAdapter[_Request] = TypeAdapter(Annotated[_Request, Field(discriminator="type")])


class RoomSession(WebSocketSession[_Request]):
    """Media uses `address`, the local address of the socket. `path_room_id` is the room in the URL, if it has one."""

    def __init__(self, rooms: RoomRegistry, address: str, path_room_id: str | None) -> None:
        super().__init__(_REQUEST_ADAPTER)
        self._rooms, self._address, self._path_room_id = rooms, address, path_room_id
        self._membership: tuple[Room, Participant] | None = None
        self._host_token: str | None = None
        # Every other participant must subscribe to each new stream, so publishing has the lower limit.
        self._offer_limits = {"publish": TokenBucket(0.5, burst=10), "subscribe": TokenBucket(4, burst=30)}

    @property
    def _has_joined(self) -> bool:
        return self._membership is not None

    def _check_access(self) -> None:
        """A guest who is in the call may stay, as they receive no results."""
        if self._host_token:
            self._rooms.context.authenticator.verify_token(self._host_token)

    async def _on_close(self) -> None:
        if self._membership:
            self._membership[0].leave(self._membership[1])

    def _serialize(self, message: messages.OutgoingMessage) -> Json:
        turn_fields = self._create_turn_fields(message.you) if isinstance(message, messages.RoomMessage) else {}
        return message.as_json() | turn_fields

    def _create_turn_fields(self, participant_id: str) -> Json:
        return {"ice_servers": create_ice_servers(self._rooms.settings, participant_id)}

    async def _handle_request(self, request: _Request) -> Json:
        if self._membership is None:
            await self._join(request)
            return {}
        room, participant = self._membership
        if isinstance(request, Ping):
            return self._create_turn_fields(participant.id) if room.is_present(participant) else {}
        if not room.is_present(participant):
            raise CallguardError("The host has not admitted you to this call.")
        if (limit := self._offer_limits.get(request.type)) and not limit.take(time.monotonic()):
            raise CallguardError("Connections are being made too quickly.")
        match request:
            case Publish():
                return {"sdp": await room.media.publish(participant, request.source, request.sdp, self._address)}
            case Unpublish():
                room.media.unpublish(participant, request.source)
            case Subscribe():
                return {"sdp": await room.media.subscribe(participant, request.stream, request.sdp, self._address)}
            case SetDevices():
                room.media.set_devices(participant, request.microphone, request.camera)
            case Chat():
                room.send_chat(participant, request.text)
            case Verify():
                room.challenges.handle_request(participant, request)
            case Join():
                raise CallguardError("You have already joined.")
            case _:
                await self._handle_host_request(room, participant, request)
        return {}

    async def _handle_host_request(self, room: Room, participant: Participant, request: _HostRequest) -> None:
        if not self._host_token:
            raise CallguardError("Only a host can do that.")
        _, issuer = self._rooms.context.authenticator.verify_token(self._host_token)
        actor = format_host_actor(issuer, participant.name)
        match request:
            case AdmitOrRemove():
                (room.admit if request.type == "admit" else room.remove)(request.participant, actor)
            case Acknowledge():
                room.acknowledge_warnings(request.warnings)
            case SetVerifyPolicy():
                room.update_settings(verify_policy=request.policy)
            case EndCall():
                await self._rooms.close_room(room.id, actor)

    async def _join(self, request: _Request) -> None:
        if not isinstance(request, Join):
            raise CallguardError("Join the call first.")
        room, claims = await self._rooms.authorize_token(request.token)
        if self._path_room_id not in (None, claims.room):  # A load balancer may have chosen another room's relay.
            raise CallguardError("This token is for another room.")
        if claims.role not in (Role.HOST, Role.GUEST):
            raise CallguardError("This token is for WHIP or WHEP, not for the call page.")
        if self._rooms.settings.incident_pictures and claims.role is Role.GUEST and not request.pictures:
            raise CallguardError("This call now keeps pictures: join again, and read the notice first.")
        browser = request.browser and derive_id(room.id, request.browser)
        participant = Participant(derive_id(claims.role, request.seat), request.name, claims.role, self.send, browser)
        self._rooms.join(room, participant)
        self._membership, self._host_token = (room, participant), request.token if claims.role is Role.HOST else None
