"""The face track of each training file. Tracking is slow, so tracks are cached by the hash of the file."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

from callguard.atomic_file import write_atomically
from callguard.errors import CallguardError
from callguard.evaluation.media_loader import open_media
from callguard.faces.crop import CropSpec, get_bounding_square
from callguard.training.data.landmarks import LANDMARK_INDICES

if TYPE_CHECKING:
    from callguard.faces.tracker import FaceTracker

MIN_FRAME_INTERVAL_S = 0.1
MAX_FRAMES = 100
"""The most frames used from one video, evenly spaced."""

TRACK_DTYPE = np.dtype([("frame", "i4"), ("square", "f4", 4), ("landmarks", "f2", (len(LANDMARK_INDICES), 2))])
"""A frame index, the fields of the face's `Square` at a margin of 1, and its landmarks relative to the centre."""

FaceTrack: TypeAlias = NDArray[np.void]


def load_face_tracks(paths: Sequence[Path], crop: CropSpec, cache_directory: Path) -> Iterator[FaceTrack]:
    """Yield the track of the most prominent face in each of `paths`, from `cache_directory` where possible."""
    directory = cache_directory / ("sightings-1-level" if crop.level_eyes else "sightings-1-upright")
    directory.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        tracker = None
        for path in paths:
            entry = directory / _hash_path(path)
            if not entry.exists():
                # Imported late, so that a machine with a full cache needs no MediaPipe.
                from callguard.faces.tracker import FaceTracker

                tracker = tracker or stack.enter_context(FaceTracker())
                with write_atomically(entry) as temporary_path:
                    _track_face(path, tracker, crop).tofile(temporary_path)
            yield np.fromfile(entry, TRACK_DTYPE)


def _hash_path(path: Path) -> str:
    """Return the hash of the file at `path`, or of the hashes of a directory's frames."""
    if path.is_dir():
        return hashlib.sha1("".join(map(_hash_path, sorted(path.iterdir()))).encode()).hexdigest()
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha1").hexdigest()
    except OSError as error:
        raise CallguardError(f"{path} cannot be read: {error.strerror}.") from error


def _track_face(path: Path, tracker: "FaceTracker", crop: CropSpec) -> FaceTrack:
    tracker.reset()
    tracks = defaultdict(list)
    with open_media(path) as recording:
        interval_s = max(MIN_FRAME_INTERVAL_S, (recording.duration_s or 0) / MAX_FRAMES)
        due_s = 0.0
        for index, frame in enumerate(recording.frames()):
            if frame.time_s < due_s - 0.001:
                continue
            due_s = frame.time_s + interval_s
            for face in tracker.update(frame.image, frame.time_s):
                square = get_bounding_square(face.points, level_eyes=crop.level_eyes)
                landmarks = face.points[list(LANDMARK_INDICES), :2] - (square.x_px, square.y_px)
                tracks[face.id].append((index, astuple(square), landmarks))
    longest = max(tracks.values(), key=lambda track: sum(square[2] for _, square, _ in track), default=[])
    return np.array(longest[:: -(-len(longest) // MAX_FRAMES) or 1], TRACK_DTYPE)
