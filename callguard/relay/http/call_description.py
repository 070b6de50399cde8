"""A call as the HTTP API returns it."""

import time

from callguard.analysis.stream_state import NOT_CHECKED
from callguard.api import State
from callguard.incidents.calls import StoredCall
from callguard.incidents.incident import Json
from callguard.relay.call import Call

_STATES = (*State, NOT_CHECKED)
_RECORD_KEYS = ("room", "title", "kind", "operator", "starts_at_s", "started_at_s", "ended_at_s", "verify_policy")


def describe_record(stored: StoredCall, *, is_live: bool, is_closed: bool) -> Json:
    """Return the fields of the call itself. `is_closed` says whether its links were voided."""
    record = stored.call
    is_closed = is_closed or record.links_expire_s <= time.time()
    status = "live" if is_live else "ended" if is_closed or record.started_at_s or record.ended_at_s else "planned"
    fields = {key: getattr(record, key) for key in _RECORD_KEYS}
    return fields | {"status": status, "closed": is_closed, "expires_s": record.links_expire_s}


def describe_people(stored: StoredCall) -> list[Json]:
    """Return the outcome of each participant who was checked."""
    return [
        {
            "id": each.id,
            "name": each.name,
            "names": each.names,
            "outcome": each.outcome,
            "warnings": each.warning_count,
            "false_positives": each.false_positive_count,
            "earlier": each.earlier,
            "seconds": dict.fromkeys(_STATES, 0) | each.seconds,
        }
        for each in stored.participants
        if each.is_checked
    ]


def describe_stored_call(stored: StoredCall, *, is_live: bool = False, is_closed: bool = False) -> Json:
    empty_state: Json = {"participants": [], "waiting": [], "challenge": None, "open_warnings": []}
    return (
        describe_record(stored, is_live=is_live, is_closed=is_closed)
        | empty_state
        | {"people": describe_people(stored)}
    )


def describe_open_call(call: Call) -> Json:
    return describe_stored_call(call.get_stored_form(), is_live=call.is_live) | call.describe_live_state()
