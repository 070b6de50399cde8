"""Every training face, cropped once and stored in one memory-mapped file."""

import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from rich.progress import Progress

from callguard.atomic_file import write_atomically
from callguard.errors import CallguardError
from callguard.evaluation.item import Item
from callguard.evaluation.media_loader import open_media
from callguard.faces.crop import CropSpec, Square, apply_crop_spec
from callguard.training.data.landmarks import LANDMARK_INDICES
from callguard.training.data.track_cache import MAX_FRAMES, FaceTrack, load_face_tracks

BORDER_PX = 12
"""Padding around each crop, so that augmentation can shift and rotate it."""


@dataclass(frozen=True)
class FaceStore:
    """The faces of item `i` are rows `starts[i]` to `starts[i + 1]`. Items with no face are omitted."""

    items: list[Item]
    starts: NDArray[np.int64]
    crops: NDArray[np.uint8]
    landmarks: NDArray[np.float32]
    """In coordinates where the crop with its border runs from -1 to 1."""


def open_face_store(
    items: Sequence[Item], crop: CropSpec, cache_directory: Path, progress: Progress, max_frame_count: int = MAX_FRAMES
) -> FaceStore:
    """Return the faces of `items`, framed by `crop`. Tracks and crops in `cache_directory` are reused."""
    tracks = load_face_tracks([item.path for item in items], crop, cache_directory)
    tracked = progress.track(zip(items, tracks, strict=True), len(items), description="Finding faces")
    with_faces = [(item, _subsample_track(track, max_frame_count)) for item, track in tracked if len(track)]
    if not with_faces:
        raise CallguardError(f"No face was found in any of the {len(items)} files.")
    starts = np.cumsum([0, *(len(track) for _, track in with_faces)])
    detections = np.concatenate([track for _, track in with_faces])
    size_px = crop.size_px + 2 * BORDER_PX
    margin = crop.margin * size_px / crop.size_px
    padded = replace(crop, size_px=size_px, margin=margin, lift=crop.lift * crop.size_px / size_px)

    path = cache_directory / f"crops-1-{hashlib.sha1(repr(crop).encode() + detections.tobytes()).hexdigest()}.npy"
    if not path.exists():
        with write_atomically(path) as temporary_path:
            crops = np.lib.format.open_memmap(temporary_path, "w+", np.uint8, (len(detections), size_px, size_px, 3))
            with ThreadPoolExecutor() as executor:
                jobs = [
                    executor.submit(_crop_file, item.path, track, padded, crops[start:])
                    for (item, track), start in zip(with_faces, starts, strict=False)
                ]
                for job in progress.track(jobs, description="Cropping faces"):
                    job.result()
            del crops

    *_, side, angle = detections["square"].T
    rotation = np.stack([np.cos(angle), -np.sin(angle), np.sin(angle), np.cos(angle)], axis=1).reshape(-1, 2, 2)
    landmarks = (
        detections["landmarks"].reshape(-1, len(LANDMARK_INDICES), 2) @ rotation * (2 / (side * margin))[:, None, None]
    )
    landmarks[..., 1] += 2 * padded.lift
    return FaceStore(
        [item for item, _ in with_faces], starts, np.load(path, mmap_mode="r"), landmarks.astype(np.float32)
    )


def _subsample_track(track: FaceTrack, max_count: int) -> FaceTrack:
    """Return the middle frame of each of up to `max_count` equal parts of `track`."""
    count = min(len(track), max_count)
    return track[(2 * np.arange(count) + 1) * len(track) // (2 * count)]


def _crop_file(path: Path, track: FaceTrack, crop: CropSpec, crops: NDArray[np.uint8]) -> None:
    rows = {int(index): row for row, index in enumerate(track["frame"])}
    with open_media(path) as recording:
        for index, frame in enumerate(recording.frames()):
            if index in rows:
                square = Square(*track["square"][rows[index]].tolist())
                crops[rows[index]] = apply_crop_spec(frame.image, square, crop)
            if index == track["frame"][-1]:
                break
