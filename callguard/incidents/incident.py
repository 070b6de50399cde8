"""One entry of the incident log, which is also the body of a webhook."""

import json
import secrets
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal, TypeAlias

from callguard.analysis.events import Cue

IncidentType: TypeAlias = Literal[
    "warning.raised",
    "warning.cleared",
    "warning.reviewed",
    "notice.raised",
    "challenge.finished",
    "guard.degraded",
    "guard.recovered",
]
Json: TypeAlias = dict[str, Any]
Trace: TypeAlias = list[tuple[float, float]]
CaptionedJpeg: TypeAlias = tuple[str, bytes]

SECONDS_PER_DAY = 24 * 3600


@dataclass(frozen=True)
class Incident:
    """An event that is stored."""

    type: IncidentType
    data: Json
    """The event as the Python API's `as_json` returns it, with its id, timestamp, room and participant."""
    trace: Trace
    """The preceding minute, as pairs of seconds relative to the event and score."""
    images: list[CaptionedJpeg] = field(default_factory=list, repr=False)

    @property
    def id(self) -> str:
        return str(self.data["id"])

    def as_json(self) -> Json:
        """Return the incident without its images."""
        return {"type": self.type, "timestamp": self.data["timestamp"], "data": self.data, "trace": self.trace}

    def serialize(self) -> str:
        """Return `as_json` as compact text, with `trace` as the last key."""
        return json.dumps(self.as_json(), separators=(",", ":"))


def format_reason(incident: Json) -> str:
    """Return the reason for `incident` as a lower-case phrase."""
    data = incident["data"]
    match incident["type"]:
        case "warning.cleared":
            return "the signs stopped"
        case "warning.reviewed":
            return format_review(data["review"])
        case "guard.degraded" | "guard.recovered":
            return str(data["problem"] or "checking resumed")
        case "challenge.finished":
            return "; ".join([data["result"]["words"].lower(), *data["result"]["signs"], *data["result"]["reasons"]])
        case "notice.raised":
            cues = data.get("cues") or [cue for face in data["faces"] for cue in face["cues"]]
            return "; ".join(Cue(cue).reason for cue in dict.fromkeys(cues))
    return "; ".join(data["face"]["reasons"])


def format_review(review: Json) -> str:
    """Return the verdict, reviewer and note of `review` as a lower-case phrase."""
    verdict = "confirmed" if review["verdict"] == "confirmed" else "marked as a false positive"
    return f"{verdict} by {review['by']}" + (f": {review['note']}" if review["note"] else "")


def format_utc_timestamp(time_s: float) -> str:
    """Return the Unix time `time_s` in ISO 8601, with milliseconds."""
    return datetime.fromtimestamp(time_s, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class IncidentIdGenerator:
    """Generates unique ids that sort in the order of their generation."""

    def __init__(self) -> None:
        self._last_us = 0
        self._suffix = secrets.token_hex(3)  # Two relays may share a log or a webhook receiver.

    def generate_id(self) -> str:
        self._last_us = max(self._last_us + 1, time.time_ns() // 1000)
        return f"{self._last_us:014x}{self._suffix}"


def get_first_id_at(time_s: float) -> str:
    """Return a key that sorts after the ids generated before the Unix time `time_s`, and before all later ones."""
    return f"{max(0, round(time_s * 1e6)):014x}"


def get_id_timestamp(incident_id: str) -> float:
    """Return the Unix time at which `incident_id` was generated."""
    return int(incident_id[:14], 16) / 1e6
