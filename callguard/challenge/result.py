"""The result of a challenge."""

import base64
import itertools
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Literal

from callguard.analysis.events import Cue
from callguard.challenge.actions import TURNS, Action
from callguard.challenge.observation import Observation
from callguard.challenge.schedule import GRACE_S, ChallengeSchedule, Slot
from callguard.challenge.signs import Sign, find_signs

MIN_SCORED_S = 3.0
MIN_FRAMES_PER_S = 4.0
MAX_GAP_S = 2.0

NO_VIDEO = "the video stopped, or too little of it was checked"
NO_FACE = "the face was not in plain view for long enough to judge"
UNREQUESTED_TURNS = "the head turned more than once when that was not asked for"
WARNING_UNRESOLVED = "the face had a warning, which this check could neither confirm nor clear"


class Outcome(StrEnum):
    """No outcome proves that the person is real."""

    NO_SIGNS = "no_signs"
    SIGNS = "signs"
    NOT_COMPLETED = "not_completed"
    DECLINED = "declined"


_HEADLINES = {
    Outcome.NO_SIGNS: "Completed with no signs",
    Outcome.SIGNS: "Completed with signs",
    Outcome.NOT_COMPLETED: "Not completed",
    Outcome.DECLINED: "Declined",
}
_ADVICE = {
    Outcome.NO_SIGNS: "That is not proof. Look at the pictures for a smeared profile, or a face drawn over the hand.",
    Outcome.SIGNS: (
        "Approve, pay and share nothing yet. Verify who they are through another channel. A sign is not proof."
    ),
    Outcome.NOT_COMPLETED: (
        "Missing or skipping an action is no sign of a fake. Try again, or verify through another channel."
    ),
    Outcome.DECLINED: "Declining is no sign of a fake. Offer another way to verify.",
}


@dataclass(frozen=True)
class Step:
    """The result of one action. The status is `not_asked` if the challenge ended before its prompt."""

    action: Action
    label: str
    status: Literal["done", "not_seen", "skipped", "not_asked"]


@dataclass(frozen=True)
class Snapshot:
    """An image of the head, for the host to review."""

    caption: str
    time_s: float
    jpeg: bytes = field(repr=False)


@dataclass(frozen=True)
class VerificationResult:
    """`signs` are reported even if the challenge was not completed. `reasons` say why it is inconclusive."""

    outcome: Outcome
    steps: tuple[Step, ...] = ()
    signs: tuple[str, ...] = ()
    reasons: tuple[str, ...] = ()
    strip: tuple[Snapshot, ...] = ()

    @property
    def words(self) -> str:
        """The headline for the host. A sign of forgery takes precedence over a missed action."""
        if self.signs and self.outcome is Outcome.NOT_COMPLETED:
            return "Signs of forgery, and not completed"
        return _HEADLINES[self.outcome]

    @property
    def advice(self) -> str:
        """What the host should do next."""
        if WARNING_UNRESOLVED in self.reasons:
            return "This does not clear the warning. Try again, or verify through another channel."
        return _ADVICE[Outcome.SIGNS if self.signs else self.outcome]

    def as_json(self, *, pictures: bool = False) -> dict[str, object]:
        """Return the fields with `words` and `advice`. Without `pictures`, `strip` is empty, so it is safe to log."""
        strip = [asdict(each) | {"jpeg": base64.b64encode(each.jpeg).decode()} for each in self.strip if pictures]
        return asdict(self) | {"words": self.words, "advice": self.advice, "strip": strip}


