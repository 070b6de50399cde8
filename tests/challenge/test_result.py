"""The schedule, actions, signs and result, on synthetic observations."""

import itertools
import random
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from callguard.analysis.events import Cue
from callguard.challenge.actions import TURNS, Action
from callguard.challenge.observation import Observation, Pose
from callguard.challenge.result import (
    NO_FACE,
    NO_VIDEO,
    UNREQUESTED_TURNS,
    WARNING_UNRESOLVED,
    Outcome,
    evaluate_challenge,
)
from callguard.challenge.schedule import ChallengeSchedule, sample_actions
from callguard.challenge.signs import SCORE_UNSTABLE, WARNING_CONFIRMED

LEFT, RIGHT, HAND, CLOSE, MOUTH = Action
NEUTRAL = Observation(0, Pose(0, 0.25, 0.01), margin=-2, jpeg=b"picture")
LOST = Observation(0, None, occlusion=0.8, jpeg=b"picture")


def create_observation(**fields):
    return replace(NEUTRAL, pose=replace(NEUTRAL.pose, **fields))


def create_turn(direction):
    transition = [create_observation(yaw_deg=direction * angle) for angle in (15, 28, 37)]
    return [*transition, *[LOST] * 6, *reversed(transition)]


ACTION_FRAMES = {
    LEFT: create_turn(1),
    RIGHT: create_turn(-1),
    HAND: [
        replace(NEUTRAL, occlusion=0.3),
        replace(NEUTRAL, occlusion=0.7),
        LOST,
        LOST,
        replace(NEUTRAL, occlusion=0.3),
    ],
    CLOSE: [create_observation(size=0.3), *[create_observation(size=0.36)] * 6],
    MOUTH: [create_observation(mouth_opening=0.25)] * 6,
}


def simulate_challenge(*actions, delay_s=1.0):
    """Return 20 s of observations, with each of `actions` starting `delay_s` after its prompt."""
    observations = [NEUTRAL] * 200
    for index, action in enumerate(actions):
        start, frames = (
            round(10 * (2 + 5.5 * index + delay_s)),
            ACTION_FRAMES[action] if isinstance(action, Action) else action,
        )
        observations[start : start + len(frames)] = frames
    return [replace(each, time_s=index / 10) for index, each in enumerate(observations[:200])]


def replace_interval(observations, start_s, end_s, **fields):
    return [replace(each, **fields) if start_s <= each.time_s < end_s else each for each in observations]


def get_result(observations, stop_reason=None):
    return evaluate_challenge(ChallengeSchedule(REQUESTED), observations, stop_reason)


def get_statuses(result):
    return [step.status for step in result.steps]


REQUESTED = (LEFT, HAND, MOUTH)
ALL_CHALLENGES = sorted({sample_actions(random.Random(seed)) for seed in range(600)})


def test_every_challenge_has_a_profile_and_a_hand_and_lasts_20_s():
    assert len(ALL_CHALLENGES) == 30
    for actions in ALL_CHALLENGES:
        assert HAND in actions and set(TURNS) & set(actions) and len(set(actions)) == 3
        assert ChallengeSchedule(actions).get_prompt(19.99) and not ChallengeSchedule(actions).get_prompt(20)


def test_a_recording_passes_only_the_challenge_that_it_was_made_for():
    recordings = {actions: simulate_challenge(*actions) for actions in ALL_CHALLENGES}
    for requested, performed in itertools.product(ALL_CHALLENGES, ALL_CHALLENGES[::4]):
        expected = Outcome.NO_SIGNS if requested == performed else Outcome.NOT_COMPLETED
        assert evaluate_challenge(ChallengeSchedule(requested), recordings[performed]).outcome == expected


def test_performing_every_action_at_every_prompt_fails_but_one_wrong_turn_is_allowed():
    everything = [each for action in ACTION_FRAMES.values() for each in (*action, NEUTRAL)]
    result = get_result(simulate_challenge(everything, everything, everything, delay_s=0.2))
    assert (get_statuses(result), result.reasons, result.outcome) == (
        ["done"] * 3,
        (UNREQUESTED_TURNS,),
        Outcome.NOT_COMPLETED,
    )
    assert (
        get_result(
            simulate_challenge([*ACTION_FRAMES[RIGHT], NEUTRAL, *ACTION_FRAMES[LEFT]], HAND, MOUTH),
        ).outcome
        == "no_signs"
    )


@pytest.mark.parametrize(("delay_s", "status"), [(-1.9, "not_seen"), (0.1, "done"), (5, "done"), (7.1, "not_seen")])
def test_an_action_must_be_in_time(delay_s, status):
    assert get_statuses(get_result(simulate_challenge(LEFT, delay_s=delay_s)))[0] == status


@pytest.mark.parametrize(
    ("action", "frames"),
    [
        (LEFT, [create_observation(yaw_deg=55)] * 30),
        (LEFT, [NEUTRAL, *[create_observation(yaw_deg=30)] * 9, NEUTRAL]),
        (LEFT, [NEUTRAL, create_observation(yaw_deg=55), NEUTRAL]),
        (LEFT, [NEUTRAL, create_observation(yaw_deg=28), create_observation(yaw_deg=37), *[LOST] * 20]),
        (LEFT, [NEUTRAL, *[LOST] * 9, NEUTRAL]),
        (HAND, [NEUTRAL, *[LOST] * 20]),
        (HAND, [NEUTRAL, *[replace(LOST, is_scene_stable=False)] * 5, NEUTRAL]),
        (HAND, [NEUTRAL, *ACTION_FRAMES[LEFT], NEUTRAL]),
        (CLOSE, [create_observation(size=0.5)] * 9),
        (CLOSE, [NEUTRAL, create_observation(size=0.1), *[NEUTRAL] * 9]),
        (CLOSE, [*[create_observation(size=0.5)] * 9, *[NEUTRAL] * 9]),
        (MOUTH, [create_observation(mouth_opening=0.25)] * 9),
        (MOUTH, [NEUTRAL, create_observation(mouth_opening=0.25)] * 9),
    ],
)
def test_near_misses_are_not_actions(action, frames):
    assert action.find_peak([replace(each, time_s=index / 10) for index, each in enumerate(frames)]) is None


