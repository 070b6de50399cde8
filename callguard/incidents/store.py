"""Queries on the incident log. Use each `IncidentStore` on one thread."""

import json
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from callguard.errors import CallguardError
from callguard.incidents.audit import AuditStore
from callguard.incidents.call_store import CallStore
from callguard.incidents.database import BUSY_TIMEOUT_S, connect, format_error, list_database_files
from callguard.incidents.incident import CaptionedJpeg, Incident, Json
from callguard.incidents.names import create_search_key, fold_case
from callguard.incidents.queries import LATEST_REVIEW, encode_list, join_conditions

TableRow: TypeAlias = tuple[str, tuple[object, ...]]

DELETE_BATCH_SIZE = 500
"""Rows per transaction. A relay can write between two transactions."""
_EXPIRING_TABLES = ("incidents", "outbox", "closed_rooms", "calls", "participants", "traces", "audit")
_PENDING_WEBHOOKS = """(
    SELECT id, expires_s, json_extract(json, '$.type') AS type, json_extract(json, '$.data.room') AS room,
        fold_case(json_extract(json, '$.data.name')) AS name
    FROM outbox
)"""
"""The outbox with the columns of `incidents`, because a pending webhook may outlive its incident."""


@dataclass(frozen=True)
class IncidentFilter:
    """Selects the incidents that meet every given condition. `after` and `before` are ids."""

    ids: Sequence[str] = ()
    types: Sequence[str] = ()
    room: str | None = None
    name: str | None = None
    """The whole name, in any letter case."""
    name_part: str | None = None
    """A substring of the name, in any letter case and with or without diacritics."""
    after: str | None = None
    before: str | None = None

    def build_query(self, columns: str, table: str | None = None) -> tuple[str, list[object]]:
        """Return a SELECT of `columns` from `table`, by default `incidents`, and its parameters."""
        where, parameters = join_conditions(
            {
                "+expires_s > ?": time.time(),  # The unary plus keeps SQLite from choosing this column's index.
                "id IN (SELECT value FROM json_each(?))": encode_list(self.ids),
                "type IN (SELECT value FROM json_each(?))": encode_list(self.types),
                "room = ?": self.room,
                "name = ?": self.name and fold_case(self.name),
                "instr(create_search_key(name), ?)": self.name_part and create_search_key(self.name_part),
                "id > ?": self.after,
                "id < ?": self.before,
            }
        )
        # The covering index avoids reading the traces of rows that do not match.
        table = table or ("incidents" if self.room or self.ids else "incidents INDEXED BY incidents_to_search")
        return f"SELECT {columns} FROM {table} WHERE {where}", parameters


