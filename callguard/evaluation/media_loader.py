"""Opens an item's media: a file, or a directory of numbered frames."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from callguard.errors import CallguardError
from callguard.evaluation.directory_dataset import find_media
from callguard.media.file_discovery import IMAGE_SUFFIXES
from callguard.media.file_reader import Recording, open_recording
from callguard.media.frame import Frame

SEQUENCE_FRAMES_PER_S = 25
"""Assumed, since a directory of frames does not record its rate."""


def open_media(path: Path) -> AbstractContextManager[Recording]:
    """Return the recording at `path` as `open_recording` does, treating a directory of images as a video."""
    return nullcontext(_FrameSequence(path)) if path.is_dir() else open_recording(path)


def is_still(path: Path) -> bool:
    """Return whether `path` is a single image. An unreadable file is classified by its suffix."""
    if path.suffix.lower() not in IMAGE_SUFFIXES:
        return False
    try:
        with open_media(path) as recording:
            return recording.is_image
    except CallguardError:
        return True


class _FrameSequence(Recording):
    def __init__(self, directory: Path) -> None:
        self._paths = sorted(find_media(directory, IMAGE_SUFFIXES), key=lambda path: (len(path.stem), path.stem))
        if not self._paths:
            raise CallguardError(f"{directory} is a directory with no images.")
        self.duration_s = len(self._paths) / SEQUENCE_FRAMES_PER_S

    def frames(self) -> Iterator[Frame]:
        for index, path in enumerate(self._paths):
            with open_recording(path) as image:
                yield Frame(next(image.frames()).source, index / SEQUENCE_FRAMES_PER_S)
