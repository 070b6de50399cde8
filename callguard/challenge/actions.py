"""The actions and their detectors. An action must start within the observations: holding a pose does not count."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from enum import StrEnum

from callguard.challenge.observation import MAX_FRONTAL_YAW_DEG, Observation

PROFILE_YAW_DEG = 40.0
"""The mesh underestimates yaw: it measures about 40 at 60 degrees, and 55 on a full profile."""
TURNED_YAW_DEG = 35.0
"""The mesh often loses a real face during a turn. A loss beyond this yaw counts as a profile if the face returns."""
MIN_HAND_OCCLUSION = 0.45
MAX_OCCLUSION_S = 4.0
MIN_SIZE_RATIO = 1.3
MOUTH_CLOSED, MOUTH_OPEN = 0.06, 0.16
MIN_HOLD_S = 0.25

Predicate = Callable[[Observation], bool]


class Action(StrEnum):
    """Left and right are the person's own."""

    TURN_LEFT = "turn_left"
    TURN_RIGHT = "turn_right"
    HAND = "hand"
    COME_CLOSE = "come_close"
    OPEN_MOUTH = "open_mouth"

    @property
    def words(self) -> str:
        """The text of its prompt."""
        return _TEXTS[self][0]

    @property
    def label(self) -> str:
        """Its name in a result."""
        return _TEXTS[self][1]

    def find_peak(self, observations: Sequence[Observation]) -> Observation | None:
        """Return the one of `observations` that shows this action best, or None if it was not performed."""
        match self:
            case Action.TURN_LEFT:
                return _find_turn(observations, 1)
            case Action.TURN_RIGHT:
                return _find_turn(observations, -1)
            case Action.HAND:
                return _find_hand(observations)
            case Action.COME_CLOSE:
                return _find_approach(observations)
            case Action.OPEN_MOUTH:
                return _find_open_mouth(observations)


_TEXTS = {
    Action.TURN_LEFT: ("Turn your head all the way to your left, then back.", "Profile, left"),
    Action.TURN_RIGHT: ("Turn your head all the way to your right, then back.", "Profile, right"),
    Action.HAND: ("Pass your open hand slowly across your face.", "Hand across the face"),
    Action.COME_CLOSE: ("Lean in close to the camera, then back.", "Close to the camera"),
    Action.OPEN_MOUTH: ("Open your mouth wide for a second.", "Mouth open"),
}
TURNS = (Action.TURN_LEFT, Action.TURN_RIGHT)


def find_runs(observations: Sequence[Observation], predicate: Predicate) -> Iterator[list[Observation]]:
    """Return each run of consecutive `observations` that satisfy `predicate`."""
    return (list(run) for matches, run in itertools.groupby(observations, predicate) if matches)


def _find_sustained_peak(
    observations: Sequence[Observation], metric: Callable[[Observation], float], threshold: float
) -> Observation | None:
    """Return the peak of `metric` among runs that reach `threshold` for `MIN_HOLD_S`, which excludes mesh noise."""
    runs = find_runs(observations, lambda each: metric(each) >= threshold)
    return max((each for run in runs if _get_duration_s(run) >= MIN_HOLD_S for each in run), key=metric, default=None)


def _get_duration_s(run: Sequence[Observation]) -> float:
    return run[-1].time_s - run[0].time_s


def _drop_until(observations: Sequence[Observation], predicate: Predicate) -> list[Observation]:
    return list(itertools.dropwhile(lambda each: not predicate(each), observations))


def _find_turn(observations: Sequence[Observation], direction: int) -> Observation | None:
    def get_yaw_deg(observation: Observation) -> float:
        return direction * observation.pose.yaw_deg if observation.pose else -math.inf

    observations = _drop_until(observations, lambda each: abs(get_yaw_deg(each)) < MAX_FRONTAL_YAW_DEG)
    for run in find_runs(observations, lambda each: each.pose is None or get_yaw_deg(each) >= MAX_FRONTAL_YAW_DEG):
        angles = [get_yaw_deg(each) for each in run]
        if sum(angle >= MAX_FRONTAL_YAW_DEG for angle in angles) < 2 or _get_duration_s(run) < MIN_HOLD_S:
            continue
        if max(angles) >= PROFILE_YAW_DEG:
            return max(run, key=get_yaw_deg)
        lost = [each for each in _drop_until(run, lambda each: get_yaw_deg(each) >= TURNED_YAW_DEG) if not each.pose]
        if lost and run[-1] is not observations[-1]:
            return lost[len(lost) // 2]
    return None


def _find_hand(observations: Sequence[Observation]) -> Observation | None:
    observations = _drop_until(observations, lambda each: each.is_clear)
    for run in find_runs(observations, lambda each: not each.is_clear):
        is_turned = sum(abs(each.pose.yaw_deg) >= TURNED_YAW_DEG for each in run if each.pose) >= 2
        is_occluded = sum(each.occlusion >= MIN_HAND_OCCLUSION and each.is_scene_stable for each in run) >= 2
        has_ended = run[-1] is not observations[-1] and _get_duration_s(run) <= MAX_OCCLUSION_S
        if is_occluded and has_ended and not is_turned:
            return max(run, key=lambda each: each.occlusion)
    return None


def _find_approach(observations: Sequence[Observation]) -> Observation | None:
    sizes = {each: each.pose.size for each in observations if each.pose and abs(each.pose.yaw_deg) < TURNED_YAW_DEG}
    ratios, baseline = {}, math.inf
    for earlier, later in itertools.pairwise(sizes):
        if max(earlier.occlusion, later.occlusion) < MIN_HAND_OCCLUSION:  # A covered face gets an undersized mesh.
            baseline = min(baseline, max(sizes[earlier], sizes[later]))  # Ignores a single undersized mesh.
        ratios[later] = sizes[later] / baseline
    return _find_sustained_peak(list(ratios), ratios.__getitem__, MIN_SIZE_RATIO)


def _find_open_mouth(observations: Sequence[Observation]) -> Observation | None:
    observations = _drop_until(observations, lambda each: bool(each.pose and each.pose.mouth_opening < MOUTH_CLOSED))
    return _find_sustained_peak(observations, lambda each: each.pose.mouth_opening if each.pose else 0.0, MOUTH_OPEN)
