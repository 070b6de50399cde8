"""Queries on the tables of calls, participants and score traces."""

import json
import re
import sqlite3
import time
from collections.abc import Collection, Sequence
from dataclasses import asdict, replace

from callguard.incidents.calls import CallRecord, ParticipantRecord, StoredCall, TraceSample
from callguard.incidents.names import create_search_key, fold_case
from callguard.incidents.queries import LATEST_REVIEW, encode_list, join_conditions

MAX_SEARCH_WORDS = 8

_MATCHES_WORD = """(
    instr(search_key, ?) OR room IN (SELECT room FROM participants WHERE expires_s > ? AND instr(search_key, ?))
)"""
_COUNT_FINDINGS = f"""
SELECT json_extract(json, '$.data.participant'),
    sum(type = 'warning.raised'),
    sum(json_extract({LATEST_REVIEW}, '$.verdict') IS 'false_positive'),
    total(json_array_length(json, '$.data.result.signs'))
FROM incidents WHERE room = ? AND +expires_s > ? AND type IN ('warning.raised', 'challenge.finished') GROUP BY 1
"""


class CallStore:
    """The caller commits the changes that these methods make."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def save_call(self, call: CallRecord, expires_s: float) -> None:
        """Insert or replace `call`. It is kept until `expires_s`, or until its links expire if that is later."""
        planned_until_s = 0 if call.started_at_s or call.ended_at_s else call.links_expire_s
        search_key = create_search_key(f"{call.title} {call.room}")
        expires_s = max(expires_s, call.links_expire_s)
        row = (call.room, call.time_s, planned_until_s, search_key, expires_s, _serialize(call))
        self._connection.execute("INSERT OR REPLACE INTO calls VALUES (?, ?, ?, ?, ?, ?)", row)

    def save_participant(
        self, record: ParticipantRecord, expires_s: float, samples: Sequence[TraceSample] = ()
    ) -> None:
        """Insert or replace `record`, append `samples` to its trace, and keep its call until `expires_s` too."""
        row = (record.room, record.id, create_search_key(" ".join({record.name, *record.names})), expires_s)
        self._connection.execute(
            "INSERT OR REPLACE INTO participants VALUES (?, ?, ?, ?, ?)", (*row, _serialize(record))
        )
        self._connection.execute("UPDATE calls SET expires_s = max(expires_s, ?) WHERE room = ?", (expires_s, row[0]))
        if samples:
            rounded = [(round(time_s, 1), score and round(score, 3), state) for time_s, score, state in samples]
            trace_row = (record.room, record.id, expires_s, json.dumps(rounded, separators=(",", ":")))
            self._connection.execute("INSERT INTO traces VALUES (?, ?, ?, ?)", trace_row)

    def get_call(self, room: str) -> StoredCall | None:
        """Return the call in `room` with its participants, or None if it is not stored."""
        query = "SELECT json FROM calls WHERE room = ? AND +expires_s > ?"
        row = self._connection.execute(query, (room, time.time())).fetchone()
        return StoredCall(CallRecord(**json.loads(row[0])), self.list_participants(room)) if row else None

    def search_calls(
        self,
        query: str = "",
        planned: bool | None = None,
        rooms: Collection[str] | None = None,
        excluded_rooms: Collection[str] = (),
        limit: int = 50,
        offset: int = 0,
    ) -> list[StoredCall]:
        """Return the calls in whose title, room or participants' names every word of `query` occurs.

        `planned` selects the calls that have valid links and have not started, or else all others. Planned calls are
        in ascending order of time, and other results in descending order.
        """
        now_s = time.time()
        where, parameters = join_conditions(
            {
                "+expires_s > ?": now_s,
                f"planned_until_s {'>' if planned else '<='} ?": None if planned is None else now_s,
                "room IN (SELECT value FROM json_each(?))": None if rooms is None else json.dumps(list(rooms)),
                "room NOT IN (SELECT value FROM json_each(?))": encode_list(excluded_rooms),
            }
        )
        for word in create_search_key(query).split(maxsplit=MAX_SEARCH_WORDS - 1):
            where += f" AND {_MATCHES_WORD}"
            parameters += [word, now_s, word]
        statement = (
            f"SELECT room FROM calls WHERE {where} ORDER BY time_s {'ASC' if planned else 'DESC'} LIMIT ? OFFSET ?"
        )
        rows = self._connection.execute(statement, [*parameters, limit, offset]).fetchall()
        return [stored for (room,) in rows if (stored := self.get_call(room))]

    def list_participants(self, room: str) -> list[ParticipantRecord]:
        """Return the participants of `room` in order of arrival.

        Their counts include the stored incidents, which are newer than the last saved record after a crash.
        """
        parameters = (room, time.time())
        findings = {key: counts for key, *counts in self._connection.execute(_COUNT_FINDINGS, parameters)}
        records = []
        query = "SELECT json FROM participants WHERE room = ? AND +expires_s > ?"
        for (text,) in self._connection.execute(query, parameters):
            record = _parse_participant(text)
            warning_count, false_positive_count, sign_count = findings.get(record.id, (0, 0, 0))
            records.append(
                replace(
                    record,
                    warning_count=max(record.warning_count, warning_count),
                    false_positive_count=false_positive_count,
                    has_verification_signs=record.has_verification_signs or sign_count > 0,
                )
            )
        return sorted(records, key=lambda record: record.joined_at_s)

    def read_trace(self, room: str, participant_id: str) -> list[TraceSample]:
        """Return the score trace of `participant_id` in `room`, in order of time."""
        query = "SELECT json FROM traces WHERE room = ? AND participant = ? AND +expires_s > ?"
        rows = self._connection.execute(query, (room, participant_id, time.time()))
        samples = (TraceSample(*sample) for (text,) in rows for sample in json.loads(text))
        return sorted(samples, key=lambda sample: sample.time_s)

    def find_rooms(
        self, room: str | None, name: str | None, since_s: float | None, before_s: float | None
    ) -> list[str]:
        """Return the rooms that match every argument that is not None. `name` is a participant's whole name."""
        where, parameters = join_conditions(
            {
                "room = ?": room,
                "instr(search_key, ?)": name and create_search_key(name),
                "(SELECT time_s FROM calls WHERE calls.room = stored.room) >= ?": since_s,
                "(SELECT time_s FROM calls WHERE calls.room = stored.room) < ?": before_s,
            }
        )
        query = f"SELECT room, json FROM participants AS stored WHERE {where}"
        if name is not None:
            rows = self._connection.execute(query, parameters)
            return sorted({room for room, text in rows if _has_name(_parse_participant(text), name)})
        query = f"SELECT room FROM ({query}) UNION SELECT room FROM calls AS stored WHERE {where}"
        return [room for (room,) in self._connection.execute(query, parameters * 2)]

    def delete_call(self, room: str) -> None:
        """Delete the call in `room`, its participants and their traces."""
        for table in ("calls", "participants", "traces"):
            self._connection.execute(f"DELETE FROM {table} WHERE room = ?", [room])

    def delete_participant(self, room: str, name: str) -> None:
        """Delete the participants of `room` who used `name`, and remove `name` from the title and other records."""
        query = "SELECT json, expires_s FROM participants WHERE room = ?"
        for text, expires_s in self._connection.execute(query, [room]).fetchall():
            record = _parse_participant(text)
            if _has_name(record, name):
                self._connection.execute("DELETE FROM participants WHERE room = ? AND id = ?", (room, record.id))
                self._connection.execute("DELETE FROM traces WHERE room = ? AND participant = ?", (room, record.id))
            else:
                earlier = tuple(entry for entry in record.earlier if fold_case(entry["name"]) != fold_case(name))
                self.save_participant(replace(record, earlier=earlier), expires_s)
        query = "SELECT json, expires_s FROM calls WHERE room = ?"
        for text, expires_s in self._connection.execute(query, [room]).fetchall():
            call = CallRecord(**json.loads(text))
            if re.search(rf"(?<!\w){re.escape(fold_case(name))}(?!\w)", fold_case(call.title)):
                self.save_call(replace(call, title=""), expires_s)


def _serialize(record: CallRecord | ParticipantRecord) -> str:
    return json.dumps(asdict(record), separators=(",", ":"))


def _parse_participant(text: str) -> ParticipantRecord:
    record = ParticipantRecord(**json.loads(text))
    return replace(record, names=tuple(record.names), earlier=tuple(record.earlier))


def _has_name(record: ParticipantRecord, name: str) -> bool:
    return fold_case(name) in map(fold_case, (record.name, *record.names))