@settings(max_examples=25)
@given(st.sampled_from(ALL_CHALLENGES), st.randoms(use_true_random=False))
def test_nothing_that_happens_in_a_turn_or_under_a_hand_is_a_sign(actions, rng):
    observations = simulate_challenge(*actions)
    disturbed_s = [each.time_s for each in observations if not each.is_clear]
    perturbed = [
        replace(each, margin=rng.uniform(2, 9), cues=(Cue.FLICKER,))
        if any(abs(each.time_s - at_s) < 0.15 for at_s in disturbed_s)
        else each
        for each in observations
    ]
    assert evaluate_challenge(ChallengeSchedule(actions), perturbed).outcome == Outcome.NO_SIGNS


@pytest.mark.parametrize(
    ("fields", "sign"),
    [({"margin": 2}, SCORE_UNSTABLE), ({"cues": (Cue.FLICKER,)}, Cue.FLICKER.reason)],
)
def test_a_sign_in_a_clear_view_is_reported_with_a_snapshot(fields, sign):
    result = get_result(replace_interval(simulate_challenge(*REQUESTED), 6, 7.5, **fields))
    assert (result.outcome, result.signs) == (Outcome.SIGNS, (sign,))
    assert "Sign" in [snapshot.caption for snapshot in result.strip]


@pytest.mark.parametrize(
    ("margin", "expected"),
    [
        (2, (Outcome.SIGNS, (WARNING_CONFIRMED,), ())),
        (0.5, (Outcome.NOT_COMPLETED, (), (WARNING_UNRESOLVED,))),
        (-2, (Outcome.NOT_COMPLETED, (), (WARNING_UNRESOLVED,))),
        (None, (Outcome.NOT_COMPLETED, (), (NO_FACE, WARNING_UNRESOLVED))),
    ],
)
def test_a_warning_is_a_sign_only_if_confirmed_and_never_gives_no_signs(margin, expected):
    result = get_result(
        replace_interval(simulate_challenge(*REQUESTED), 0, 20, has_warning=True, margin=margin),
    )
    assert (result.outcome, result.signs, result.reasons) == expected


def test_briefly_high_scores_do_not_confirm_a_warning():
    borderline = replace_interval(simulate_challenge(*REQUESTED), 0, 20, has_warning=True, margin=0.3)
    assert get_result(replace_interval(borderline, 5, 8, margin=4)).signs == ()


def test_an_outlier_score_is_not_a_sign():
    assert get_result(replace_interval(simulate_challenge(*REQUESTED), 6, 6.3, margin=9)).outcome == Outcome.NO_SIGNS


def test_low_quality_or_missing_video_never_gives_no_signs():
    dark = get_result(
        replace_interval(simulate_challenge(*REQUESTED), 0, 15, margin=None, quality_issue="too dark"),
    )
    assert (dark.outcome, dark.reasons) == (Outcome.NOT_COMPLETED, ("too dark",))
    for observations in ([], [each for each in simulate_challenge(*REQUESTED) if not 5 < each.time_s < 8]):
        result = get_result(observations)
        assert (result.outcome, result.reasons) == (Outcome.NOT_COMPLETED, (NO_VIDEO,))


def test_a_skip_advances_later_steps_and_is_not_a_sign():
    schedule = ChallengeSchedule(REQUESTED)
    schedule.skip_step(3, 3)  # Not yet asked.
    schedule.skip_step(1, 3)
    schedule.skip_step(1, 4)  # A second click.
    assert (schedule.get_prompt(3).action, schedule.duration_s) == (HAND, 15.5)
    result = evaluate_challenge(schedule, simulate_challenge([], HAND, MOUTH, delay_s=-3.5)[:155])
    assert (get_statuses(result), result.outcome, result.signs) == (
        ["skipped", "done", "done"],
        Outcome.NOT_COMPLETED,
        (),
    )


def test_snapshots_are_chronological_and_omitted_from_json_and_repr():
    result = get_result(simulate_challenge(*REQUESTED))
    captions = [snapshot.caption for snapshot in result.strip]
    assert captions[:3] == ["At the start", "Profile, left: on the way", "Profile, left"]
    assert captions[-3:] == ["Hand across the face", "Mouth open", "At the end"]
    assert result.as_json()["strip"] == [] and "picture'" not in repr(result)


@pytest.mark.parametrize("stop_reason", [None, "the video ended"])
def test_a_sign_leads_the_text_even_if_an_action_was_missed(stop_reason):
    observations = replace_interval(simulate_challenge(LEFT, [], MOUTH), 0, 20, has_warning=True, margin=2)
    result = get_result(observations, stop_reason).as_json()
    assert (result["outcome"], result["signs"]) == (Outcome.NOT_COMPLETED, (WARNING_CONFIRMED,))
    assert result["words"].startswith("Signs of forgery") and result["advice"].startswith("Approve, pay and share")


def test_an_unresolved_warning_is_not_described_as_no_sign_of_a_fake():
    missed = simulate_challenge(LEFT, [], MOUTH)
    assert "no sign of a fake" in get_result(missed).advice
    warned = replace_interval(missed, 0, 20, has_warning=True, margin=0.5)
    assert "does not clear the warning" in get_result(warned).advice
