"""The record of the files that a model was trained and calibrated on, so that `evaluate` can report an overlap."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, Self

from callguard.evaluation.directory_dataset import find_media
from callguard.evaluation.item import Item
from callguard.inference.card import StrictModel
from callguard.inference.model import Model, read_json_record

RECORD_FILE = "data.json"
_HASHED_BYTES = 2**16


class TrainingRecord(StrictModel):
    """The contents of `data.json`: fingerprints of files, which reveal neither their names nor their content."""

    format_version: Literal[1] = 1
    trained: tuple[str, ...] = ()
    calibrated: tuple[str, ...] = ()

    @classmethod
    def from_models(
        cls, models: Iterable[Model], trained: Iterable[Item] = (), calibrated: Iterable[Item] = ()
    ) -> Self:
        """Return the union of the records of `models`, and the items `trained` and `calibrated` on since."""
        paths = (model.directory / RECORD_FILE for model in models)
        records = [read_json_record(cls, path) for path in paths if path.is_file()]
        all_trained = compute_fingerprints(trained).union(*(record.trained for record in records))
        all_calibrated = compute_fingerprints(calibrated).union(*(record.calibrated for record in records))
        return cls(trained=tuple(sorted(all_trained)), calibrated=tuple(sorted(all_calibrated - all_trained)))

    def describe_overlap(self, items: Iterable[Item]) -> str | None:
        """Return a warning if any of `items` is in the record, and else None."""
        if not (self.trained or self.calibrated):
            return None
        fingerprints = compute_fingerprints(items)
        uses = [
            f"{use} on {count}"
            for use, recorded in (("trained", self.trained), ("calibrated", self.calibrated))
            if (count := len(fingerprints.intersection(recorded)))
        ]
        if not uses:
            return None
        return (
            f"The model was {' and '.join(uses)} of these {len(fingerprints)} files, so the figures overstate its "
            "accuracy: evaluate it on other people."
        )


def compute_fingerprints(items: Iterable[Item]) -> set[str]:
    """Return a short hash of each of `items` that is readable. It survives a rename or a copy."""
    fingerprints = set()
    for item in items:
        try:
            fingerprints.add(_hash_ends(next(find_media(item.path), item.path) if item.path.is_dir() else item.path))
        except OSError:
            continue  # The scan reports an unreadable file.
    return fingerprints


def _hash_ends(path: Path) -> str:
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(_HASHED_BYTES)
        file.seek(-min(size, _HASHED_BYTES), os.SEEK_END)
        return hashlib.sha256(b"%d" % size + head + file.read()).hexdigest()[:12]
