"""Deletion on request, of incidents and of the call records that they belong to."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from callguard.incidents.incident import get_id_timestamp
from callguard.incidents.store import DELETE_BATCH_SIZE, IncidentFilter, IncidentStore


class Deletion:
    """What `incident_filter` selects in `store`.

    A filter with ids or types selects only incidents. Any other filter also selects the records of the calls that
    began in its time range: whole, or with a name only those of that participant.
    """

    def __init__(self, store: IncidentStore, incident_filter: IncidentFilter) -> None:
        self._store, self._name = store, incident_filter.name
        self.incidents = store.find_incidents(incident_filter)
        """The room of each incident, by id."""
        self.rooms: list[str] = []
        """The rooms whose call records are affected."""
        if not (incident_filter.ids or incident_filter.types):
            bounds = (incident_filter.after, incident_filter.before)
            since_s, before_s = (get_id_timestamp(bound) if bound else None for bound in bounds)
            self.rooms = store.calls.find_rooms(incident_filter.room, self._name, since_s, before_s)

    def execute(self, actor: str) -> None:
        """Delete and commit in batches, with an audit entry by `actor` for each affected room."""
        for room in self.rooms:
            with self._commit_batch():
                if self._name is None:
                    self._store.calls.delete_call(room)
                else:
                    self._store.calls.delete_participant(room, self._name)
                self._store.audit.add_entry("deleted", actor, room, "call" if self._name is None else "participant")
        incident_ids = list(self.incidents)
        for start in range(0, len(incident_ids), DELETE_BATCH_SIZE):
            with self._commit_batch():
                self._store.delete_incidents(incident_ids[start : start + DELETE_BATCH_SIZE])
        with self._store.connection:
            for room in set(self.incidents.values()) - set(self.rooms):
                self._store.audit.add_entry("deleted", actor, room, "incidents")
        self._store.truncate_wal()

    @contextmanager
    def _commit_batch(self) -> Iterator[None]:
        start_s = time.monotonic()
        with self._store.connection:
            yield
        time.sleep(time.monotonic() - start_s)  # SQLite's lock has no queue: a waiting writer must find it free.
