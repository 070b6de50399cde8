"""Links a guest who joins to earlier warnings that may be about the same person."""

from collections.abc import Iterable, Mapping

from callguard.incidents.incident import Json
from callguard.incidents.names import fold_case
from callguard.relay.participant_stats import ParticipantStats
from callguard.relay.rooms.participant import Participant
from callguard.relay.warning_history import WarningEntry


def find_earlier_warnings(
    guest: Participant, warnings: Iterable[WarningEntry], stats: Mapping[str, ParticipantStats]
) -> tuple[Json, ...]:
    """Return `name`, `warned_at_s` and `match` for the last warning of each person whom `guest` may be.

    `match` is `browser` for the same browser, `name` for the same name, and `invitation` if the warned guest has left:
    a private window and a new name leave nothing else to compare. `guest`'s own warnings under this name are omitted.
    """
    matches: dict[tuple[str, str | None], Json] = {}
    for warning in warnings:
        is_own, other = warning.participant == guest.id, stats.get(warning.participant)
        if warning.is_false_positive or (is_own and warning.name == guest.name):
            continue
        if is_own or (guest.browser and other and other.record.browser == guest.browser):
            match = "browser"
        elif fold_case(warning.name or "") == fold_case(guest.name):
            match = "name"
        elif not other or (other.record.role == guest.role and not other.is_present):
            match = "invitation"
        else:
            continue
        entry = {"name": warning.name, "warned_at_s": warning.raised_at_s, "match": match}
        matches[warning.participant, warning.name] = entry
    return tuple(matches.values())
