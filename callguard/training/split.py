"""Splits the data into training and validation, by whole groups and whole generators."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence

from callguard.evaluation.item import Item
from callguard.training.recipe import Validation, matches_any


def split_dataset(items: Sequence[Item], settings: Validation) -> tuple[list[Item], list[Item]]:
    """Return the training and the validation `items`. A group that occurs in the `test` split is in neither.

    An existing `val` split takes precedence over `settings.share`.
    """
    test_groups = {item.group for item in items if item.split == "test"}
    usable = [item for item in items if item.group not in test_groups]
    validation_groups = {item.group for item in usable if item.split == "val"}
    fraction = 0 if validation_groups else settings.share
    validation_groups |= {item.group for item in usable if item.fake and matches_any(item.method, settings.generators)}

    excluded_groups = {item.group for item in usable if matches_any(item.source, settings.without)}
    labels = defaultdict(set)
    for item in usable:
        if item.group not in excluded_groups:
            labels[item.group].add(item.fake)
    # Stratified over real, fake and mixed groups, so that a small corpus keeps both labels in each split.
    for label_set in ({False}, {True}, {False, True}):
        groups = sorted((group for group in labels if labels[group] == label_set), key=_hash_group)
        count = round(fraction * len(groups))
        validation_groups.update(groups[: min(max(count, 1), len(groups) - 1) if 0 < fraction < 1 else count])
    return [item for item in usable if item.group not in validation_groups], [
        item for item in usable if item.group in validation_groups
    ]


def _hash_group(group: str) -> bytes:
    """Return a sort key for `group` that ignores the seed, so that all runs validate on the same people."""
    return hashlib.sha1(group.encode(errors="surrogateescape")).digest()
