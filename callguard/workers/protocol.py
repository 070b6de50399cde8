"""The messages between a pool and a worker, on any transport.

A worker's first request is a `WorkerSetup`, which selects its role. It sends a `Heartbeat` once its model is loaded.
"""

import asyncio
import pickle
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO, TYPE_CHECKING, Any, Literal, Protocol, TypeAlias

from callguard.analysis.events import FaceReport, FrameChecked, WarningChanged
from callguard.challenge.observation import Observation
from callguard.media.bitstream import Codec

if TYPE_CHECKING:
    from callguard.inference.model_set import ModelSet
    from callguard.inference.scorer import Backend

HEARTBEAT_INTERVAL_S = 0.25
HEADER_BYTES = 4
STREAM_NICENESS, LARGE_NICENESS = 5, 19


@dataclass(frozen=True)
class WorkerSetup:
    """Selects a worker's role and models."""

    role: Literal["streams", "large", "gpu", "scan"]
    models: "ModelSet"
    backend: "Backend"
    pictures: bool = False
    """Whether a stream worker attaches a JPEG to each warning that it raises."""
    thread_count: int = 1
    """For a scan worker's large model."""
    niceness: int = 0
    gpu_address: str | None = None
    """The socket or named pipe on which the `gpu` worker serves the stream workers."""


@dataclass(frozen=True)
class OpenRequest:
    """Opens a stream. `key` identifies it in later messages, and is unique to this assignment."""

    key: int
    codec: Codec
    gallery: bool
    warned_faces: tuple[FaceReport, ...]
    first_face_id: int


@dataclass(frozen=True)
class FrameRequest:
    """One complete encoded frame."""

    key: int
    data: bytes
    time_s: float
    rotation_deg: int
    arrival_s: float
    """On the pool's monotonic clock, which the worker never compares with its own."""


@dataclass(frozen=True)
class ObserveRequest:
    """Starts or stops analysing every frame of a stream, with observations of `face_id`, or of the largest face."""

    key: int
    is_enabled: bool
    face_id: int | None


@dataclass(frozen=True)
class CropRequest:
    """Asks a stream for its next crop for the large model."""

    key: int


@dataclass(frozen=True)
class LogitRequest:
    """Delivers the large model's raw logit for the stream's last `CropReply`."""

    key: int
    logit: float


@dataclass(frozen=True)
class ScoreRequest:
    """A batch for the large model: the RGB bytes of each crop."""

    crops: list[bytes] = field(repr=False)


@dataclass(frozen=True)
class CloseRequest:
    """Closes a stream."""

    key: int


@dataclass(frozen=True)
class Heartbeat:
    """A liveness signal, with statistics since the previous one."""

    consumed_frames: dict[int, int] = field(default_factory=dict)
    """The number of frames decoded or dropped, by stream key."""
    stage_durations_s: dict[str, list[float]] = field(default_factory=dict)
    """The duration of `decode` for each frame, and of `track` and `score` for each analysed frame."""
    elapsed_s: float = 0.0
    busy_s: float = 0.0
    """The part of `elapsed_s` that was not spent waiting for requests."""


@dataclass(frozen=True)
class EventReply:
    """An event of a stream. `arrival_s` echoes that of the analysed frame's request."""

    key: int
    event: FrameChecked | WarningChanged
    arrival_s: float | None = None
    jpeg: bytes = field(default=b"", repr=False)
    large_priority: float | None = None


@dataclass(frozen=True)
class CropReply:
    """`crop` is empty if the stream has none. `large_priority` is that of its remaining faces."""

    key: int
    crop: bytes = field(repr=False)
    large_priority: float | None


@dataclass(frozen=True)
class ScoreReply:
    """The raw logits of a `ScoreRequest`. `is_accelerated` tells whether the model now runs on a GPU."""

    logits: list[float]
    is_accelerated: bool


@dataclass(frozen=True)
class ObservationReply:
    """An observation from a stream with an active `ObserveRequest`."""

    key: int
    observation: Observation


@dataclass(frozen=True)
class DecodeFailed:
    """A frame of a stream was damaged or too large."""

    key: int


@dataclass(frozen=True)
class FramesDropped:
    """The worker dropped `frame_count` frames of backlog. With `needs_keyframe`, it drops more until a keyframe."""

    key: int
    frame_count: int
    needs_keyframe: bool


@dataclass(frozen=True)
class WorkerExited:
    """A worker's last message. `cause` is a sentence for the user."""

    cause: str


StreamRequest: TypeAlias = OpenRequest | FrameRequest | ObserveRequest | CropRequest | LogitRequest | CloseRequest
StreamReply: TypeAlias = EventReply | CropReply | ObservationReply | DecodeFailed | FramesDropped
WorkerRequest: TypeAlias = WorkerSetup | ScoreRequest | StreamRequest
WorkerReply: TypeAlias = Heartbeat | WorkerExited | ScoreReply | StreamReply


def serialize_message(message: object) -> bytes:
    """Return `message` pickled, with a length prefix."""
    data = pickle.dumps(message)
    return len(data).to_bytes(HEADER_BYTES) + data


def read_message(file: IO[bytes]) -> Any:
    """Return the next message in `file`, or raise `ConnectionResetError` if it ends."""
    size = int.from_bytes(file.read(HEADER_BYTES))
    if not size or len(data := file.read(size)) < size:
        raise ConnectionResetError
    return pickle.loads(data)


async def read_messages(reader: asyncio.StreamReader) -> AsyncIterator[Any]:
    """Yield the messages in `reader` until it ends."""
    with suppress(asyncio.IncompleteReadError):
        while True:
            size = int.from_bytes(await reader.readexactly(HEADER_BYTES))
            yield pickle.loads(await reader.readexactly(size))


class Connection(Protocol):
    """A blocking, bidirectional message channel. Its methods raise `OSError` once the peer has gone."""

    def send(self, message: object) -> None: ...

    def receive(self) -> Any: ...


class PollableConnection(Connection, Protocol):
    """The worker's end of a connection."""

    def receive_pending(self, timeout_s: float) -> list[Any]:
        """Return all messages that have arrived, after waiting up to `timeout_s` for the first."""


class WorkerClient(Protocol):
    """The event loop's end of a connection to a worker."""

    def send(self, request: WorkerRequest) -> None:
        """Queue `request`. This never blocks or raises."""

    async def stop(self) -> None:
        """Kill the worker, even if it hangs."""


StartWorker: TypeAlias = Callable[[Callable[[WorkerReply], None]], WorkerClient]
"""Starts a worker, and passes its replies to the given callback on the event loop."""
