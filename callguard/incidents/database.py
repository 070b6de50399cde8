"""The incident log's SQLite file: its location, permissions and connection settings."""

import errno
import sqlite3
from pathlib import Path

import platformdirs

from callguard.errors import CallguardError
from callguard.incidents.migrations import APPLICATION_ID, FORMAT_VERSION, migrate
from callguard.incidents.names import create_search_key, fold_case

BUSY_TIMEOUT_S = 2
# With a write-ahead log no reader blocks the relay. secure_delete overwrites deleted content.
_PRAGMAS = ("journal_mode = WAL", "synchronous = FULL", "secure_delete = ON", "foreign_keys = ON")


def get_default_log_path() -> Path:
    return platformdirs.user_state_path("callguard") / "incidents.sqlite3"


def list_database_files(path: Path) -> list[Path]:
    """Return those of the database `path`, its write-ahead log and its shared-memory file that exist."""
    return [file for suffix in ("", "-wal", "-shm") if (file := path.with_name(path.name + suffix)).exists()]


def connect(path: Path | None, *, exclusive: bool = False) -> sqlite3.Connection:
    """Return a connection to the log at `path`, created or migrated as needed. With None it is in memory.

    An `exclusive` connection needs no shared-memory file, so it can read a log on a full disk. Raises `CallguardError`,
    and leaves the file unchanged, if it is not an incident log or has a newer format.
    """
    if path:
        if path.exists() and not path.is_file():
            raise CallguardError(f"{path} is not a regular file: name the incident log's file.")
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        if not path.exists():
            path.touch(0o600)  # SQLite gives its other two files the same mode.
    connection = sqlite3.connect(path or ":memory:", timeout=BUSY_TIMEOUT_S)
    try:
        if exclusive:
            connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        version = _read_version(connection, path)
        if path and path.stat().st_mode & 0o077:
            for file in list_database_files(path):
                file.chmod(0o600)
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")
        for function in (fold_case, create_search_key):
            connection.create_function(function.__name__, 1, function, deterministic=True)
        if version < FORMAT_VERSION:
            migrate(connection, version)
    except BaseException:
        connection.close()
        raise
    return connection


def format_error(error: Exception) -> str:
    """Return the message of `error` as a clause: without the error number, the full stop or an initial capital."""
    message = str(error.strerror if isinstance(error, OSError) else error).rstrip(".")
    return message[:1].lower() + message[1:]


def is_permanent_error(error: OSError | sqlite3.Error) -> bool:
    """Return whether a retry would fail too, which is not so for a full disk or a locked file."""
    if isinstance(error, OSError):
        return error.errno not in (errno.ENOSPC, errno.EDQUOT)
    return error.sqlite_errorname.startswith(("SQLITE_CANTOPEN", "SQLITE_READONLY"))


def _read_version(connection: sqlite3.Connection, path: Path | None) -> int:
    """Return the format version, which is 0 for an empty database."""
    try:
        query = "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        application_id, version, table_count = connection.execute(query).fetchone()
    except sqlite3.OperationalError:
        raise
    except sqlite3.DatabaseError as error:
        raise CallguardError(f"{path} is corrupt, or is not an incident log: move it away, or name another.") from error
    if not table_count:
        return 0
    if application_id != APPLICATION_ID:
        raise CallguardError(f"{path} is another program's database, not an incident log.")
    if version > FORMAT_VERSION:
        raise CallguardError(
            f"{path} has format version {version}, and this callguard reads up to {FORMAT_VERSION}: upgrade callguard."
        )
    return int(version)
