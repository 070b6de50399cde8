"""Measures how often the tracker passes a person's id, and so their evidence, to another, or loses it."""

import argparse
import itertools
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from support import gallery_cases
from support.gallery_cases import TileSequence, composite_person, create_background

from callguard.faces.crop import RgbImage
from callguard.faces.tracker import FaceTracker
from callguard.media.sampler import SAMPLES_PER_S

PAIRS_PER_PERSON = 10
PAGES = 8
SIDE = 5

Outcome = tuple[str, bool]
"""A kind of case, and whether it is an error."""


def render_sequence(sequence: TileSequence, background_image: RgbImage | None) -> list[RgbImage]:
    return [
        image if background_image is None else composite_person(background_image, image, points)
        for image, points in sequence.frames
    ]


def compare_ids(tracker: FaceTracker, images: list[RgbImage], step_s: float = 1 / SAMPLES_PER_S) -> list[bool]:
    """Return, for each consecutive pair of images that both have a face, whether they share an id."""
    tracker.reset()
    ids = [[face.id for face in tracker.update(image, n * step_s)] for n, image in enumerate(images)]
    return [bool(set(one) & set(other)) for one, other in itertools.pairwise(ids) if one and other]


def generate_speaker_outcomes(
    tracker: FaceTracker, sequences: list[TileSequence], random: np.random.Generator
) -> Iterator[Outcome]:
    for sequence, number in itertools.product(sequences, range(PAIRS_PER_PERSON)):
        others = [other for other in sequences if other.item.group != sequence.item.group]
        pair = sequence.frames[0], others[random.integers(len(others))].frames[0]
        background_image = create_background(int(random.integers(1000)))
        for same in compare_ids(tracker, [composite_person(background_image, *each) for each in pair]):
            yield "passed: another speaker, one background", same
        if number < 2:
            close = [gallery_cases.crop_below_chin(composite_person(background_image, *each)) for each in pair]
            for same in compare_ids(tracker, close):
                yield "passed: the same, cut off below the chin", same
            for same in compare_ids(tracker, [image for image, _ in pair]):
                yield "passed: another speaker, own room", same


def generate_change_outcomes(
    tracker: FaceTracker, sequences: list[TileSequence], random: np.random.Generator
) -> Iterator[Outcome]:
    for sequence, virtual in itertools.product(sequences, (False, True)):
        background_image = create_background(int(random.integers(1000))) if virtual else None
        images = render_sequence(sequence, background_image)
        if sequence.flicker:
            yield from (("lost: a swap goes on or off", not same) for same in compare_ids(tracker, images))
            continue
        yield from (("lost: moving, 0.2 s on", not same) for same in compare_ids(tracker, images))
        seconds = images[:: round(SAMPLES_PER_S)]
        yield from (("lost: moving, 1 s on", not same) for same in compare_ids(tracker, seconds, 1))
        image, points = sequence.frames[1]
        for kind, changed in {
            "exposure": gallery_cases.change_exposure(image, random),
            "a lamp": gallery_cases.add_side_light(image, random),
            "low quality": gallery_cases.degrade_image(image, random),
            "partly covered": gallery_cases.add_occluder(image, points, random),
        }.items():
            after = changed if background_image is None else composite_person(background_image, changed, points)
            yield from ((f"lost: {kind}", not same) for same in compare_ids(tracker, [images[0], after]))


def get_people_by_id(
    tracker: FaceTracker, page: list[TileSequence], frame: int, background_image: RgbImage, time_s: float
) -> dict[int, str]:
    """Return the person of each id, in a gallery with a shared background."""
    tiles = [composite_person(background_image, *sequence.frames[frame]) for sequence in page]
    screen = np.vstack([np.hstack(tiles[row * SIDE :][:SIDE]) for row in range(SIDE)])
    positions = {
        face.id: face.points[:, :2].mean(axis=0) // gallery_cases.TILE_PX for face in tracker.update(screen, time_s)
    }
    return {key: page[int(row * SIDE + column)].item.group for key, (column, row) in positions.items()}


def generate_gallery_outcomes(
    tracker: FaceTracker, sequences: list[TileSequence], random: np.random.Generator
) -> Iterator[Outcome]:
    people = list({sequence.item.group: sequence for sequence in sequences}.values())
    for number in range(PAGES):
        chosen = [people[index] for index in random.choice(len(people), 2 * SIDE**2, replace=False)]
        page, background_image = chosen[: SIDE**2], create_background(number)
        tracker.reset()
        first = get_people_by_id(tracker, page, 0, background_image, 0)
        moved = get_people_by_id(tracker, page[7:] + page[:7], 1, background_image, 0.2)
        turned = get_people_by_id(tracker, chosen[SIDE**2 :], 0, background_image, 0.4)
        for key, person in moved.items():
            yield "passed: all change tiles", first.get(key, person) != person
            if person in first.values():
                yield "lost: all change tiles", first.get(key) != person
        yield from (("passed: a page of 25 others", key in first | moved) for key in turned)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--split", choices=("train", "test"), default="test")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    sequences, random = list(gallery_cases.load_sequences(options.corpus, options.split)), np.random.default_rng(0)
    with FaceTracker() as tracker:
        counts = Counter(
            each
            for cases in (generate_speaker_outcomes, generate_change_outcomes, generate_gallery_outcomes)
            for each in cases(tracker, sequences, random)
        )
    for kind in sorted({kind for kind, _ in counts}):
        print(f"{kind:42} {counts[kind, True]:4} of {counts[kind, True] + counts[kind, False]:5}")


if __name__ == "__main__":
    main()
