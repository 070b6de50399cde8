"""Reads data laid out as `real/` and `fake/` directories."""

import os
from collections.abc import Iterator
from pathlib import Path

from callguard.evaluation.item import SPLITS, Item, Split
from callguard.evaluation.manifest import LABELS
from callguard.media.file_discovery import MEDIA_SUFFIXES


def list_children(directory: Path) -> dict[str, Path]:
    """Return the entries of `directory`, by lower-case name."""
    return {path.name.lower(): path for path in sorted(directory.iterdir(), key=lambda path: path.name.lower())}


def find_media(directory: Path, suffixes: frozenset[str] = MEDIA_SUFFIXES) -> Iterator[Path]:
    """Yield the files under `directory` that have one of `suffixes` and are not hidden, in order of name."""
    visited = set()
    for parent, directories, names in os.walk(directory, onerror=_raise_error, followlinks=True):
        if (real_path := os.path.realpath(parent)) in visited:  # A symlink cycle.
            directories.clear()
            continue
        visited.add(real_path)
        directories[:] = sorted(name for name in directories if not name.startswith("."))
        paths = (Path(parent, name) for name in sorted(names) if not name.startswith("."))
        yield from (path for path in paths if path.suffix.lower() in suffixes)


def _raise_error(error: OSError) -> None:
    raise error


def read_label_directories(root: Path) -> Iterator[Item]:
    """Yield the items in `real/` and `fake/`, in `root` or its split directories. A subdirectory is a group."""
    yield from _read_split(root, "train")
    for name, directory in list_children(root).items():
        if name in SPLITS and directory.is_dir():
            yield from _read_split(directory, SPLITS[name])


def _read_split(root: Path, split: Split) -> Iterator[Item]:
    for name, directory in list_children(root).items():
        if name in LABELS and directory.is_dir():
            family = "unknown" if LABELS[name] else "none"
            for path in find_media(directory):
                group = f"{split}/{path.stem}" if path.parent == directory else path.relative_to(directory).parts[0]
                yield Item(path, LABELS[name], group, split, family=family, method=family)
