"""Expands directories into the media files in them."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

IMAGE_SUFFIXES = frozenset(".jpg .jpeg .jfif .png .webp .gif .bmp .tif .tiff .avif .heic .heif".split())  # noqa: SIM905
VIDEO_SUFFIXES = frozenset(
    ".mp4 .m4v .mov .mkv .webm .avi .ts .mts .m2ts .mpg .mpeg .wmv .flv .3gp .ogv .mjpeg .mjpg .y4m".split()  # noqa: SIM905
)
MEDIA_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES


@dataclass
class Discovery:
    """The paths to scan, and the number of entries that were skipped: hidden ones, and files that are not media."""

    sources: list[str] = field(default_factory=list)
    skipped_count: int = 0


def find_media_files(names: Iterable[str]) -> Discovery:
    """Return `names`, with each directory replaced by the videos and images below it, in sorted order.

    Symbolic links are followed, and each directory is visited once per name. A directory that contains no media, or
    that cannot be listed, stays in the list, so that it is reported.
    """
    discovery = Discovery()
    for name in names:
        below = _search_directory(name) if os.path.isdir(name) else Discovery()  # noqa: PTH112
        discovery.sources += sorted(below.sources) or [name]
        discovery.skipped_count += below.skipped_count
    return discovery


def _search_directory(directory: str) -> Discovery:
    result, visited = Discovery(), set()
    walk = os.walk(directory, onerror=lambda error: result.sources.append(error.filename), followlinks=True)
    for parent, subdirectories, filenames in walk:
        if (real_path := os.path.realpath(parent)) in visited:
            subdirectories.clear()
            continue
        visited.add(real_path)
        entry_count = len(subdirectories) + len(filenames)
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith("."))
        media = [name for name in filenames if not name.startswith(".") and Path(name).suffix.lower() in MEDIA_SUFFIXES]
        result.sources += [str(Path(parent, name)) for name in media]
        result.skipped_count += entry_count - len(subdirectories) - len(media)
    return result
