"""The WebSocket protocol of rooms and meetings, which docs/relay.md describes: requests, then outgoing messages."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Annotated, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from callguard.analysis.stream_state import StreamStatus
from callguard.challenge.challenge_session import ChallengeCommand, ChallengeStatus
from callguard.errors import CallguardError
from callguard.incidents.incident import Json
from callguard.relay.warning_history import Source, WarningEntry

MAX_MESSAGE_BYTES = 64 * 1024
INVALID_NAME = "A name must have 1 to 60 characters, at least one of them visible and none a control character."
INVALID_TEXT = {
    "name": INVALID_NAME,
    "title": "A title must have at most 120 characters, none of them a control character.",
    "text": "A chat message must have 1 to 2,000 characters.",
}
"""The refusal for each field that a user types."""

# Control and direction-override characters would let a name rewrite the terminal, or the warning that contains it.
_SAFE = r"[^\p{Cc}\u202A-\u202E\u2066-\u2069]"
_VISIBLE = r"[\p{L}\p{N}\p{P}\p{S}--[\p{Default_Ignorable_Code_Point}\u2800]]"
Name = Annotated[str, StringConstraints(strip_whitespace=True, max_length=60, pattern=f"^{_SAFE}*{_VISIBLE}{_SAFE}*$")]
Title = Annotated[str, StringConstraints(strip_whitespace=True, max_length=120, pattern=f"^{_SAFE}*$")]
VerifyPolicy = Literal["manual", "on_admission", "when_inconclusive", "always"]
EndCode = Literal["removed", "refused", "call_ended", "replaced", "expired", "stopped", "error"]
ClientSecret = Annotated[str, StringConstraints(min_length=16, max_length=64)]
"""A random value that the page generates."""


class AccessDeniedError(CallguardError):
    """The client may not join or stay. `code` tells its page why."""

    def __init__(self, reason: str, code: EndCode) -> None:
        super().__init__(reason)
        self.code = code


class BaseRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    id: int | None = None
    """Repeated in the reply."""


class Ping(BaseRequest):
    type: Literal["ping"]


class Join(BaseRequest):
    type: Literal["join"]
    token: str
    name: Name
    seat: ClientSecret
    """Joining again with the same value resumes the same participant."""
    browser: ClientSecret | None = None
    """Equal in every tab of one browser."""
    pictures: bool = False
    """Whether the page told its user that images are stored."""


class Publish(BaseRequest):
    type: Literal["publish"]
    sdp: str
    source: Source = "camera"


class Unpublish(BaseRequest):
    type: Literal["unpublish"]
    source: Source


class Chat(BaseRequest):
    type: Literal["chat"]
    text: Annotated[str, StringConstraints(max_length=2000, pattern=r"\S")]


class Acknowledge(BaseRequest):
    type: Literal["acknowledge"]
    warnings: frozenset[str] = Field(max_length=1000)


class SetVerifyPolicy(BaseRequest):
    type: Literal["set_verify_policy"]
    policy: VerifyPolicy


class EndCall(BaseRequest):
    type: Literal["end"]


class Subscribe(BaseRequest):
    type: Literal["subscribe"]
    stream: str
    sdp: str


class SetDevices(BaseRequest):
    type: Literal["devices"]
    microphone: bool
    camera: bool


class AdmitOrRemove(BaseRequest):
    type: Literal["admit", "remove"]
    participant: str


class Verify(BaseRequest):
    """A Verify now command. A host starts one with `participant`; `step` is the step to skip."""

    type: Literal["verify"]
    deed: ChallengeCommand
    participant: str | None = None
    step: int = 0


@dataclass(frozen=True)
class OutgoingMessage:
    type: ClassVar[str]

    def as_json(self) -> Json:
        return {"type": self.type, **asdict(self)}


Send = Callable[[OutgoingMessage], None]
"""Queues a message for one page, and never blocks."""


@dataclass(frozen=True)
class ReplyMessage(OutgoingMessage):
    id: int | None
    fields: Json

    def as_json(self) -> Json:
        return {"type": "reply", "id": self.id, **self.fields}


@dataclass(frozen=True)
class EndedMessage(OutgoingMessage):
    """The last message of a session. With `retry`, the page reconnects."""

    type = "ended"
    reason: str
    code: EndCode = "error"
    retry: bool = False


@dataclass(frozen=True)
class WaitingMessage(OutgoingMessage):
    type = "waiting"


@dataclass(frozen=True)
class WaitingListMessage(OutgoingMessage):
    type = "door"
    waiting: Sequence[Json]


@dataclass(frozen=True)
class RoomMessage(OutgoingMessage):
    type = "room"
    you: str
    title: str
    participants: Sequence[Json]
    drill: str | None


@dataclass(frozen=True)
class HostRoomMessage(RoomMessage):
    verify_policy: str
    models: Sequence[str]


@dataclass(frozen=True)
class ChatMessage(OutgoingMessage):
    type = "chat"
    participant: str
    name: str
    text: str
    sent_at_s: float


@dataclass(frozen=True)
class WarningsMessage(OutgoingMessage):
    type = "warnings"
    warnings: Sequence[WarningEntry]


@dataclass(frozen=True)
class StatusMessage(OutgoingMessage):
    """A stream's state: of type `checked` for an analysed frame, and `status` for any other change."""

    has_frame: bool
    participant: str
    video: int | None
    source: Source
    name: str | None
    stream: str | None
    status: StreamStatus
    face_names: Mapping[int, str]

    def as_json(self) -> Json:
        fields = asdict(self)
        names = fields.pop("face_names")
        for face in fields["status"]["faces"] if self.video is not None else ():
            face["name"] = names.get(face["id"], self.name)
        return {"type": "checked" if fields.pop("has_frame") else "status", **fields.pop("status"), **fields}


@dataclass(frozen=True)
class VerificationMessage(OutgoingMessage):
    """The state of Verify now, for hosts."""

    status: ChallengeStatus
    participant: str | None = None
    name: str | None = None

    def as_json(self, *, pictures: bool = True) -> Json:
        return self.status.as_json(pictures=pictures) | {"participant": self.participant, "name": self.name}


@dataclass(frozen=True)
class ChallengeMessage(OutgoingMessage):
    """The state of Verify now, without the result, for the guest who is verified."""

    status: ChallengeStatus

    def as_json(self) -> Json:
        return self.status.as_guest_json()
