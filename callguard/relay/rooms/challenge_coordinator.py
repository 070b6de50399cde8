"""A room's Verify now: one participant at a time, at a host's request or as the room's policy requires."""

import math
import time
from collections.abc import Mapping

from callguard.challenge.challenge_session import CLOSED, ChallengeSession
from callguard.errors import CallguardError
from callguard.incidents.incident import Json
from callguard.relay.auth.tokens import Role
from callguard.relay.messages import Send, StatusMessage, VerificationMessage, Verify
from callguard.relay.rooms.participant import Participant
from callguard.relay.stream_monitor import StreamMonitor
from callguard.relay.warning_history import StreamKey

RESULT_DISPLAY_S = 10.0
"""A required challenge waits this long after the previous one, so that the host can read its result."""
REPEAT_INTERVAL_S = 600.0
"""A face that stays inconclusive is challenged at most this often."""


class ChallengeCoordinator:
    """Keeps the last result, with its images, until a host closes it, so that a reload loses nothing."""

    def __init__(
        self, participants: Mapping[str, Participant], monitors: Mapping[StreamKey, StreamMonitor], send_to_hosts: Send
    ) -> None:
        self.latest = VerificationMessage(CLOSED)
        self.is_available = True
        self._last_active_s = -math.inf
        self._participants, self._monitors, self._send_to_hosts = participants, monitors, send_to_hosts

    @property
    def is_active(self) -> bool:
        return self.latest.status.phase in ("asked", "running")

    def handle_request(self, sender: Participant, request: Verify) -> None:
        is_host = sender.role is Role.HOST
        if not is_host and (request.participant is not None or request.deed == "stop"):
            raise CallguardError("Only a host can ask for a verification, or stop one.")
        if is_host and request.deed == "start":
            self.start(request.participant or "")
        elif request.deed == "stop":
            self.stop()
        elif (session := self._get_active_session()) and (
            session.spoken if is_host else sender.id == self.latest.participant
        ):
            session.handle_command(request.deed, request.step)

    def start(self, participant_id: str) -> None:
        if self.is_active:
            raise CallguardError("Someone is being verified already.")
        if not self.is_available:
            raise CallguardError("The demo's caller is scripted, and cannot be verified.")
        monitor = self._monitors.get((participant_id, "camera"))
        if not (monitor and monitor.challenge and (participant := self._participants[participant_id]).camera):
            raise CallguardError("Only a guest whose camera is on can be verified.")
        participant.challenged_at_s = self._last_active_s = time.monotonic()
        monitor.challenge.request()
        self.latest = VerificationMessage(monitor.challenge.status, participant_id, monitor.owner.name)

    def stop(self) -> None:
        """Stop the active challenge, or else close the last result."""
        if session := self._get_active_session():
            session.handle_command("stop")
        elif not self.is_active:
            self.latest = VerificationMessage(CLOSED)
            self._send_to_hosts(self.latest)

    def abort_challenge(self, reason: str) -> None:
        """End the active challenge as not completed, for `reason`."""
        if session := self._get_active_session():
            session.stop(reason)

    def apply_policy(self, policy: str, message: StatusMessage, last_result: Json | None) -> None:
        """Challenge the participant whose frame `message` reports, if `policy` requires it and no other is active.

        A participant whose `last_result` was a pass is not asked again on reconnecting.
        """
        now_s, participant = time.monotonic(), self._participants.get(message.participant)
        if self.is_active:
            self._last_active_s = now_s
        if not (participant and participant.camera and self.is_available) or self.is_active:
            return
        has_passed = bool(last_result and last_result["outcome"] == "no_signs")
        is_new = participant.challenged_at_s is None and not has_passed
        is_due = participant.challenged_at_s is None or now_s - participant.challenged_at_s >= REPEAT_INTERVAL_S
        is_required = (policy in ("on_admission", "always") and is_new) or (
            policy in ("when_inconclusive", "always") and message.status.stays_inconclusive and is_due
        )
        if is_required and now_s - self._last_active_s >= RESULT_DISPLAY_S:
            self.start(participant.id)

    def describe_challenge(self) -> Json | None:
        """Return the state for the HTTP API, which omits images, or None if it is closed."""
        fields = {key: value for key, value in self.latest.as_json(pictures=False).items() if key != "type"}
        fields.get("result", {}).pop("strip", None)
        return None if self.latest.status.phase == "closed" else fields

    def _get_active_session(self) -> ChallengeSession | None:
        monitor = self._monitors.get((self.latest.participant or "", "camera"))
        return monitor.challenge if monitor and monitor.challenge and monitor.challenge.is_active else None
