"""The incident log's schema, as the script that produces each format version from the previous one.

Every statement is idempotent, because two processes may migrate one file at the same time.
"""

import sqlite3

APPLICATION_ID = int.from_bytes(b"clgd")

_VERSION_1 = f"""
CREATE TABLE IF NOT EXISTS incidents (
    id TEXT PRIMARY KEY, type TEXT NOT NULL, room TEXT NOT NULL, name TEXT NOT NULL, expires_s REAL NOT NULL,
    json TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS incidents_by_room ON incidents (room, id);
CREATE INDEX IF NOT EXISTS incidents_by_expiry ON incidents (expires_s);
CREATE INDEX IF NOT EXISTS incidents_to_search ON incidents (id, type, name, expires_s);
CREATE TABLE IF NOT EXISTS pictures (
    incident TEXT NOT NULL REFERENCES incidents ON DELETE CASCADE, caption TEXT NOT NULL, jpeg BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS pictures_by_incident ON pictures (incident);
CREATE TABLE IF NOT EXISTS outbox (
    id TEXT NOT NULL, receiver TEXT NOT NULL, expires_s REAL NOT NULL, json TEXT NOT NULL, PRIMARY KEY (id, receiver)
);
CREATE TABLE IF NOT EXISTS closed_rooms (room TEXT PRIMARY KEY, expires_s REAL NOT NULL);
PRAGMA application_id = {APPLICATION_ID};
"""

# `json` holds a whole record, and the other columns repeat what queries filter or sort by. The unary plus removes the
# column's affinity, without which SQLite does not use an index on an expression.
_VERSION_2 = """
CREATE TABLE IF NOT EXISTS calls (
    room TEXT PRIMARY KEY, time_s REAL NOT NULL, planned_until_s REAL NOT NULL, search_key TEXT NOT NULL,
    expires_s REAL NOT NULL, json TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS calls_by_time ON calls (time_s, room, planned_until_s, expires_s, search_key);
CREATE INDEX IF NOT EXISTS calls_by_expiry ON calls (expires_s);
CREATE TABLE IF NOT EXISTS participants (
    room TEXT NOT NULL, id TEXT NOT NULL, search_key TEXT NOT NULL, expires_s REAL NOT NULL, json TEXT NOT NULL,
    PRIMARY KEY (room, id)
);
CREATE INDEX IF NOT EXISTS participants_to_search ON participants (expires_s, search_key, room);
CREATE TABLE IF NOT EXISTS traces (
    room TEXT NOT NULL, participant TEXT NOT NULL, expires_s REAL NOT NULL, json TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS traces_by_participant ON traces (room, participant);
CREATE INDEX IF NOT EXISTS traces_by_expiry ON traces (expires_s);
CREATE TABLE IF NOT EXISTS audit (
    time_s REAL NOT NULL, action TEXT NOT NULL, actor TEXT NOT NULL, room TEXT, target TEXT NOT NULL,
    expires_s REAL NOT NULL
);
CREATE INDEX IF NOT EXISTS audit_by_room ON audit (room);
CREATE INDEX IF NOT EXISTS audit_by_expiry ON audit (expires_s);
CREATE INDEX IF NOT EXISTS reviews_by_warning ON incidents (json_extract(json, '$.data.warning'), id)
WHERE type = 'warning.reviewed';
CREATE TRIGGER IF NOT EXISTS delete_reviews AFTER DELETE ON incidents WHEN old.type = 'warning.raised' BEGIN
    DELETE FROM outbox WHERE id IN (
        SELECT id FROM incidents WHERE type = 'warning.reviewed' AND json_extract(json, '$.data.warning') = +old.id
    );
    DELETE FROM incidents WHERE type = 'warning.reviewed' AND json_extract(json, '$.data.warning') = +old.id;
END;

-- Version 1 has only incidents, from which the calls and their participants are reconstructed.
CREATE TEMP VIEW logged AS SELECT
    room, expires_s, json_extract(json, '$.data.participant') AS participant, json_extract(json, '$.data.name') AS name,
    json_extract(json, '$.data.model') AS model,
    (julianday(json_extract(json, '$.timestamp')) - julianday('1970-01-01')) * 86400 AS time_s
FROM incidents;
INSERT OR IGNORE INTO calls SELECT room, min(time_s), 0, create_search_key(room), max(expires_s), json_object(
    'room', room, 'kind', iif(room = 'meetings', 'meeting', 'call'), 'model', max(model),
    'created_at_s', min(time_s), 'started_at_s', min(time_s), 'ended_at_s', max(time_s)
) FROM logged GROUP BY room;
INSERT OR IGNORE INTO participants SELECT
    room, participant, create_search_key(group_concat(DISTINCT name)), max(expires_s), json_object(
        'room', room, 'id', participant, 'name', max(name), 'names', json_group_array(DISTINCT name),
        'joined_at_s', min(time_s), 'left_at_s', max(time_s)
    ) FROM logged GROUP BY room, participant;
DROP VIEW logged;
"""

_SCRIPTS = (_VERSION_1, _VERSION_2)
FORMAT_VERSION = len(_SCRIPTS)


def migrate(connection: sqlite3.Connection, version: int) -> None:
    """Upgrade a log from `version` to `FORMAT_VERSION`, in one transaction. Version 0 is an empty database."""
    scripts = "".join(_SCRIPTS[version:])
    connection.executescript(f"BEGIN IMMEDIATE; {scripts} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;")
