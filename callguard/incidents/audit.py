"""The audit record: who created, admitted, reviewed, exported and deleted."""

import getpass
import sqlite3
import time

from callguard.incidents.incident import SECONDS_PER_DAY, Json, format_utc_timestamp
from callguard.incidents.queries import join_conditions

MIN_AUDIT_DAYS = 366


class AuditStore:
    """Deleting a call leaves its entries, so `target` holds an id and never a guest's name."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def add_entry(
        self,
        action: str,
        actor: str,
        room: str | None = None,
        target: str = "",
        *,
        time_s: float | None = None,
        retention_days: float = 0,
    ) -> None:
        """Add an entry that is kept for `retention_days` and at least `MIN_AUDIT_DAYS`. The caller commits it."""
        time_s = time_s or time.time()
        expires_s = time_s + max(retention_days, MIN_AUDIT_DAYS) * SECONDS_PER_DAY
        row = (time_s, action, actor, room, target, expires_s)
        self._connection.execute("INSERT INTO audit VALUES (?, ?, ?, ?, ?, ?)", row)

    def list_entries(self, room: str | None = None, limit: int = 1000) -> list[Json]:
        """Return the latest `limit` entries of `room`, or of all rooms, oldest first."""
        where, parameters = join_conditions({"+expires_s > ?": time.time(), "room = ?": room})
        query = f"SELECT time_s, action, actor, room, target FROM audit WHERE {where} ORDER BY rowid DESC LIMIT ?"
        rows = self._connection.execute(query, [*parameters, limit]).fetchall()
        keys = ("timestamp", "action", "actor", "room", "target")
        return [dict(zip(keys, (format_utc_timestamp(time_s), *row), strict=True)) for time_s, *row in reversed(rows)]


def get_local_actor() -> str:
    """Return the actor of a command that is run on this machine."""
    try:
        return f"{getpass.getuser()} (command line)"
    except (KeyError, OSError, ImportError):  # A container's user id may have no name.
        return "command line"
