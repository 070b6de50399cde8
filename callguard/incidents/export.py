"""Formats the log for people and for other programs: as a table, as JSON and as CSV."""

import base64
import csv
import json
import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import TextIO

from callguard.incidents.incident import Json, format_reason, format_review
from callguard.incidents.store import IncidentFilter, IncidentStore

EXPORT_FORMAT_VERSION = 1
CSV_COLUMNS = (
    *("format_version", "id", "timestamp", "type", "room", "participant", "name", "why", "score", "model", "trace"),
    *("review", "review_note", "reviewed_by"),
)
# A spreadsheet that expects semicolons splits a line at them even inside quotation marks, so a cell may start there.
_FORMULA_START = re.compile(r"""(^|[;\t\r\n])(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])""")


def escape_cell(cell: str) -> str:
    """Return `cell` escaped so that a spreadsheet reads it as neither a formula nor a number, as an id may be."""
    return f"'{cell}" if re.fullmatch(r"\d+(e\d+)?", cell) else _FORMULA_START.sub(r"\1'", cell)


def format_incident_table(store: IncidentStore, incident_filter: IncidentFilter, limit: int) -> Iterator[str]:
    """Yield the lines of a table of the latest `limit` incidents, oldest first."""
    incidents = store.read_incidents(incident_filter, limit, newest_first=True)[::-1]
    rows = []
    for incident in incidents:
        data, reason = incident["data"], format_reason(incident)
        if incident["type"] == "warning.raised" and "review" in data:
            reason += f" ({format_review(data['review'])})"
        rows.append((data["id"], _format_local_time(incident), data["room"], incident["type"], data["name"], reason))
    yield from _format_table(("ID", "TIME", "ROOM", "TYPE", "NAME", "WHY"), rows) if rows else ["No incidents."]
    if len(incidents) == limit and (earlier_count := store.count_incidents(incident_filter) - limit):
        yield f"{earlier_count:,} earlier not shown: raise --limit, or narrow the search."


def format_call_table(store: IncidentStore, query: str, limit: int) -> list[str]:
    """Return the lines of a table of the latest `limit` calls that match `query`, oldest first."""
    rows = []
    for call, participants in reversed(store.calls.search_calls(query, limit=limit)):
        outcomes = ", ".join(f"{each.name} ({each.outcome})" for each in participants if each.is_checked)
        rows.append(
            (call.room, f"{datetime.fromtimestamp(call.time_s):%Y-%m-%d %H:%M}", call.kind, call.title, outcomes)
        )
    return _format_table(("ROOM", "TIME", "KIND", "TITLE", "PEOPLE"), rows) if rows else ["No calls."]


def format_audit_table(store: IncidentStore, room: str | None, limit: int) -> list[str]:
    """Return the lines of a table of the latest `limit` audit entries of `room`, or of all rooms, oldest first."""
    rows = [
        (_format_local_time(entry), entry["actor"], entry["action"], entry["room"] or "", entry["target"])
        for entry in store.audit.list_entries(room, limit)
    ]
    return _format_table(("TIME", "ACTOR", "ACTION", "ROOM", "TARGET"), rows) if rows else ["No entries."]


def write_json(store: IncidentStore, incident_filter: IncidentFilter, file: TextIO, include_images: bool) -> None:
    """Write one JSON document to `file`, with one incident on each line."""
    file.write(f'{{"format_version":{EXPORT_FORMAT_VERSION},"incidents":[')
    for index, (incident_id, text) in enumerate(store.read_serialized(incident_filter)):
        if include_images:
            images = [
                {"caption": caption, "jpeg": base64.b64encode(jpeg).decode()}
                for caption, jpeg in store.read_images(incident_id)
            ]
            text = json.dumps(json.loads(text) | {"pictures": images}, separators=(",", ":"))
        file.write(f"{',' if index else ''}\n{text}")
    file.write("\n]}\n")


def write_csv(store: IncidentStore, incident_filter: IncidentFilter, file: TextIO) -> None:
    """Write CSV to `file`, after a byte-order mark, without which Excel misreads UTF-8."""
    file.write("\ufeff")
    writer = csv.writer(file, quoting=csv.QUOTE_ALL)
    writer.writerow(CSV_COLUMNS)
    for _, text in store.read_serialized(incident_filter):
        head, _, trace = text[:-1].rpartition(',"trace":')  # The trace is most of the text, and is not parsed.
        incident = json.loads(head + "}")
        data, review = incident["data"], incident["data"].get("review", {})
        score = data.get("face", {}).get("score")
        cells = [data["id"], data["timestamp"], incident["type"], data["room"], data["participant"], data["name"]]
        row = [EXPORT_FORMAT_VERSION, *map(escape_cell, [*cells, format_reason(incident)]), score and round(score, 3)]
        review_cells = [escape_cell(review.get(key, "")) for key in ("verdict", "note", "by")]
        writer.writerow([*row, escape_cell(data["model"]), trace, *review_cells])


def _format_local_time(entry: Json) -> str:
    return f"{datetime.fromisoformat(entry['timestamp']).astimezone():%Y-%m-%d %H:%M:%S}"


def _format_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """Return one line for each row, with the columns aligned and each cell on one line."""
    cells = [[" ".join(cell.split()) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
