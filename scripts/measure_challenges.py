"""Measures "Verify now" on a corpus's clips. From the repository's root:

python -m scripts.measure_challenges CORPUS --split test
"""

import argparse
import itertools
import json
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from callguard.analysis.events import Cue
from callguard.challenge.actions import Action
from callguard.challenge.observation import Observation
from callguard.challenge.result import evaluate_challenge
from callguard.challenge.schedule import ChallengeSchedule, sample_actions
from callguard.challenge.signs import find_signs
from callguard.evaluation.corpus import Item, read_items
from callguard.faces.crop import get_bounding_square
from callguard.faces.tracker import FaceTracker
from callguard.inference.factory import Scorer, open_scorer
from callguard.inference.model import Model
from callguard.media.frame import Frame
from scripts.measure_hand_action import FRAMES_PER_S, observe_frames
from scripts.support.cue_cases import Clip, add_flickers, align_clip
from tests.challenge.action_simulator import draw_hand

CHALLENGES_PER_CLIP = 10
HAND_CLIP_S = 2.8


def add_hand(clip: Clip, tracker: FaceTracker) -> list[Frame]:
    """Return the start of `clip`, with a drawn hand in the face's own colour crossing from 0.6 s to 2.1 s."""
    tracker.reset()
    first_image, frames = clip.images[0], []
    for face in tracker.update(first_image, 0)[:1]:
        square = get_bounding_square(face.points)
        x, y = np.clip(face.points[:, :2].astype(int), 0, min(first_image.shape[:2]) - 1).T
        colour = np.median(first_image[y, x], axis=0).tolist()
        for frame in clip.to_frames(clip.images[: clip.get_frame_count(HAND_CLIP_S)]):
            x_px = square.x_px + square.side_px * (frame.time_s - 1.35) * 4 / 3
            frames.append(Frame(draw_hand(frame.image, x_px, square.y_px, square.side_px, colour), frame.time_s))
    return frames


def extend_observations(
    observations: Sequence[Observation], duration_s: float, rng: random.Random
) -> list[Observation]:
    """Return `duration_s` of `observations`, looped forwards and backwards from a random frame."""
    start = rng.randrange(2 * len(observations))
    looped = itertools.cycle([*observations, *observations[::-1]])
    selected = itertools.islice(looped, start, start + round(duration_s * FRAMES_PER_S))
    return [replace(each, time_s=index / FRAMES_PER_S) for index, each in enumerate(selected)]


def measure_items(items: Sequence[Item], scorer: Scorer, tracker: FaceTracker) -> dict[str, Counter[str]]:
    """Return the counts for the real clips of `items`, and for their DeepFaceLive swaps."""
    real, challenges, hands, swaps = Counter[str](), Counter[str](), Counter[str](), Counter[str]()
    rng, splice_rng = random.Random(0), np.random.default_rng(0)
    for item in (each for each in items if not each.fake):
        clip = Clip.read(item.path)
        observations = observe_frames(clip.to_frames(clip.images), scorer, tracker)
        signs = {sign.reason for sign in find_signs(observations)}
        real.update(clips=1, seconds=round(clip.length_s), with_signs=bool(signs))
        real.update(with_a_warning=any(each.has_warning for each in observations))
        real.update([*signs, *(f"shows {action}" for action in Action if action.find_peak(observations))])
        for _ in range(CHALLENGES_PER_CLIP):
            schedule = ChallengeSchedule(sample_actions(rng))
            steps = evaluate_challenge(schedule, extend_observations(observations, schedule.duration_s, rng)).steps
            challenges.update(["drawn", f"{sum(step.status == 'done' for step in steps)} of 3 done"])
        if clip.length_s >= HAND_CLIP_S and observations[0].is_clear:
            occluded = observe_frames(add_hand(clip, tracker), scorer, tracker)
            new_signs = {sign.reason for sign in find_signs(occluded)} - signs
            hands.update(clips=1, seen=bool(Action.HAND.find_peak(occluded)), with_new_signs=bool(new_signs))
            hands.update(with_a_flicker_notice=any(Cue.FLICKER in each.cues for each in occluded))
        for other in items:
            if other.fake and other.group == item.group and other.source == "deepfacelive":
                fake = Clip.read(other.path)
                if aligned := align_clip(clip, fake):
                    spliced = observe_frames(
                        fake.to_frames(add_flickers(fake, aligned, 2, splice_rng)), scorer, tracker
                    )
                    swaps.update(clips=1, with_signs=bool(find_signs(spliced)))
    return {"real clips": real, "challenges": challenges, "a drawn hand": hands, "a swap that drops out twice": swaps}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--split", choices=("train", "val", "test"), default="train")
    parser.add_argument("--model", type=Path)
    options = parser.parse_args()
    cv2.setNumThreads(1)
    items = [item for item in read_items(options.corpus) if item.split == options.split and item.path.suffix == ".mp4"]
    with open_scorer(Model.open(options.model), "auto") as scorer, FaceTracker() as tracker:
        print(json.dumps(measure_items(items, scorer, tracker), indent=2))


if __name__ == "__main__":
    main()
