"""The terminal view: a live table of faces below a log of events."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from callguard.analysis.notice_filter import NoticeFilter
from callguard.api import Cue, Event, FaceReport, GuardStatus, WarningChanged
from callguard.display.labels import (
    COLOURS,
    LABELS,
    NOTICE_ADVICE,
    WARNING_ADVICE,
    format_stream_reasons,
    format_timestamp,
    get_label,
    get_status_key,
)
from callguard.watch.watched_source import WatchedSource


def format_event(event: WarningChanged | GuardStatus) -> str:
    """Return one line for `event`, for the log and for notifications."""
    if isinstance(event, GuardStatus):
        return event.problem or "checking resumed"
    face = event.face
    if event.change == "cleared":
        return f"face {face.id}: warning cleared"
    reasons = "; ".join(face.reasons)
    return f"WARNING: face {face.id} ({_format_position(face)}) may be a deepfake: {reasons}. {WARNING_ADVICE}"


def format_notice(face: FaceReport, cue: Cue) -> str:
    """Return one line for the notice `cue` on `face`."""
    return f"Notice: face {face.id} ({_format_position(face)}): {cue.reason}. {NOTICE_ADVICE}"


@contextmanager
def open_terminal_view(sources: Sequence[WatchedSource]) -> Iterator[Callable[[Event | None], None]]:
    """Yield a function that logs an event, if given, and redraws. Without a terminal it logs each state change."""
    console = Console(highlight=False, markup=False, emoji=False)
    notice_filters: dict[str, NoticeFilter] = defaultdict(NoticeFilter)
    summaries = {source.name: _format_summary(source) for source in sources}

    def print_line(name: str, line: str, style: str | None = None) -> None:
        prefix = f"{name}: " if len(sources) > 1 else ""
        console.print(f"{time.strftime('%H:%M:%S')}  {prefix}{line}", style=style, soft_wrap=True)

    def update_view(event: Event | None) -> None:
        if isinstance(event, WarningChanged) and event.change == "raised":
            print_line(event.stream, format_event(event), f"bold {COLOURS['suspect']}")
            console.bell()
        elif isinstance(event, WarningChanged | GuardStatus):
            print_line(event.stream, format_event(event))
        elif event:
            for face, cue in notice_filters[event.stream].get_new_notices(event):
                print_line(event.stream, format_notice(face, cue), f"bold {COLOURS['cannot_tell']}")
        if console.is_interactive:
            live.update(Group(*_render_sources(sources)))
            return
        for source in sources:
            if (summary := _format_summary(source)) != summaries[source.name]:
                summaries[source.name] = summary
                print_line(source.name, summary)

    with Live(console=console, transient=True, redirect_stderr=console.is_terminal) as live:
        update_view(None)
        yield update_view


def _format_summary(source: WatchedSource) -> str:
    status = source.get_status()
    faces = [" - ".join([f"face {face.id}: {LABELS[face.state]}", *face.reasons]) for face in status.faces]
    summary = "; ".join(faces) or LABELS[get_status_key(status)]
    return f"{summary} [{' + '.join(status.models)}]" if faces and status.models else summary


def _render_sources(sources: Sequence[WatchedSource]) -> Iterator[RenderableType]:
    for number, source in enumerate(sources, 1):
        status = source.get_status()
        yield Text.assemble(
            _render_badge(get_status_key(status), status.cues),
            (f" {number}. {source.name}" if len(sources) > 1 else f" {source.name}", "bold"),
            f"  {format_timestamp(source.time_s)}",
            (f"  {' + '.join(status.models)}", "dim"),
        )
        if reasons := format_stream_reasons(status):
            yield Text(reasons, f"bold {COLOURS['cannot_tell']}")
        table = Table("Face", "State", "Score", "Position", "Reason", box=None, header_style="dim")
        for face in status.faces:
            score = "" if face.score is None or face.state == "cannot_tell" else f"{face.score:.2f}"
            badge = _render_badge(face.state, face.cues)
            table.add_row(str(face.id), badge, score, _format_position(face), "; ".join(face.reasons))
        if table.rows:
            yield table
    keys = "v, a source's number" if len(sources) > 1 else "v"
    yield Text(f"{keys} and Enter: verify now. Ctrl-C stops", "dim")


def _render_badge(state: str, cues: tuple[Cue, ...]) -> Text:
    return Text.assemble((f" {get_label(state, cues):<11} ", f"bold black on {COLOURS[state]}"))


def _format_position(face: FaceReport) -> str:
    """Return the position of `face` in a 3 x 3 grid, which identifies it without an image."""
    if not face.in_sight:
        return "out of sight"
    left, top, width, height = face.box
    row = ("top", "", "bottom")[min(2, int((top + height / 2) * 3))]
    column = ("left", "", "right")[min(2, int((left + width / 2) * 3))]
    return f"{row} {column}".strip() or "centre"
