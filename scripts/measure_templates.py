"""Measures how often the tracker reuses a mesh, and how far the crop then is from a fitted mesh's, on `train` clips."""

import argparse
import math
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np

from callguard.evaluation.corpus import read_items
from callguard.evaluation.media_loader import is_still
from callguard.faces.crop import Square, get_bounding_square
from callguard.faces.mesh import FaceMesh
from callguard.faces.tracker import FaceTracker
from callguard.media.file_reader import open_recording
from callguard.media.sampler import sample_frames


def compare_squares(path: Path, tracker: FaceTracker) -> Iterator[tuple[Square, Square] | None]:
    """Yield the reused and the fitted square in each sample of `path` with one face, or None if a mesh was fitted."""
    reusing, fitting = tracker.clone(), tracker.clone()
    with open_recording(path) as recording:
        for frame in sample_frames(recording.frames()):
            expected = fitting.update(frame.image, frame.time_s)
            with patch.object(FaceMesh, "fit", autospec=True, side_effect=FaceMesh.fit) as fit:
                actual = reusing.update(frame.image, frame.time_s, reuse_meshes=True)
            if len(actual) == len(expected) == 1:
                squares = get_bounding_square(actual[0].points), get_bounding_square(expected[0].points)
                yield None if fit.called else squares


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a directory with a manifest")
    parser.add_argument("--step", type=int, default=20, help="use one clip in this many")
    options = parser.parse_args()
    items = [item for item in read_items(options.data) if item.split == "train" and not is_still(item.path)]
    with FaceTracker() as tracker:
        samples = [pair for item in items[:: options.step] for pair in compare_squares(item.path, tracker)]
    errors = [
        (
            math.hypot(actual.x_px - expected.x_px, actual.y_px - expected.y_px) / expected.side_px,
            abs(math.log(actual.side_px / expected.side_px)),
            abs(actual.angle_rad - expected.angle_rad),
        )
        for actual, expected in filter(None, samples)
    ]
    print(f"The mesh was reused in {len(errors)} of {len(samples)} samples.")
    for name, values in zip(("Position, in sides", "Log scale", "Angle, radians"), np.transpose(errors), strict=True):
        print(f"{name}: median {np.median(values):.3f}, p95 {np.percentile(values, 95):.3f}")


if __name__ == "__main__":
    main()
