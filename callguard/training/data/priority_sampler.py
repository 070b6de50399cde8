"""Sampling for a frozen encoder, whose budget is some thousands of faces: new people help more than new frames."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from callguard.errors import CallguardError
from callguard.media.file_discovery import IMAGE_SUFFIXES
from callguard.training.data.face_store import FaceStore

VIDEO_WEIGHT = 3.0
"""Relative to a still image, since a call is a video."""


class PrioritySampler:
    """Pairs the real and the fake items of `store` in an order of which every prefix is a balanced sample.

    A source's weight is the square root of its file count. A label's items repeat when they run out.
    """

    def __init__(self, store: FaceStore, seed: int) -> None:
        self._starts, by_source = store.starts, defaultdict(list)
        for index in np.random.default_rng(seed).permutation(len(store.items)):
            item = store.items[index]
            by_source[item.fake, item.source, item.path.suffix.lower() in IMAGE_SUFFIXES].append(index)
        ranked: dict[bool, list[tuple[float, int]]] = {False: [], True: []}
        for (is_fake, _, is_image), indices in by_source.items():
            weight = len(indices) ** 0.5 * (1 if is_image else VIDEO_WEIGHT)
            ranked[is_fake] += [((rank + 0.5) / weight, index) for rank, index in enumerate(indices)]
        if not all(ranked.values()):
            raise CallguardError(f"The data has no {'real' if ranked[True] else 'fake'} face to train on.")
        self._items_by_label = [np.array([index for _, index in sorted(pairs)]) for pairs in ranked.values()]

    def sample(self, count: int, batch_index: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Return the item indices and store rows of batch `batch_index`, each 2 x `count`: real, then fake."""
        positions = batch_index * count + np.arange(count)
        items = np.stack([indices.take(positions, mode="wrap") for indices in self._items_by_label])
        return items, self._starts[items]
