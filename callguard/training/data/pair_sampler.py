"""Samples pairs of a real and a fake face, as similar as the data allows, so that only the forgery separates them."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from callguard.errors import CallguardError
from callguard.training.data.face_store import FaceStore
from callguard.training.recipe import Pool, matches_any

SAME_GROUP_PROBABILITY = 0.7
SAME_SOURCE_PROBABILITY = 0.5


class _WeightedSampler:
    """Samples item indices. Of n items that share a key, each has a weight of one over the square root of n."""

    def __init__(self, keys: dict[int, str]) -> None:
        key_counts = Counter(keys.values())
        self._items = list(keys)
        self._cumulative_weights = np.cumsum([key_counts[key] ** -0.5 for key in keys.values()])

    def sample(self, rng: np.random.Generator) -> int:
        return self._items[int(np.searchsorted(self._cumulative_weights, rng.random() * self._cumulative_weights[-1]))]


class _SourceGroup:
    def __init__(self, pool: Pool, store: FaceStore) -> None:
        self._items = store.items
        sources = {item.source for item in store.items}
        sources = {name for name in sources if matches_any(name, pool.sources) and not matches_any(name, pool.without)}
        members = {index: item for index, item in enumerate(store.items) if item.source in sources}
        reals = {index: item.group for index, item in members.items() if not item.fake}
        fakes = {
            index: item.method
            for index, item in members.items()
            if item.fake and matches_any(item.family, pool.families)
        }
        if not reals or not (fakes or pool.forge):
            raise CallguardError(
                f"The pool of sources {', '.join(pool.sources)} has no {'fake' if reals else 'real'} face to train on."
            )
        self._reals, self._fakes = _WeightedSampler(reals), None if pool.forge else _WeightedSampler(fakes)
        self._by_group, self._by_source = defaultdict(list), defaultdict(list)
        for index in reals:
            self._by_group[members[index].group].append(index)
            self._by_source[members[index].source].append(index)

    def sample(self, rng: np.random.Generator) -> tuple[int, int]:
        if self._fakes is None:
            real = self._reals.sample(rng)
            return real, real
        fake = self._fakes.sample(rng)
        item = self._items[fake]
        for candidates, probability in (
            (self._by_group[item.group], SAME_GROUP_PROBABILITY),
            (self._by_source[item.source], SAME_SOURCE_PROBABILITY),
        ):
            if candidates and rng.random() < probability:
                return candidates[rng.integers(len(candidates))], fake
        return self._reals.sample(rng), fake


class PairSampler:
    """Samples pairs from a recipe's `pools`."""

    def __init__(self, pools: Sequence[Pool], store: FaceStore) -> None:
        self._store = store
        self._pools = [_SourceGroup(pool, store) for pool in pools]
        self._cumulative_weights = np.cumsum([pool.share for pool in pools]) / sum(pool.share for pool in pools)

    def sample(self, count: int, rng: np.random.Generator) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Return item indices and store rows, each 2 x `count`: real, then fake. A self-blend has one item in both."""
        pools = np.searchsorted(self._cumulative_weights, (np.arange(count) + rng.random()) / count)
        items = np.array([self._pools[pool].sample(rng) for pool in rng.permutation(pools)]).T
        starts = self._store.starts
        lengths = starts[items + 1] - starts[items]
        # The same frame index in both aligns a fake with its original.
        frames = (rng.random(count) * lengths).astype(np.int64)
        is_aligned = (frames[1] < lengths[0]) & (rng.random(count) < 0.5)
        frames[0] = np.where(is_aligned, frames[1], frames[0])
        return items, starts[items] + frames
