"""Desktop notifications, for a user who is looking at the call and not at the terminal."""

import asyncio
import logging
import math
import platform
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import Self

from desktop_notifier import DesktopNotifier, Urgency

from callguard.analysis.events import HealthCode
from callguard.analysis.notice_filter import NoticeFilter
from callguard.api import Event, GuardStatus, WarningChanged
from callguard.display.labels import NOTICE_LABELS
from callguard.watch.terminal_view import format_event, format_notice

SEND_TIMEOUT_S = 3.0
UNCHECKED_INTERVAL_S = 60.0
_APPLESCRIPT = "on run argv\ndisplay notification (item 2 of argv) with title (item 1 of argv)\nend run"


class Notifier:
    """Sends a notification for each warning and notice, and rate-limited ones when a source is not checked.

    `on_failure` is called once if the desktop shows none. With `include_source`, each title names the source.
    """

    def __init__(self, on_failure: Callable[[str], None], *, include_source: bool) -> None:
        logging.getLogger("desktop_notifier").setLevel(logging.CRITICAL)  # It would print a traceback.
        self._desktop: DesktopNotifier | None = None
        self._on_failure, self._include_source = on_failure, include_source
        self._tasks: set[asyncio.Task[None]] = set()
        self._unchecked_sent_s: dict[str, float] = {}
        self._notice_filters: dict[str, NoticeFilter] = defaultdict(NoticeFilter)
        self._has_failed = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.gather(*self._tasks)

    def handle_event(self, event: Event) -> None:
        """Start sending the notifications for `event`, without waiting for them."""
        name, now_s = event.stream, time.monotonic()
        for face, cue in self._notice_filters[name].get_new_notices(event):
            self._schedule_notification(name, NOTICE_LABELS[cue], format_notice(face, cue))
        match event:
            case WarningChanged(change="raised"):
                self._schedule_notification(name, "Possible deepfake", format_event(event))
            case GuardStatus(code=HealthCode(is_unchecked=True)) if (
                now_s - self._unchecked_sent_s.get(name, -math.inf) > UNCHECKED_INTERVAL_S
            ):
                self._unchecked_sent_s[name] = now_s
                self._schedule_notification(name, "The call is not being checked", format_event(event))

    def _schedule_notification(self, name: str, title: str, text: str) -> None:
        task = asyncio.create_task(self._send_notification(f"{title}: {name}" if self._include_source else title, text))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _send_notification(self, title: str, text: str) -> None:
        dispatched = asyncio.Event()
        with suppress(OSError):  # It includes TimeoutError.
            async with asyncio.timeout(SEND_TIMEOUT_S):
                if platform.system() == "Darwin":  # There the library works only in a signed application bundle.
                    process = await asyncio.create_subprocess_exec("osascript", "-e", _APPLESCRIPT, title, text)
                    if await process.wait() == 0:
                        dispatched.set()
                else:  # On Windows without the notification service, the constructor raises.
                    self._desktop = self._desktop or DesktopNotifier("callguard", app_icon=None)
                    await self._desktop.send(title, text, Urgency.Critical, on_dispatched=dispatched.set)
        if not dispatched.is_set() and not self._has_failed:
            self._has_failed = True
            self._on_failure("This desktop did not show a notification: keep callguard's output visible.")
