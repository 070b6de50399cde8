"""The public Python API.

async with Guard() as guard:
    async for event in guard.file("interview.mp4"):
        print(event)
"""

import importlib
from typing import TYPE_CHECKING

from callguard.analysis.events import Cue, Event, FaceReport, FrameChecked, GuardStatus, State, WarningChanged
from callguard.api.encoded_feed import EncodedFeed
from callguard.api.event_queue import as_json
from callguard.api.guard_pool import GuardPool
from callguard.challenge.result import Outcome, VerificationResult
from callguard.challenge.schedule import Prompt
from callguard.challenge.verification import Verification
from callguard.errors import CallguardError

__all__ = [
    "CallguardError",
    "Cue",
    "EncodedFeed",
    "Event",
    "FaceReport",
    "Feed",
    "FrameChecked",
    "Guard",
    "GuardPool",
    "GuardStatus",
    "GuardedTrack",
    "Outcome",
    "Prompt",
    "ScanResult",
    "State",
    "Verification",
    "VerificationResult",
    "WarningChanged",
    "as_json",
    "scan",
]

if TYPE_CHECKING:
    from callguard.analysis.scan_result import ScanResult
    from callguard.api.feed import Feed
    from callguard.api.file_scan import scan
    from callguard.api.guard import Guard
    from callguard.api.track import GuardedTrack
else:

    def __getattr__(name: str) -> object:
        """Import the names that load MediaPipe and OpenVINO lazily, because a `GuardPool` needs neither."""
        modules = {
            "Feed": "feed",
            "Guard": "guard",
            "GuardedTrack": "track",
            "ScanResult": "file_scan",
            "scan": "file_scan",
        }
        if module := modules.get(name):
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
