"""Measures the quality gate: unjudged faces by FairFace group in full and dim light, and synthetic occlusions found.

With --fit, it prints the weights of `callguard.faces.occlusion` instead. It reads the corpus's `train` split only.
"""

import argparse
import csv
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from callguard.faces.crop import CropSpec, Points, RgbImage, crop_face, get_bounding_square
from callguard.faces.occlusion import compute_occlusion_features, is_occluded
from callguard.faces.quality import get_quality_issue
from callguard.faces.tracker import Face, FaceTracker
from callguard.media.file_reader import open_recording

DIM_GAIN = 0.3
OCCLUDERS = ("box", "mask", "hand", "eyes", "half", "object")
MASK_OUTLINE = [195, 234, 132, 172, 150, 152, 379, 397, 361, 454]
NOSE_TIP, UPPER_LIP, CHEEK, NOSE_BRIDGE = 1, 13, 50, 168


def read_image(path: Path) -> RgbImage:
    with open_recording(path) as recording:
        return list(itertools.islice(recording.frames(), 4))[-1].image


def find_face(tracker: FaceTracker, image: RgbImage) -> Face | None:
    tracker.reset()
    return next(iter(tracker.update(image, 0)), None)


def dim_image(image: RgbImage) -> RgbImage:
    return cv2.convertScaleAbs(image, alpha=DIM_GAIN)


def add_occluder(kind: str, image: RgbImage, points: Points, random: np.random.Generator) -> RgbImage:
    """Return `image` with an occluder of `kind` drawn over the face at `points`."""
    height, width = image.shape[:2]
    side_px, xy, (y, x) = get_bounding_square(points).side_px, points[:, :2], np.indices((height, width))
    skin = cv2.getRectSubPix(image, (1, 1), xy[CHEEK].tolist())[0, 0]
    colour = skin if kind == "hand" or random.random() < 0.3 else random.uniform(10, 245, 3)
    texture = colour * cv2.resize(random.normal(1, 0.1, (6, 6)), (width, height))[..., None]
    texture += random.normal(0, 1.5, (height, width, 1))
    mask, mouth = np.zeros((height, width), np.uint8), xy[UPPER_LIP] + random.normal(0, 0.04 * side_px, 2)
    if kind == "box":
        half_size = np.array([0.4, 0.24]) * side_px
        cv2.rectangle(mask, np.int32(mouth - half_size).tolist(), np.int32(mouth + half_size).tolist(), 1, -1)
        texture = colour
    elif kind == "mask":
        cv2.fillConvexPoly(mask, cv2.convexHull(np.int32(xy[MASK_OUTLINE])), 1)
        texture *= 1 + 0.06 * np.sin(50 * y / side_px)[..., None]
    elif kind == "hand":
        angle_rad = random.uniform(-0.7, 0.7)
        cv2.ellipse(mask, (mouth.tolist(), (0.85 * side_px, 0.48 * side_px), math.degrees(angle_rad)), 1, -1)
        fingers = (y * math.cos(angle_rad) - x * math.sin(angle_rad)) / (0.13 * side_px)
        texture *= 1 - 0.3 * np.cos(math.pi * fingers)[..., None] ** 8
    elif kind == "eyes":
        cv2.ellipse(mask, (xy[NOSE_BRIDGE].tolist(), (side_px, 0.36 * side_px), 0), 1, -1)
    elif kind == "half":
        mask[x < xy[NOSE_TIP, 0]] = 1
    else:
        cv2.ellipse(mask, (mouth.tolist(), (0.8 * side_px, 0.55 * side_px), 0), 1, -1)
        texture = cv2.resize(image[: height // 2, : width // 2][::-1], (width, height))
    alpha = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), 0.8)[..., None]
    return np.uint8(np.clip(alpha * texture + (1 - alpha) * image, 0, 255))


def generate_cases(tracker: FaceTracker, paths: list[Path]) -> Iterator[tuple[str, RgbImage, Face]]:
    """Yield each of `paths` clean and with one occluder, a fifth of them dimmed, wherever a face is found."""
    random = np.random.default_rng(0)
    for index, path in enumerate(paths):
        if face := find_face(tracker, clean := read_image(path)):
            kind = OCCLUDERS[index % len(OCCLUDERS)]
            for name, image in (("clean", clean), (kind, add_occluder(kind, clean, face.points, random))):
                image = image if index % 5 else dim_image(image)
                if actual := find_face(tracker, image):
                    yield name, image, actual


def print_fit(cases: Iterator[tuple[str, RgbImage, Face]]) -> None:
    from sklearn.linear_model import LogisticRegression

    rows = [(compute_occlusion_features(image, face), kind != "clean") for kind, image, face in cases]
    # Most faces are not occluded, and a false positive costs evidence in every frame of a call.
    fit = LogisticRegression(C=10, class_weight={False: 10, True: 1}, max_iter=1000).fit(*zip(*rows, strict=True))
    print(f"WEIGHTS = np.array({fit.coef_[0].round(3).tolist()})\nBIAS = {fit.intercept_[0]:.2f}")


def print_occlusion_rates(cases: Iterator[tuple[str, RgbImage, Face]]) -> None:
    outcomes = defaultdict(list)
    for kind, image, face in cases:
        outcomes[kind].append(is_occluded(image, face))
    for kind, flags in outcomes.items():
        print(f"{kind:8} {sum(flags):4} of {len(flags):4} reported as occluded")


def print_unjudged_rates(tracker: FaceTracker, paths_by_group: dict[str, list[Path]]) -> None:
    def is_unjudged(image: RgbImage) -> bool:
        if (face := find_face(tracker, image)) is None:
            return True
        crop = crop_face(image, face.points, CropSpec())
        return bool(get_quality_issue(crop, face.points)) or is_occluded(image, face)

    for group, paths in paths_by_group.items():
        images = [read_image(path) for path in paths]
        full, dim = sum(map(is_unjudged, images)), sum(is_unjudged(dim_image(image)) for image in images)
        print(f"{group:16} of {len(images):3}, unjudged: {full:3} in full light, {dim:3} at {DIM_GAIN:.0%} brightness")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--fit", action="store_true", help="fit on the even clips; the odd ones are for measuring")
    parser.add_argument("--clips", type=int, default=360, help="how many clips to use")
    parser.add_argument("--groups", nargs="+", help="the FairFace groups to report; by default all")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    with (options.corpus / "manifest.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "train"]
    clips = list({row["group"]: options.corpus / row["path"] for row in rows if row["seconds"]}.values())
    clips = clips[not options.fit :: 2][: options.clips]
    paths_by_group = defaultdict(list)
    for row in rows:
        if (group := row["people"].split(", ")[-1]) and group in (options.groups or [group]):
            paths_by_group[group].append(options.corpus / row["path"])
    with FaceTracker() as tracker:
        if options.fit:
            print_fit(generate_cases(tracker, clips))
        else:
            print_occlusion_rates(generate_cases(tracker, clips))
            print_unjudged_rates(tracker, paths_by_group)


if __name__ == "__main__":
    main()