class IncidentStore:
    """The caller commits changes, and so can batch them, unless a method says otherwise."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        self.calls, self.audit = CallStore(connection), AuditStore(connection)

    def add_incident(self, incident: Incident, expires_s: float) -> None:
        """Insert `incident` and its images, unless its id is stored already."""
        data, text = incident.data, incident.serialize()
        row = (incident.id, incident.type, data["room"], fold_case(data["name"]), expires_s, text)
        if self.connection.execute("INSERT OR IGNORE INTO incidents VALUES (?, ?, ?, ?, ?, ?)", row).rowcount:
            image_rows = [(incident.id, *image) for image in incident.images]
            self.connection.executemany("INSERT INTO pictures VALUES (?, ?, ?)", image_rows)

    def read_serialized(
        self, incident_filter: IncidentFilter, limit: int = -1, *, newest_first: bool = False
    ) -> Iterator[tuple[str, str]]:
        """Yield the id and JSON of each matching incident. A warning's `data` includes its latest `review`, if any."""
        query, parameters = incident_filter.build_query(f"id, json, {LATEST_REVIEW}")
        query += f" ORDER BY id {'DESC' if newest_first else 'ASC'} LIMIT ?"
        for incident_id, text, review in self.connection.execute(query, [*parameters, limit]):
            if review:
                incident = json.loads(text)
                incident["data"]["review"] = json.loads(review)
                text = json.dumps(incident, separators=(",", ":"))
            yield incident_id, text

    def read_incidents(
        self, incident_filter: IncidentFilter, limit: int = -1, *, newest_first: bool = False
    ) -> list[Json]:
        """Return the incidents of `read_serialized`, parsed."""
        return [json.loads(text) for _, text in self.read_serialized(incident_filter, limit, newest_first=newest_first)]

    def count_incidents(self, incident_filter: IncidentFilter) -> int:
        return int(self.connection.execute(*incident_filter.build_query("count(*)")).fetchone()[0])

    def find_incidents(self, incident_filter: IncidentFilter) -> dict[str, str]:
        """Return the room, by id, of each matching incident that is stored or is pending as a webhook."""
        queries = (incident_filter.build_query("id, room", table) for table in (None, _PENDING_WEBHOOKS))
        return dict(row for query in queries for row in self.connection.execute(*query))

    def read_images(self, incident_id: str) -> list[CaptionedJpeg]:
        query = "SELECT caption, jpeg FROM pictures WHERE incident = ? ORDER BY rowid"
        return self.connection.execute(query, [incident_id]).fetchall()

    def delete_incidents(self, incident_ids: Sequence[str]) -> None:
        """Delete the incidents with their images, reviews and pending webhooks."""
        for table in ("incidents", "outbox"):
            self.connection.executemany(f"DELETE FROM {table} WHERE id = ?", zip(incident_ids))

    def delete_expired(self) -> bool:
        """Delete and commit one batch of expired rows, and return whether more remain."""
        query = "DELETE FROM {0} WHERE rowid IN (SELECT rowid FROM {0} WHERE expires_s <= ? LIMIT ?)"
        with self.connection:
            row_counts = [
                self.connection.execute(query.format(table), [time.time(), DELETE_BATCH_SIZE]).rowcount
                for table in _EXPIRING_TABLES
            ]
        if DELETE_BATCH_SIZE in row_counts:
            return True
        self.truncate_wal()
        return False

    def truncate_wal(self) -> None:
        """Empty the write-ahead log, which may hold deleted content. It has no effect while a reader is active."""
        self.connection.execute("PRAGMA busy_timeout = 100")
        try:
            self.connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        finally:
            self.connection.execute(f"PRAGMA busy_timeout = {BUSY_TIMEOUT_S * 1000}")

    def enqueue_webhook(self, incident_id: str, receiver: str, expires_s: float, body: str) -> None:
        row = (incident_id, receiver, expires_s, body)
        self.connection.execute("INSERT OR IGNORE INTO outbox VALUES (?, ?, ?, ?)", row)

    def dequeue_webhook(self, incident_id: str, receiver: str) -> None:
        self.connection.execute("DELETE FROM outbox WHERE id = ? AND receiver = ?", (incident_id, receiver))

    def is_webhook_pending(self, incident_id: str, receiver: str) -> bool:
        query = "SELECT 1 FROM outbox WHERE id = ? AND receiver = ?"
        return bool(self.connection.execute(query, (incident_id, receiver)).fetchall())

    def list_pending_webhooks(self) -> list[tuple[str, str, str]]:
        """Return the incident id, receiver and body of each undelivered webhook."""
        query = "SELECT id, receiver, json FROM outbox WHERE expires_s > ? ORDER BY id"
        return self.connection.execute(query, [time.time()]).fetchall()

    def close_room(self, room: str, expires_s: float) -> None:
        """Record that the links to `room`, the last of which expires at `expires_s`, are void."""
        self.connection.execute("INSERT OR REPLACE INTO closed_rooms VALUES (?, ?)", (room, expires_s))

    def list_closed_rooms(self) -> dict[str, float]:
        """Return the time at which the last link to each closed room expires."""
        return dict(self.connection.execute("SELECT room, expires_s FROM closed_rooms"))

    def read_active_rows(self) -> list[TableRow]:
        """Return the rows that must outlive the file: room closures, which void links, and pending webhooks."""
        tables = ("closed_rooms", "outbox")
        return [(table, row) for table in tables for row in self.connection.execute(f"SELECT * FROM {table}")]

    def insert_rows(self, rows: Sequence[TableRow]) -> None:
        """Insert the `rows` that `read_active_rows` returned for another file."""
        for table, row in rows:
            self.connection.execute(f"INSERT OR REPLACE INTO {table} VALUES ({', '.join('?' * len(row))})", row)


@contextmanager
def open_store(path: Path, *, create: bool = False) -> Iterator[IncidentStore]:
    """Yield the log at `path` for a command, after deleting expired rows. Without `create` it must exist.

    A log that cannot be opened for writing is opened read-only. Raises `CallguardError` for any database error.
    """
    try:
        with ExitStack() as stack:
            if not (create or path.exists()):
                raise CallguardError(f"There is no incident log at {path}: `callguard relay` creates one.")
            store = IncidentStore(stack.enter_context(closing(_connect_for_command(path, stack))))
            with suppress(sqlite3.OperationalError):  # Queries skip expired rows, whether or not they are deleted.
                while store.delete_expired():
                    pass
            yield store
    except sqlite3.Error as error:
        raise CallguardError(f"{path} cannot be used: {format_error(error)}.") from error
    except PermissionError as error:
        raise CallguardError(f"{path} cannot be used: it is private to the user who runs the relay.") from error


def _connect_for_command(path: Path, stack: ExitStack) -> sqlite3.Connection:
    """Return the first connection that opens: shared, exclusive (for a full disk), or to a copy that `stack` owns."""
    try:
        try:
            return connect(path)
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_IOERR_SHM"):
                raise
            return connect(path, exclusive=True)
    except (sqlite3.OperationalError, OSError) as error:
        if not path.exists() or getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
            raise CallguardError(f"{path} cannot be used: {format_error(error)}.") from error
    # On a read-only file system SQLite can neither replay a write-ahead log nor migrate, and in a copy it can do both.
    directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="callguard-")))
    for file in list_database_files(path):
        shutil.copyfile(file, directory / file.name)
    connection = connect(directory / path.name)
    connection.execute("PRAGMA query_only = ON")
    return connection
