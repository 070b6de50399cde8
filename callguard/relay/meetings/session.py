"""The WebSocket of one window page, or of one tab that the extension guards."""

from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from callguard.challenge.challenge_session import ChallengeCommand
from callguard.errors import CallguardError
from callguard.incidents.incident import Json
from callguard.relay.auth.tokens import Role
from callguard.relay.http.websocket import WebSocketSession
from callguard.relay.meetings.meeting import Meeting
from callguard.relay.meetings.registry import MeetingRegistry
from callguard.relay.messages import Acknowledge, BaseRequest, ClientSecret, Name, Ping, Title


class JoinMeeting(BaseRequest):
    type: Literal["join"]
    token: str
    meeting: ClientSecret
    title: Title = ""


class SetTitle(BaseRequest):
    type: Literal["set_title"]
    title: Title


class SetName(BaseRequest):
    type: Literal["name"]
    video: int
    face: int | None = None
    name: Name


class PublishVideo(BaseRequest):
    type: Literal["publish"]
    video: int
    sdp: str


class UnpublishVideo(BaseRequest):
    type: Literal["unpublish"]
    video: int


class VerifyVideo(BaseRequest):
    type: Literal["verify"]
    video: int
    deed: ChallengeCommand
    step: int = 0


_Request = JoinMeeting | PublishVideo | UnpublishVideo | VerifyVideo | SetTitle | SetName | Acknowledge | Ping
_REQUEST_ADAPTER: TypeAdapter[_Request] = TypeAdapter(Annotated[_Request, Field(discriminator="type")])


class MeetingSession(WebSocketSession[_Request]):
    """Media uses `address`, the local address of the socket."""

    def __init__(self, meetings: MeetingRegistry, address: str) -> None:
        super().__init__(_REQUEST_ADAPTER)
        self._meetings, self._address = meetings, address
        self._authenticator = meetings.context.authenticator
        self._meeting: Meeting | None = None
        self._pairing_token: str | None = None

    @property
    def _has_joined(self) -> bool:
        """False again once a newer socket has taken over the meeting."""
        return self._meeting is not None and self._meeting.send == self.send

    def _check_access(self) -> None:
        if self._pairing_token:
            self._authenticator.verify_pairing_token(self._pairing_token)

    async def _on_close(self) -> None:
        if self._meeting and self._has_joined:
            self._meeting.disconnect()

    async def _handle_request(self, request: _Request) -> Json:
        if not (self._meeting and self._has_joined):
            return await self._join(request)
        match request:
            case PublishVideo():
                return {"sdp": await self._meeting.publish(request.video, request.sdp, self._address)}
            case UnpublishVideo():
                self._meeting.unpublish(request.video)
            case VerifyVideo():
                self._meeting.verify(request.video, request.deed, request.step)
            case SetTitle():
                self._meeting.set_title(request.title)
            case SetName():
                self._meeting.set_name(request.video, request.face, request.name)
            case Acknowledge():
                self._meeting.acknowledge_warnings(request.warnings)
            case JoinMeeting():
                raise CallguardError("You have already joined.")
        return {}

    async def _join(self, request: _Request) -> Json:
        """Return the meeting's id, and a host's token for its summary, report and reviews."""
        if not isinstance(request, JoinMeeting):
            raise CallguardError("Join the meeting first.")
        operator = self._authenticator.verify_pairing_token(request.token)
        self._meeting = await self._meetings.join(operator, request.meeting, request.title, self.send)
        self._pairing_token, room = request.token, self._meeting.id
        return {"room": room, "token": self._authenticator.tokens.create_token(room, Role.HOST, None, operator.id)}
