"""Logs analysis events as lines of text."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache

from callguard.analysis.notice_filter import NoticeFilter
from callguard.api import Event, FrameChecked, GuardStatus, State, WarningChanged

MAX_STREAMS = 256


class EventLog:
    """Passes warnings, notices and health changes to `write` and, with `states`, each change of a face's state."""

    def __init__(self, write: Callable[[str], None], states: bool = False) -> None:
        self._write = write
        self._log_states = states
        self._last_summaries: dict[str, str] = {}
        self._get_notice_filter: Callable[[str], NoticeFilter] = lru_cache(MAX_STREAMS)(lambda stream: NoticeFilter())

    def print_line(self, text: str) -> None:
        """Write `text` after the current time."""
        with suppress(OSError):  # A full disk must not end the call.
            self._write(f"{time.strftime('%H:%M:%S')}  {text}")

    def __call__(self, name: str, event: Event) -> None:
        if isinstance(event, FrameChecked):
            for _, cue in self._get_notice_filter(event.stream).get_new_notices(event):
                self.print_line(f"Notice: {name}: {cue.reason}.")
        match event:
            case WarningChanged(change="raised"):
                self.print_line(f"WARNING: {name} may be a deepfake. Verify who they are through another channel.")
            case WarningChanged():
                self.print_line(f"{name}: warning cleared")
            case GuardStatus(problem=None):
                self.print_line(f"{name}: checking resumed")
            case GuardStatus():
                self.print_line(f"{name}: {event.problem}")
            case FrameChecked() if self._log_states:
                descriptions = [
                    f"cannot tell ({'; '.join(face.reasons)})"
                    if face.state is State.CANNOT_TELL
                    else face.state.replace("_", " ")
                    for face in event.faces
                ]
                summary = ", ".join(descriptions) or "no face in view"
                if self._last_summaries.get(name) != summary:
                    self._last_summaries[name] = summary
                    self.print_line(f"{name}: {summary}")
