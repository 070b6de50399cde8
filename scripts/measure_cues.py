"""Measures each cue's detection rate on video generated to contain it, and its false positives on video without it.

Every case goes through a call's codec and then through the pipeline of `callguard scan`.
"""

import argparse
import itertools
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np
from support import cue_cases
from support.cue_cases import Clip

from callguard.analysis.events import Cue
from callguard.analysis.scanner import Scanner
from callguard.evaluation.codec_simulation import CodecSimulator
from callguard.evaluation.conditions import CONDITIONS
from callguard.evaluation.corpus import Item, read_items
from callguard.evaluation.media_loader import is_still
from callguard.faces.crop import RgbImage
from callguard.inference.factory import open_scorer
from callguard.inference.model import Model

CALLS = [condition for condition in CONDITIONS.values() if condition.codec]
FACES_IN_WINDOW = 1.8

Case = tuple[str, Cue | None, Item, Clip, Iterable[RgbImage]]
"""Its kind, the expected cue, the item and clip that it was generated from, and its images."""


def generate_flicker_cases(items: list[Item]) -> Iterator[Case]:
    random, slow_random = np.random.default_rng(0), np.random.default_rng(1)
    for item in items:
        if item.fake and item.source == "deepfacelive":
            fake, reals = Clip.read(item.path), (each for each in items if not each.fake and each.group == item.group)
            if real := next(filter(None, (cue_cases.align_clip(Clip.read(each.path), fake) for each in reals)), None):
                for times, _ in itertools.product((1, 3), CALLS):
                    yield (
                        f"{times} flickers",
                        Cue.FLICKER,
                        item,
                        fake,
                        cue_cases.add_flickers(fake, real, times, random),
                    )
                slow = fake.halve_rate()
                for _ in CALLS:
                    yield (
                        "1 at half rate",
                        Cue.FLICKER,
                        item,
                        slow,
                        cue_cases.add_flickers(slow, real[::2], 1, slow_random),
                    )


def generate_replay_cases(items: list[Item]) -> Iterator[Case]:
    random = np.random.default_rng(0)
    for number, item in enumerate(each for each in items if not each.fake):
        clip = Clip.read(item.path)
        yield "still", Cue.STILL_PICTURE, item, clip, cue_cases.add_noise(cue_cases.create_still(clip), random)
        if clip.length_s >= 3:
            yield "loop", Cue.LOOPED, item, clip, cue_cases.add_noise(cue_cases.create_loop(clip), random)
        if number % 24 == 2:
            yield (
                "long loop",
                Cue.LOOPED,
                item,
                clip,
                cue_cases.add_noise(cue_cases.create_long_loop(clip, 60, random), random),
            )


def generate_negative_cases(items: list[Item]) -> Iterator[Case]:
    random, reals = np.random.default_rng(0), [item for item in items if not item.fake]
    other = Clip.read(reals[-1].path)
    for number, item in enumerate(reals):
        clip = Clip.read(item.path)
        slow = clip.halve_rate()
        yield "real, as it is", None, item, clip, clip.images
        yield "real", None, item, clip, clip.images
        yield "real, half rate", None, item, slow, slow.images
        yield "real, repeated", None, item, clip, cue_cases.repeat_frames(clip)
        if number % 2:
            yield "disturbed", None, item, clip, cue_cases.add_disturbances(clip, other, random)
        if number % 4 == 0:
            yield "frozen", None, item, clip, cue_cases.add_freeze(clip)
        other = clip


CASES = {"flickers": generate_flicker_cases, "replays": generate_replay_cases, "innocents": generate_negative_cases}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--split", choices=("train", "test"), default="test")
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES, help="make only these cases")
    parser.add_argument("--json", action="store_true", help="print each case as it ends, instead of the totals")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    items = [item for item in read_items(options.corpus) if item.split == options.split and not is_still(item.path)]
    is_correct: defaultdict[str, list[bool]] = defaultdict(list)
    model = Model.open(None)
    with open_scorer(model) as scorer, Scanner(model.card, scorer) as scanner:
        for kind, cue, item, clip, images in (case for name in options.only for case in CASES[name](items)):
            frames, call = clip.to_frames(images), CALLS[len(is_correct[kind]) % len(CALLS)]
            if kind != "real, as it is":
                face_px = len(clip.images[0]) / FACES_IN_WINDOW
                frames = CodecSimulator(call.codec, call.bits_per_pixel, face_px).received(frames)
            result = scanner.scan_frames(frames)
            is_correct[kind].append(cue in result.cues if cue else not result.cues)
            if options.json:
                about = {"kind": kind, "clip": str(item.path), "call": call.name, "seconds": result.duration_s}
                print(json.dumps(about | {"cues": result.cues, "right": is_correct[kind][-1]}), flush=True)
    if not options.json:
        for kind, outcomes in is_correct.items():
            print(f"{kind:16} {sum(outcomes):3} of {len(outcomes):3} right")


if __name__ == "__main__":
    main()
