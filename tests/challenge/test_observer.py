"""The observer on synthetic images, with the real tracker and pipeline."""

from types import SimpleNamespace

import numpy as np
import pytest

from callguard.analysis.events import WarningChanged
from callguard.analysis.pipeline import Pipeline
from callguard.challenge.actions import Action
from callguard.challenge.observer import Observer
from callguard.media.frame import Frame
from tests.analysis.synthetic_media import create_camera_image, create_portrait, create_scene
from tests.challenge.action_simulator import simulate_action


def run_pipeline(scorer, images, observer, **options):
    observations, events = [], []
    with Pipeline("", scorer.model.card, **options) as pipeline:
        pipeline.observer = observer
        for index, image in enumerate(images):
            events += pipeline.process_frame(Frame(image, index / 10), scorer)
            observations.append(observer and observer.observation)
    return observations, [event for event in events if isinstance(event, WarningChanged)]


@pytest.mark.parametrize("action", Action)
def test_each_action_is_detected_and_no_other(scorer, action):
    observations, _ = run_pipeline(
        scorer,
        [
            create_camera_image(),
            create_camera_image(),
            *simulate_action(action),
            create_camera_image(),
            create_camera_image(),
        ],
        Observer(),
        gallery=True,
    )
    assert [each for each in Action if each.find_peak(observations)] == [action]
    assert action.find_peak(observations).jpeg.startswith(b"\xff\xd8")


def test_a_dark_lens_a_change_of_light_or_of_resolution_is_no_action(scorer):
    for between in (
        np.zeros_like(create_camera_image()),
        create_camera_image() // 2,
        create_camera_image()[::2, ::2].copy(),
    ):
        observations, _ = run_pipeline(
            scorer, [create_camera_image(), *[between] * 5, create_camera_image(), create_camera_image()], Observer()
        )
        assert not any(action.find_peak(observations) for action in Action)


def test_a_turn_that_scores_as_forged_raises_no_warning_when_it_was_asked_for(scorer):
    perturbed = SimpleNamespace(model=scorer.model, score=lambda crops: scorer.score(np.full_like(crops, (0, 200, 0))))
    turn = simulate_action(Action.TURN_LEFT)
    images = [create_camera_image(), *turn[:2], *[turn[2]] * 24]
    assert run_pipeline(perturbed, images, None)[1]
    assert not run_pipeline(perturbed, images, Observer())[1]
    assert run_pipeline(scorer, [create_camera_image(fake=True)] * 24, Observer())[0][-1].has_warning


def test_the_largest_face_is_followed_and_always_scored_and_never_substituted(scorer):
    other = (create_portrait(person=1), 500, 180, 90)
    both, alone = create_scene((create_portrait(), 170, 180, 130), other), create_scene(other)
    observations, _ = run_pipeline(scorer, [both] * 3 + [alone], Observer(), gallery=True, faces_per_frame=1)
    assert all(each.margin is not None and each.pose.size > 0.15 for each in observations[:3])
    assert observations[3].pose is None
