"""Counts the clips that Verify now credits with the hand action: animated portraits, and real people signing.

Run it from the repository's root: python -m scripts.measure_hand_action CORPUS
"""

import argparse
import json
from collections.abc import Iterable
from pathlib import Path

import cv2

from callguard.analysis.pipeline import Pipeline
from callguard.challenge.actions import TURNS, Action
from callguard.challenge.observation import Observation
from callguard.challenge.observer import Observer
from callguard.evaluation.corpus import read_items
from callguard.evaluation.item import Item
from callguard.faces.tracker import FaceTracker
from callguard.inference.factory import Scorer, open_scorer
from callguard.inference.model import Model
from callguard.media.file_reader import open_recording
from callguard.media.frame import Frame
from callguard.media.sampler import Sampler

FRAMES_PER_S = 10
"""The lowest rate of any of callguard's own senders."""
ANIMATED_FAMILIES = ("reenactment", "lipsync")
SIGNING_SOURCES = ("wlasl", "intel-asl")


def observe_frames(
    frames: Iterable[Frame], scorer: Scorer, tracker: FaceTracker, *, is_scored: bool = True
) -> list[Observation]:
    """Return an observation for `FRAMES_PER_S` of `frames` each second. Actions do not need `is_scored`."""
    sampler, observations, observer = Sampler(0, FRAMES_PER_S), [], Observer()
    with Pipeline("clip", scorer.model.card, tracker=tracker, faces_per_frame=int(is_scored)) as pipeline:
        pipeline.observer = observer
        for frame in filter(None, map(sampler.offer, frames)):
            pipeline.process_frame(frame, scorer)
            observations.append(observer.observation)
    return observations


def observe_item(item: Item, scorer: Scorer, tracker: FaceTracker) -> list[Observation]:
    """Return the unscored observations of the clip `item`."""
    with open_recording(item.path) as recording:
        return observe_frames(recording.frames(), scorer, tracker, is_scored=False)


def measure_group(items: list[Item], scorer: Scorer, tracker: FaceTracker, snapshots: Path | None) -> dict[str, object]:
    """Return the counts for `items`, and write each credited hand's frame to the directory `snapshots`."""
    hand_clips, profile_count, both_count, duration_s = [], 0, 0, 0.0
    for item in items:
        observations = observe_item(item, scorer, tracker)
        hand = Action.HAND.find_peak(observations)
        has_profile = any(turn.find_peak(observations) for turn in TURNS)
        duration_s += observations[-1].time_s
        profile_count += has_profile
        if hand:
            both_count += has_profile
            hand_clips.append(f"{item.source}/{item.path.name}")
            if snapshots:
                (snapshots / f"{item.source}-{item.path.stem}.jpg").write_bytes(hand.jpeg)
    counts = {"clips": len(items), "seconds": round(duration_s), "hand": len(hand_clips), "profile": profile_count}
    return counts | {"hand_and_profile": both_count, "hand_clips": hand_clips}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--snapshots", type=Path, help="an existing directory for the frames credited as a hand")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    clips = [item for item in read_items(options.corpus) if item.path.suffix == ".mp4"]
    groups = {"signing": [item for item in clips if item.source in SIGNING_SOURCES]}
    for split in ("train", "val", "test"):
        for family in ANIMATED_FAMILIES:
            groups[f"{family}, {split}"] = [item for item in clips if (item.family, item.split) == (family, split)]
    with open_scorer(Model.open(), "openvino") as scorer, FaceTracker() as tracker:
        results = {name: measure_group(items, scorer, tracker, options.snapshots) for name, items in groups.items()}
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