def evaluate_challenge(
    schedule: ChallengeSchedule, observations: Sequence[Observation], stop_reason: str | None = None
) -> VerificationResult:
    """Return the result for `observations`, timed from the start of `schedule`. `stop_reason` marks an early end."""
    steps, action_frames = [], []
    for slot in schedule.slots:
        in_slot = _select_slot(slot, observations)
        peak = None if slot.is_skipped else slot.action.find_peak(in_slot)
        is_unasked = stop_reason and not (observations and observations[-1].time_s >= slot.start_s)
        step = Step(
            slot.action,
            slot.action.label,
            "skipped" if slot.is_skipped else "done" if peak else "not_asked" if is_unasked else "not_seen",
        )
        steps.append(step)
        if in_slot and not slot.is_skipped:
            action_frames += _select_action_frames(step, peak, in_slot)
    signs = find_signs(observations)
    reasons = [stop_reason] if stop_reason else _find_inconclusive_reasons(schedule, observations)
    if not signs and any(each.has_warning for each in observations):
        reasons.append(WARNING_UNRESOLVED)
    if any(step.status != "done" for step in steps) or stop_reason or (reasons and not signs):
        outcome = Outcome.NOT_COMPLETED
    else:
        outcome = Outcome.SIGNS if signs else Outcome.NO_SIGNS
    snapshots = _create_snapshots(observations, action_frames, signs)
    return VerificationResult(outcome, tuple(steps), tuple(sign.reason for sign in signs), tuple(reasons), snapshots)


def _select_slot(slot: Slot, observations: Sequence[Observation]) -> list[Observation]:
    return [each for each in observations if slot.start_s <= each.time_s < slot.end_s + GRACE_S]


def _find_inconclusive_reasons(schedule: ChallengeSchedule, observations: Sequence[Observation]) -> list[str]:
    """Return the reasons why an absence of signs in `observations` is not evidence."""
    times_s = [0.0, *(each.time_s for each in observations), schedule.duration_s]
    longest_gap_s = max(later - earlier for earlier, later in itertools.pairwise(times_s))
    if len(observations) < MIN_FRAMES_PER_S * schedule.duration_s or longest_gap_s > MAX_GAP_S:
        return [NO_VIDEO]
    reasons = [Cue.LOOPED.reason] * any(Cue.LOOPED in each.cues for each in observations)
    clear = [each for each in observations if each.is_clear]
    scored_count = sum(each.margin is not None for each in clear)
    if scored_count < len(clear) / 2 or scored_count / len(observations) * schedule.duration_s < MIN_SCORED_S:
        reasons.append(next((each.quality_issue for each in reversed(clear) if each.quality_issue), NO_FACE))
    # One is allowed, because people confuse left and right. With more, a recording of every action would pass.
    unrequested_count = 0
    for slot in schedule.slots:
        in_slot = [each for each in _select_slot(slot, observations) if each.time_s < slot.end_s]
        unrequested_count += sum(turn is not slot.action and turn.find_peak(in_slot) is not None for turn in TURNS)
    return reasons + [UNREQUESTED_TURNS] * (unrequested_count > 1)


def _select_action_frames(
    step: Step, peak: Observation | None, in_slot: Sequence[Observation]
) -> list[tuple[str, Observation]]:
    """Return `peak` with its caption and, for a turn or a hand, a transition frame, where swaps fail most visibly."""
    if peak is None:
        nearest = max(in_slot, key=lambda each: each.occlusion + (abs(each.pose.yaw_deg) / 60 if each.pose else 0))
        return [(f"{step.label}: not seen", nearest)]
    before_peak = [each for each in in_slot if each.time_s < peak.time_s]
    transition = list(itertools.takewhile(lambda each: not each.is_clear, reversed(before_peak)))
    if step.action in (*TURNS, Action.HAND) and transition:
        return [(f"{step.label}: on the way", transition[len(transition) * 2 // 3]), (step.label, peak)]
    return [(step.label, peak)]


def _create_snapshots(
    observations: Sequence[Observation], action_frames: list[tuple[str, Observation]], signs: list[Sign]
) -> tuple[Snapshot, ...]:
    clear = [each for each in observations if each.is_clear]
    frames = [("At the end", clear[-1]), ("At the start", clear[0])] if clear else []
    frames += [*action_frames, *(("Sign", sign.observation) for sign in signs)]
    by_time = {each.time_s: Snapshot(caption, each.time_s, each.jpeg) for caption, each in frames if each.jpeg}
    return tuple(by_time[time_s] for time_s in sorted(by_time))
