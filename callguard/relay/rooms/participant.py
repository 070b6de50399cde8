"""One connection to a room."""

import hashlib
from dataclasses import dataclass, field

from callguard.incidents.incident import Json
from callguard.relay.auth.tokens import Role
from callguard.relay.messages import Send
from callguard.relay.warning_history import Source
from callguard.rtc.publication import Publication
from callguard.rtc.subscription import Subscription


def derive_id(scope: str, secret: str) -> str:
    """Return an id for a client's `secret` that may be shown to others, and that differs with `scope`."""
    return hashlib.sha256(f"{scope}/{secret}".encode()).hexdigest()[:16]


@dataclass(eq=False)
class Participant:
    id: str
    name: str
    role: Role
    send: Send = lambda _: None
    browser: str | None = None
    """Equal for the tabs of one browser, within one room."""
    earlier: tuple[Json, ...] = ()
    """The result of `find_earlier_warnings`."""
    microphone: bool = True
    camera: bool = True
    challenged_at_s: float | None = None
    publications: dict[Source, Publication] = field(default_factory=dict)
    subscriptions: dict[str, Subscription] = field(default_factory=dict)
    """By publication id."""

    def get_public_fields(self) -> Json:
        """Return the fields that everyone in the room receives."""
        connected = {source: each for source, each in self.publications.items() if each.transport.connected}
        camera, screen = connected.get("camera"), connected.get("screen")
        return {
            "id": self.id,
            "name": self.name,
            "role": self.role,
            "microphone": self.microphone and (camera is None or "audio" in camera.tracks),
            "camera": self.camera and (camera is None or camera.video is not None),
            "stream": camera and camera.id,
            "screen": screen and screen.id,
        }
