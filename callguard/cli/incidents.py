"""`callguard incidents`."""

import io
import sqlite3
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, TextIO, get_args

import click

from callguard.atomic_file import write_atomically
from callguard.display.labels import sanitize_text
from callguard.errors import CallguardError
from callguard.incidents import export
from callguard.incidents.audit import get_local_actor
from callguard.incidents.database import format_error, get_default_log_path
from callguard.incidents.deletion import Deletion
from callguard.incidents.incident import IncidentType, get_first_id_at
from callguard.incidents.store import IncidentFilter, IncidentStore, open_store

_log_option = click.option(
    "--log",
    "log_path",
    type=click.Path(path_type=Path),
    envvar="CALLGUARD_RELAY_INCIDENT_LOG",
    metavar="FILE",
    help="The relay's incident_log.  [default: the same as the relay's]",
)
_limit_option = click.option(
    "--limit", type=click.IntRange(1, 100_000), default=50, show_default=True, help="The maximum number of rows."
)
_output_option = click.option(
    "--output", "-o", "output_path", type=click.Path(path_type=Path), metavar="FILE", help="A new file, private to you."
)


def _parse_time_bound(context: click.Context, option: click.Parameter, text: str | None) -> str | None:
    try:
        return None if text is None else get_first_id_at(datetime.fromisoformat(text).timestamp())
    except (ValueError, OverflowError, OSError):  # Windows raises OSError for a local time before 1970.
        raise click.BadParameter("write a date or time such as 2027-01-31, or 2027-01-31T14:00Z.") from None


def _add_filter_options(function: Callable[..., None]) -> Callable[..., None]:
    incident_types = click.Choice(get_args(IncidentType), case_sensitive=False)
    options = [
        click.argument("ids", nargs=-1, metavar="[ID]..."),
        click.option("--room", metavar="ROOM", help="Only this room's."),
        click.option("--name", metavar="NAME", help="Only this participant's, in any case. `list` takes part of it."),
        click.option("--type", "types", type=incident_types, multiple=True, help="Only this type."),
        click.option(
            "--since", "after", metavar="TIME", callback=_parse_time_bound, help="From this ISO 8601 time on."
        ),
        click.option("--before", metavar="TIME", callback=_parse_time_bound, help="Before it. Local time by default."),
        _log_option,
    ]
    for option in reversed(options):
        function = option(function)
    return function


@click.group(invoke_without_command=True)
@click.pass_context
def command(context: click.Context) -> None:
    """List, export, report on or delete stored calls and incidents.

    With no command, it lists the latest incidents.
    """
    if context.invoked_subcommand is None:
        list_incidents.invoke(list_incidents.make_context("list", [], context))


@command.command("list")
@_add_filter_options
@_limit_option
def list_incidents(log_path: Path | None, limit: int, name: str | None, **conditions: Any) -> None:
    """List the latest incidents."""
    with _open_log(log_path) as store:
        _print_lines(export.format_incident_table(store, IncidentFilter(name_part=name, **conditions), limit))


@command.command("calls")
@click.argument("words", nargs=-1, metavar="[WORD]...")
@_log_option
@_limit_option
def list_calls(words: tuple[str, ...], log_path: Path | None, limit: int) -> None:
    """List the latest calls, or those with every WORD in their title or names."""
    with _open_log(log_path) as store:
        _print_lines(export.format_call_table(store, " ".join(words), limit))


@command.command("audit")
@click.option("--room", metavar="ROOM", help="Only this room's.")
@_log_option
@_limit_option
def list_audit_entries(room: str | None, log_path: Path | None, limit: int) -> None:
    """List who admitted, reviewed, exported and deleted."""
    with _open_log(log_path) as store:
        _print_lines(export.format_audit_table(store, room, limit))


