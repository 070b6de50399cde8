"""The messages between a `ClusterClient` and its driver process."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class JoinRequest:
    """The driver's first request."""

    address: str
    backend: str
    credential: bytes = field(repr=False)
    temporary_directory: Path
    """For a `local` cluster. Both processes remove it, because either may be killed."""


@dataclass(frozen=True)
class StartActorRequest:
    """Starts a `WorkerActor`. The reply's value is its host and port."""

    key: int
    reserves_core: bool


@dataclass(frozen=True)
class CoreCountRequest:
    """The reply's value is the number of free cores."""

    key: int


@dataclass(frozen=True)
class StopActorRequest:
    """Kills the actor started under `key`, even if it is still pending."""

    key: int


@dataclass(frozen=True)
class DriverReply:
    """The reply to the request `key`, or with None the driver's last message. `error` is a sentence for the user."""

    key: int | None
    value: Any = None
    error: str | None = None
