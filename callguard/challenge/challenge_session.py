"""The Verify now state machine of one stream, shared by calls, meetings and `watch`."""

import asyncio
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from callguard.challenge.result import Outcome, VerificationResult
from callguard.challenge.schedule import Prompt
from callguard.challenge.verification import STOPPED, Observable, Verification

ChallengeCommand = Literal["start", "skip", "decline", "stop"]
Phase = Literal["closed", "asked", "running", "finished"]

ANSWER_TIMEOUT_S = 60.0
NO_ANSWER = "the request was not answered"
VIDEO_ENDED = "the video ended"


@dataclass(frozen=True)
class ChallengeStatus:
    """`prompt` is set in the phase `running`, and `result` in the phase `finished`."""

    phase: Phase
    spoken: bool = False
    prompt: Prompt | None = None
    result: VerificationResult | None = None

    def as_json(self, *, pictures: bool = False) -> dict[str, Any]:
        """Return the host's `verification` message. `pictures` includes the result's snapshots."""
        message = self.as_guest_json() | {"type": "verification"}
        if self.phase != "closed":
            message["spoken"] = self.spoken
        if self.result:
            message["result"] = self.result.as_json(pictures=pictures)
        return message

    def as_guest_json(self) -> dict[str, Any]:
        """Return the guest's `challenge` message, which never contains the result."""
        return {"type": "challenge", "phase": self.phase} | ({"prompt": asdict(self.prompt)} if self.prompt else {})


CLOSED = ChallengeStatus("closed")


class ChallengeSession:
    """Runs one challenge at a time on `feed`, and passes each change to `on_status`.

    With `spoken`, a challenge starts immediately and the host reads the prompts aloud. Otherwise the guest must accept.
    """

    def __init__(self, feed: Observable, on_status: Callable[[ChallengeStatus], None], *, spoken: bool) -> None:
        self.spoken = spoken
        self.status = CLOSED
        self.last_result: VerificationResult | None = None
        """The latest result, without snapshots. Unlike `status.result`, it is kept when the host closes it."""
        self._feed, self._on_status = feed, on_status
        self._verification: Verification | None = None
        self._answer_timer: asyncio.TimerHandle | None = None

    @property
    def is_active(self) -> bool:
        """Whether a challenge awaits the guest's answer or is running."""
        return self.status.phase in ("asked", "running")

    def request(self) -> None:
        """Ask for a challenge, unless one is active."""
        if self.is_active:
            return
        if self.spoken:
            self.status = ChallengeStatus("asked", spoken=True)  # Not published: the first prompt follows at once.
            self._start_verification()
        else:
            self._answer_timer = asyncio.get_running_loop().call_later(ANSWER_TIMEOUT_S, self.stop, NO_ANSWER)
            self._publish_status(ChallengeStatus("asked"))

    def handle_command(self, command: ChallengeCommand, step: int | None = None) -> None:
        """Apply `command`, or ignore it if it is late or repeated. `skip` applies to `step`, or the current step."""
        match command:
            case "start" if self.spoken:
                self.request()
            case "start" if self.is_active and not self._verification:
                self._start_verification()
            case "skip" if self._verification and self.status.prompt:
                self._verification.skip(self.status.prompt.step if step is None else step)
            case "decline" if self._verification:
                self._verification.decline()
            case "decline" if self.is_active:
                self._publish_result(VerificationResult(Outcome.DECLINED))
            case "stop" if self.is_active:
                self.stop(STOPPED)
            case "stop" if self.status.result:
                self._publish_status(CLOSED)
        self._collect_result()

    def stop(self, reason: str) -> None:
        """End an active challenge as not completed, for `reason`."""
        if self._verification:
            self._verification.stop(reason)
            self._collect_result()
        elif self.is_active:
            self._publish_result(VerificationResult(Outcome.NOT_COMPLETED, reasons=(reason,)))

    def _start_verification(self) -> None:
        self._cancel_answer_timer()
        self._verification = Verification(
            self._feed, lambda prompt: self._publish_status(ChallengeStatus("running", self.spoken, prompt))
        )
        self._verification.result.add_done_callback(lambda _: self._collect_result())

    def _cancel_answer_timer(self) -> None:
        if self._answer_timer:
            self._answer_timer.cancel()

    def _collect_result(self) -> None:
        if self._verification and self._verification.result.done():
            self._publish_result(self._verification.result.result())

    def _publish_result(self, result: VerificationResult) -> None:
        self._cancel_answer_timer()
        self._verification, self.last_result = None, replace(result, strip=())
        self._publish_status(ChallengeStatus("finished", self.spoken, result=result))

    def _publish_status(self, status: ChallengeStatus) -> None:
        self.status = status
        self._on_status(status)
