"""A challenge's random actions and their timing. Pure logic: the caller passes the time.

The schedule does not depend on the video, because a prompt that advanced early would tell an attacker what passed.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from callguard.challenge.actions import TURNS, Action

READY_S = 2.0
ACTION_S = 5.5
GRACE_S = 1.5
"""An action may end this long after its slot, to allow for the latency of the prompt and of the video."""
READY_TEXT, FINISHED_TEXT = "Look straight at the camera.", "Thank you. Look at the camera again."


def sample_actions(rng: random.Random | None = None) -> tuple[Action, ...]:
    """Return a profile turn, the hand action and one other action, in random order. `rng` defaults to the system's."""
    rng = rng or random.SystemRandom()
    actions = [rng.choice(TURNS), Action.HAND]
    actions.append(rng.choice([action for action in Action if action not in actions]))
    return tuple(rng.sample(actions, len(actions)))


@dataclass(frozen=True)
class Prompt:
    """The current instruction. `action` is None before the first action and after the last."""

    step: int
    """1 for the first action, and 0 before it."""
    steps: int
    action: Action | None
    words: str
    seconds: float


@dataclass
class Slot:
    """The interval allotted to one action."""

    action: Action
    start_s: float
    end_s: float
    is_skipped: bool = False


class ChallengeSchedule:
    """One slot for each of `actions`. Times are relative to the challenge's start."""

    def __init__(self, actions: Sequence[Action]) -> None:
        self.slots = [
            Slot(action, READY_S + index * ACTION_S, READY_S + (index + 1) * ACTION_S)
            for index, action in enumerate(actions)
        ]

    @property
    def duration_s(self) -> float:
        return self.slots[-1].end_s + GRACE_S

    def get_prompt(self, time_s: float) -> Prompt | None:
        """Return the prompt at `time_s`, with its remaining time, or None after the challenge."""
        step_count = len(self.slots)
        if time_s < READY_S:
            return Prompt(0, step_count, None, READY_TEXT, READY_S - time_s)
        for step, slot in enumerate(self.slots, 1):
            if time_s < slot.end_s:
                return Prompt(step, step_count, slot.action, slot.action.words, slot.end_s - time_s)
        remaining_s = self.duration_s - time_s
        return Prompt(step_count + 1, step_count, None, FINISHED_TEXT, remaining_s) if remaining_s > 0 else None

    def skip_step(self, step: int, time_s: float) -> None:
        """End `step` at `time_s` and advance the later slots. A step that has not started is not skipped."""
        if not 1 <= step <= len(self.slots) or time_s < (slot := self.slots[step - 1]).start_s:
            return
        saved_s = max(slot.end_s - time_s, 0.0)
        slot.end_s, slot.is_skipped = slot.end_s - saved_s, True
        for later in self.slots[step:]:
            later.start_s, later.end_s = later.start_s - saved_s, later.end_s - saved_s
