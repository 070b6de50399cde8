"""Detects signs of forgery in a challenge's observations.

Real faces also lose tracking and score erratically in profile and under a hand. Only stable, clear views are therefore
evidence. The host reviews the turn and the occlusion in the snapshots.
"""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from callguard.analysis.events import Cue
from callguard.challenge.actions import MIN_HAND_OCCLUSION, TURNED_YAW_DEG, find_runs
from callguard.challenge.observation import Observation

SETTLING_S = 0.3
WINDOW_S = 0.8
MIN_FORGED_MARGIN = 1.0
"""In calibrated logits above the card's warning threshold."""
MIN_MARGIN_RANGE = 3.0

WARNING_CONFIRMED = "the face looked generated or altered while it was in plain view"
SCORE_UNSTABLE = "the face looked forged at one moment and not at another, as when a face swap drops out"


@dataclass(frozen=True)
class Sign:
    """A sign's description for the host, and the observation that shows it best."""

    reason: str
    observation: Observation


def get_stable_runs(observations: Sequence[Observation]) -> Iterator[list[Observation]]:
    """Yield the runs of clear `observations`, less `SETTLING_S` next to a turn, an occlusion or a tracking loss."""
    for run in find_runs(observations, lambda each: each.is_clear):
        start_s = run[0].time_s + SETTLING_S * (run[0] is not observations[0])
        end_s = run[-1].time_s - SETTLING_S * (run[-1] is not observations[-1])
        yield [each for each in run if start_s <= each.time_s <= end_s]


def get_window_medians(observations: Sequence[Observation]) -> Iterator[tuple[float, Observation]]:
    """Yield the median margin and the middle observation of each `WINDOW_S` of stable, scored `observations`."""
    for run in get_stable_runs(observations):
        scored = [(each.margin, each) for each in run if each.margin is not None]
        start = 0
        for end, (_, last) in enumerate(scored):
            while start + 3 < end and last.time_s - scored[start + 1][1].time_s >= WINDOW_S:
                start += 1
            if end - start >= 3 and last.time_s - scored[start][1].time_s >= WINDOW_S:
                yield statistics.median(margin for margin, _ in scored[start : end + 1]), scored[(start + end) // 2][1]


def find_signs(observations: Sequence[Observation]) -> list[Sign]:
    """Return the signs in `observations`, at most one of each kind."""
    signs = []
    if windows := sorted(get_window_medians(observations), key=lambda window: window[0]):
        lowest, median, (highest, peak) = windows[0][0], windows[len(windows) // 2][0], windows[-1]
        # A warning often prompts the challenge. Repeating it without confirmation would count it twice.
        if median >= MIN_FORGED_MARGIN and any(each.has_warning for each in observations):
            signs.append(Sign(WARNING_CONFIRMED, peak))
        if highest >= MIN_FORGED_MARGIN and highest - lowest >= MIN_MARGIN_RANGE and lowest < 0:
            signs.append(Sign(SCORE_UNSTABLE, peak))
    for index, observation in enumerate(observations):
        if Cue.FLICKER in observation.cues and _is_undisturbed(observation, observations):
            # The cue fires when the face reverts, so the previous frame shows the change.
            return [*signs, Sign(Cue.FLICKER.reason, observations[max(index - 1, 0)])]
    return signs


def _is_undisturbed(observation: Observation, observations: Sequence[Observation]) -> bool:
    """Return whether no turn or hand, which also cause flicker, is near `observation`.

    This is looser than `is_clear`, because a swap that drops out measures as a partial occlusion.
    """
    return all(
        each.pose and abs(each.pose.yaw_deg) < TURNED_YAW_DEG and each.occlusion < MIN_HAND_OCCLUSION
        for each in observations
        if -SETTLING_S <= observation.time_s - each.time_s <= WINDOW_S
    )