@command.command("export")
@_add_filter_options
@click.option(
    "--format",
    "format_name",
    type=click.Choice(["json", "csv"], case_sensitive=False),
    help="[default: the output's suffix, else json]",
)
@_output_option
@click.option("--pictures", "include_images", is_flag=True, help="Include any stored pictures in the JSON.")
def export_incidents(
    log_path: Path | None, format_name: str | None, output_path: Path | None, include_images: bool, **conditions: Any
) -> None:
    """Write incidents as JSON, or as CSV for a spreadsheet."""
    suffix = output_path.suffix.lower().removeprefix(".") if output_path else ""
    if (format_name := format_name or suffix or "json") not in ("json", "csv"):
        raise click.UsageError(
            f"An export is JSON or CSV, not .{suffix}: name a .json or .csv file, or give --format. "
            "`callguard incidents report` writes HTML."
        )
    if format_name == "csv" and include_images:
        raise click.UsageError("CSV cannot hold pictures: export JSON.")
    incident_filter = IncidentFilter(**conditions)
    with _open_log(log_path) as store, _open_output(output_path) as file:
        _audit_export(store, set(store.find_incidents(incident_filter).values()), format_name)
        if format_name == "csv":
            export.write_csv(store, incident_filter, file)
        else:
            export.write_json(store, incident_filter, file, include_images)


@command.command("report")
@click.option("--room", metavar="ROOM", required=True, help="The call's room, as `incidents calls` lists it.")
@_output_option
@_log_option
def write_report(room: str, output_path: Path | None, log_path: Path | None) -> None:
    """Write a call's evidence report, as one self-contained HTML page."""
    from callguard.reports.call_report import load_call_evidence, render_call_report

    if output_path and output_path.suffix.lower() not in (".html", ".htm"):
        raise click.UsageError(f"The report is HTML, so the name {output_path} must end in .html.")
    with _open_log(log_path) as store:
        if not (evidence := load_call_evidence(store, room)):
            raise CallguardError(f"No call is stored for the room {room}: `callguard incidents calls` lists them.")
        with _open_output(output_path) as file:
            _audit_export(store, [room], "report")
            file.write(render_call_report(evidence))


@command.command("delete")
@_add_filter_options
@click.option("--all", "delete_all", is_flag=True, help="Required when there is no other filter.")
@click.option("--yes", "is_confirmed", is_flag=True, help="Don't ask for confirmation.")
def delete_incidents(log_path: Path | None, delete_all: bool, is_confirmed: bool, **conditions: Any) -> None:
    """Permanently delete incidents, their pictures, and the records of their calls."""
    if not (delete_all or any(conditions.values())):
        raise click.UsageError("Give a filter for the incidents to delete, or --all.")
    with _open_log(log_path) as store:
        deletion = Deletion(store, IncidentFilter(**conditions))
        scope = "records" if conditions["name"] is None else "participant's records"
        description = f"{len(deletion.incidents):,} incident(s), and the {scope} of {len(deletion.rooms):,} call(s)"
        if (deletion.incidents or deletion.rooms) and not is_confirmed:
            click.confirm(f"Permanently delete {description}?", abort=True)
        deletion.execute(get_local_actor())
        click.echo(f"Deleted {description}.")


def _open_log(log_path: Path | None) -> AbstractContextManager[IncidentStore]:
    return open_store(log_path or get_default_log_path())


def _print_lines(lines: Iterable[str]) -> None:
    click.echo("\n".join(map(sanitize_text, lines)))


def _audit_export(store: IncidentStore, rooms: Iterable[str], format_name: str) -> None:
    """Add an audit entry for each of `rooms`. A log that is read-only or on a full disk must still be exportable."""
    try:
        with store.connection:
            for room in rooms:
                store.audit.add_entry("exported", get_local_actor(), room, format_name)
    except sqlite3.OperationalError as error:
        click.echo(f"callguard: this export is not in the audit record: {format_error(error)}.", err=True)


@contextmanager
def _open_output(path: Path | None) -> Iterator[TextIO]:
    """Yield a UTF-8 stream to a new private file at `path`, or with None to standard output."""
    if path is None:
        stream = io.TextIOWrapper(sys.stdout.buffer, "utf-8", "replace", newline="")
        try:
            yield stream
        finally:
            stream.detach()
    elif path.exists():
        raise CallguardError(f"{path} exists already: choose another name.")
    else:
        with (
            write_atomically(path, private=True) as temporary_path,
            temporary_path.open("w", encoding="utf-8", errors="replace", newline="") as file,
        ):
            yield file
