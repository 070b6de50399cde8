"""The record of one labelled video or image."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

Split: TypeAlias = Literal["train", "val", "test"]

SPLITS: dict[str, Split] = {"train": "train", "val": "val", "validation": "val", "test": "test"}
"""By the names used in manifests and directories."""

FAMILIES = ("swap", "reenactment", "lipsync", "synthesis", "unknown")


@dataclass(frozen=True)
class Item:
    """One labelled video or image."""

    path: Path
    """A file, or a directory of numbered frames. `open_media` reads either."""
    fake: bool
    group: str
    """Shared by the same person or scene. Real and fake items of one group are a pair."""
    split: Split = "train"
    family: str = "none"
    """Of a fake: one of `FAMILIES`."""
    method: str = "none"
    """The generator."""
    source: str = ""
    people: str = ""
    """The data's own demographic labels, separated by commas."""
