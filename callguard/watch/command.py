"""Runs `callguard watch`: the sources, one guard, and the requested views."""

import asyncio
import json
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, aclosing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2

from callguard.api import Event, Guard, as_json
from callguard.challenge.challenge_session import ChallengeStatus
from callguard.errors import CallguardError
from callguard.incidents.call_recorder import RecordingSettings, open_call_recorder
from callguard.media.capture.source import Source
from callguard.watch.browser_view import open_browser_view
from callguard.watch.keyboard import dispatch_command, format_verification, start_stdin_reader
from callguard.watch.notifications import Notifier
from callguard.watch.terminal_view import open_terminal_view
from callguard.watch.virtual_camera import open_virtual_camera
from callguard.watch.watched_source import WatchedSource

REDRAW_INTERVAL_S = 0.5


@dataclass(frozen=True)
class WatchOptions:
    """The command's options."""

    gallery: bool
    as_json: bool
    browser: bool
    virtual_camera: bool
    notify: bool
    model: Path | None
    backend: str
    recording: RecordingSettings | None


async def watch_sources(sources: Sequence[Source], options: WatchOptions) -> int:
    """Watch `sources` until all have ended or the user stops the command, and return the exit status."""
    cv2.setNumThreads(1)  # Leaves the other cores to the call.
    async with Guard(options.model, options.backend) as guard, AsyncExitStack() as stack:
        if guard.model_set.hint:
            _print_message(guard.model_set.hint)
        recorder, record_tasks = None, []
        if options.recording:
            title = ", ".join(source.name for source in sources)
            recorder = await stack.enter_async_context(
                open_call_recorder(options.recording, kind="watch", title=title, models=guard.model_set)
            )

        def handle_challenge(name: str, status: ChallengeStatus) -> None:
            if recorder and status.result:
                record_tasks.append(asyncio.create_task(recorder.record_verification(name, status.result)))
            if status.phase != "closed":
                _print_challenge(name, status, options, include_name=len(sources) > 1)

        async def dispatch_events(source: WatchedSource) -> None:
            async with aclosing(source.read_events()) as events:
                async for event in events:
                    if recorder:
                        await recorder.handle_event(event)
                    for listener in listeners:
                        listener(event)
            if isinstance(source.capture.error, CallguardError):
                _print_message(f"callguard: {source.capture.error}")
            elif source.capture.error:
                raise source.capture.error

        watched = [WatchedSource(source, guard, options.gallery, handle_challenge) for source in sources]
        start_stdin_reader(partial(dispatch_command, [source.challenge for source in watched]))
        _close_feeds_on_signal(watched, stack)
        listeners = await _open_views(watched, options, stack)
        update_view = None if options.as_json else stack.enter_context(open_terminal_view(watched))
        listeners.append(update_view or _print_event)
        pending = {asyncio.create_task(dispatch_events(source)) for source in watched}
        try:
            while pending:
                done, pending = await asyncio.wait(pending, timeout=REDRAW_INTERVAL_S)
                for task in done:
                    task.result()
                if update_view and pending:  # A status can become stale without an event.
                    update_view(None)
        finally:
            for task in pending:
                task.cancel()
        await asyncio.gather(*record_tasks)
    if any(source.capture.error for source in watched):
        return 2
    return int(any(source.state.warning_count for source in watched))


async def _open_views(
    sources: Sequence[WatchedSource], options: WatchOptions, stack: AsyncExitStack
) -> list[Callable[[Event], None]]:
    """Open the optional views of `sources` on `stack`, and return their event listeners."""
    if options.virtual_camera:
        device = await stack.enter_async_context(open_virtual_camera(sources, _print_message))
        _print_message(f"Publishing to {device}")
    for number, source in enumerate(sources if options.browser else (), 1):
        url = await stack.enter_async_context(open_browser_view(source))
        _print_message(f"The annotated video of source {number} (keep this link private):\n  {url}")
    if not options.notify:
        return []
    notifier = await stack.enter_async_context(Notifier(_print_message, include_source=len(sources) > 1))
    return [notifier.handle_event]


def _print_challenge(name: str, status: ChallengeStatus, options: WatchOptions, *, include_name: bool) -> None:
    if options.as_json:
        print(json.dumps({"format_version": 1, **status.as_json(), "stream": name}), flush=True)
    else:
        text = format_verification(status, has_browser=options.browser)
        _print_message(f"{name}: {text}" if include_name else text)


def _close_feeds_on_signal(sources: Sequence[WatchedSource], stack: AsyncExitStack) -> None:
    loop = asyncio.get_running_loop()

    def handle_signal(*_: object) -> None:
        for source in sources:
            loop.call_soon_threadsafe(source.feed.close)

    for signal_number in (signal.SIGINT, signal.SIGTERM):
        stack.callback(signal.signal, signal_number, signal.signal(signal_number, handle_signal))


def _print_message(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _print_event(event: Event) -> None:
    print(json.dumps(as_json(event)), flush=True)
