"""Reads a manifest: a table with a row for each file, as a spreadsheet saves it."""

import codecs
import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import TypeVar
from unicodedata import normalize

from callguard.errors import CallguardError
from callguard.evaluation.item import FAMILIES, SPLITS, Item

Value = TypeVar("Value")

MAX_TABLE_BYTES = 256 * 2**20
LABELS = {"real": False, "fake": True}

_COLUMNS = ("path", "label", "group", "split", "family", "method", "source", "people")
_FAMILIES = {name: name for name in FAMILIES} | {"lip-sync": "lipsync", "none": "unknown"}
_MAX_TITLE_ROWS = 20


def read_manifest(path: Path) -> list[Item]:
    """Return the items of the manifest at `path`. Its paths are relative to its directory."""
    items, directory = [], path.parent
    first_lines: dict[Path, int] = {}
    for line, row in read_table(path, _COLUMNS, required=2):
        try:
            item = _parse_item(directory, row)
            if (first := first_lines.setdefault(item.path, line)) != line:
                raise ValueError(f"{row['path']!r} is already on line {first}")
        except (ValueError, OSError) as error:
            raise CallguardError(f"{path}, line {line}: {error}.") from error
        items.append(item)
    return items


def _parse_item(directory: Path, row: dict[str, str]) -> Item:
    if not row["path"]:
        raise ValueError("the path is empty")
    name = row["path"].replace("\\", "/")
    fake = parse_choice("label", row["label"], LABELS)
    # macOS stores names in Unicode NFD, and other systems in NFC.
    candidates = (directory / form for form in (name, normalize("NFC", name), normalize("NFD", name)))
    if (path := next(filter(Path.exists, candidates), None)) is None:
        raise ValueError(f"there is no file {row['path']!r} (looked for {directory / name})")
    return Item(
        path,
        fake,
        group=normalize("NFC", row["group"] or name),
        split=parse_choice("split", row["split"] or "train", SPLITS),
        family=parse_choice("family", row["family"] or "unknown", _FAMILIES) if fake else "none",
        method=row["method"] or ("unknown" if fake else "none"),
        source=row["source"],
        people=row["people"],
    )


def parse_choice(column: str, value: str, choices: Mapping[str, Value]) -> Value:
    """Return the entry of `choices` for the cell `value` of `column`, ignoring case."""
    try:
        return choices[value.lower()]
    except KeyError:
        raise ValueError(f"the {column} is {value!r}, and must be one of: {', '.join(choices)}") from None


def read_table(path: Path, columns: Sequence[str], *, required: int) -> Iterator[tuple[int, dict[str, str]]]:
    """Return each non-blank row of `path` with its line number. The first `required` of `columns` must exist."""
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise CallguardError(f"{path} is larger than the limit of {MAX_TABLE_BYTES >> 20} MiB for a table.")
    text = _read_text(path)
    for delimiter in ",;\t|":
        rows = _parse_rows(path, text, delimiter)
        for _, cells in islice(rows, _MAX_TITLE_ROWS):
            header = [cell.lower() for cell in cells]
            if set(columns[:required]) <= set(header):
                return _map_columns(path, rows, header, columns)
    names = " and ".join(columns[:required])
    raise CallguardError(f"{path} is not a CSV file with a header row that names the columns {names}.")


def _read_text(path: Path) -> str:
    """Return the text of `path`: UTF-16 if its byte order mark says so, and else UTF-8."""
    content = path.read_bytes()
    try:
        return content.decode("utf-16" if content[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise CallguardError(
            f"{path}, line {line}: the byte 0x{error.object[error.start]:02x} is not valid {error.encoding.upper()}. "
            'Save the file as "CSV UTF-8".'
        ) from error


def _parse_rows(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    line, has_unclosed_quote = 1, text.count('"') % 2
    try:
        for cells in reader:
            if reader.line_num > line and has_unclosed_quote:  # The cell would absorb the following rows.
                raise csv.Error("a quotation mark is never closed")
            if any(cells := [cell.strip() for cell in cells]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise CallguardError(f"{path}, line {line}: {error}.") from error


def _map_columns(
    path: Path, rows: Iterator[tuple[int, list[str]]], header: list[str], columns: Sequence[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    if repeated := [name for name in columns if header.count(name) > 1]:
        raise CallguardError(f"{path} has two columns named {repeated[0]}.")
    empty_row = dict.fromkeys(columns, "")
    for line, cells in rows:
        if extra := [cell for cell in cells[len(header) :] if cell]:
            raise CallguardError(
                f"{path}, line {line}: {extra[0]!r} is under no column; quote any cell that holds the separator."
            )
        yield line, empty_row | dict(zip(header, cells, strict=False))
