"""The warnings of one call."""

from collections import deque
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, TypeAlias

from pydantic import TypeAdapter

from callguard.api import FaceReport
from callguard.incidents.incident import Json

MAX_WARNINGS = 200

Source: TypeAlias = Literal["camera", "screen"]
StreamKey: TypeAlias = tuple[str | int, Source]
"""A participant's id, or a meeting's video number, and the source. Unlike a stream id, it survives a reconnection."""
_FACE_ADAPTER = TypeAdapter(FaceReport)


@dataclass
class WarningEntry:
    id: str
    """The id of its `warning.raised` incident."""
    participant: str
    video: int | None
    source: Source
    name: str | None
    stream: str
    face: int
    reasons: list[str]
    raised_at_s: float
    cleared: bool = False
    acknowledged: bool = False
    review: Json | None = None

    @property
    def stream_key(self) -> StreamKey:
        return self.participant if self.video is None else self.video, self.source

    @property
    def is_false_positive(self) -> bool:
        return bool(self.review and self.review["verdict"] == "false_positive")


class WarningHistory:
    """The newest warnings, cleared ones included."""

    def __init__(self) -> None:
        self._warnings: deque[tuple[WarningEntry, Json]] = deque(maxlen=MAX_WARNINGS)

    @property
    def entries(self) -> list[WarningEntry]:
        return [entry for entry, _ in self._warnings]

    def add_incident(self, data: Json) -> None:
        """Apply the `data` of a `warning.raised` or `warning.cleared` incident."""
        entry = WarningEntry(
            id=data["id"],
            participant=data["participant"],
            video=data.get("video"),
            source=data.get("source", "camera"),
            name=data["name"],
            stream=data["stream"],
            face=data["face"]["id"],
            reasons=data["face"]["reasons"],
            raised_at_s=datetime.fromisoformat(data["timestamp"]).timestamp(),
            review=data.get("review"),
        )
        if data["change"] == "raised":
            self._warnings.append((entry, data["face"]))
        else:
            for each in self.entries:
                each.cleared |= (each.stream_key, each.face) == (entry.stream_key, entry.face)

    def get_open_faces(self, stream_key: StreamKey) -> list[FaceReport]:
        """Return the faces of `stream_key` whose warnings are not cleared, as reported when each was raised."""
        faces = (face for entry, face in self._warnings if entry.stream_key == stream_key and not entry.cleared)
        return [_FACE_ADAPTER.validate_python(face) for face in faces]
