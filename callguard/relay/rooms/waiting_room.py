"""Admission to a room."""

from callguard.errors import CallguardError
from callguard.relay.auth.tokens import Role
from callguard.relay.rooms.participant import Participant

MAX_WAITING = 20


class WaitingRoom:
    """A guest waits until a host admits them. Any other role is admitted by its token."""

    def __init__(self, admit_all: bool) -> None:
        self.waiting: dict[str, Participant] = {}
        self.banned_ids: set[str] = set()
        self._admit_all = admit_all
        self._admitted_names: dict[str, str] = {}

    def is_admitted(self, participant: Participant) -> bool:
        """Return whether `participant` may enter now. An admitted guest may return, but not under another name."""
        is_returning = self._admitted_names.get(participant.id) == participant.name
        return self._admit_all or participant.role is not Role.GUEST or is_returning

    def enqueue(self, participant: Participant) -> None:
        if len(self.waiting) >= MAX_WAITING:
            raise CallguardError(f"{MAX_WAITING} people are already waiting to join this call: try again later.")
        self.waiting[participant.id] = participant

    def admit(self, participant: Participant) -> None:
        del self.waiting[participant.id]
        self._admitted_names[participant.id] = participant.name

    def revoke_admissions(self) -> None:
        """Make every guest who joins from now on wait again."""
        self._admitted_names.clear()
