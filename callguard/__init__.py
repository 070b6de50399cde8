"""Warns a person, during a video call, that the face they are talking to may be a live deepfake.

This re-exports `callguard.api` lazily, so that the command line starts quickly.
"""

import importlib
from typing import TYPE_CHECKING

from callguard import xcb  # noqa: F401  # Before anything loads OpenCV or PyAV.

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
    from callguard.api import (
        CallguardError,
        Cue,
        EncodedFeed,
        Event,
        FaceReport,
        Feed,
        FrameChecked,
        Guard,
        GuardedTrack,
        GuardPool,
        GuardStatus,
        Outcome,
        Prompt,
        ScanResult,
        State,
        Verification,
        VerificationResult,
        WarningChanged,
        as_json,
        scan,
    )
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module("callguard.api"), name)
