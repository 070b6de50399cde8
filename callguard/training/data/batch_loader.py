"""Builds training batches. A batch depends only on the seed and its index, so a resumed run sees the same ones."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from callguard.training.data import augment
from callguard.training.data.compression import compress_each_pair, compress_pairs
from callguard.training.data.face_store import BORDER_PX, FaceStore
from callguard.training.data.image_ops import compute_signed_distance, create_soft_mask
from callguard.training.data.landmarks import BROWS_TO_CHIN, LOWER_FACE
from callguard.training.data.pair_sampler import PairSampler
from callguard.training.data.priority_sampler import PrioritySampler
from callguard.training.data.rng import BatchRng
from callguard.training.data.self_blend import create_self_blends
from callguard.training.recipe import Recipe, View

_KIND_LABELS = {"swap": 0.0, "reenactment": 1.0, "lipsync": 1.0}
_VIEW_AUGMENTATIONS = {"beautified": augment.smooth_faces, "dim": augment.dim_faces}
_PREFETCH_COUNT = 3


class Batch(NamedTuple):
    """The real faces, then as many fakes."""

    faces: Tensor
    """From -1 to 1."""
    fake: Tensor
    kind: Tensor
    """0 for a swap, 1 for a reenactment or lip-sync, and NaN for anything else."""
    location: Tensor
    """A mask of each face's forged region."""
    tokens: Tensor | None = None
    """A frozen encoder's output for `faces`, if it was cached."""


def convert_crops(crops: Tensor) -> Tensor:
    """Return uint8 channels-last `crops` as channels-first images from 0 to 1."""
    return (crops.movedim(-1, -3) / 255).contiguous()


class BatchLoader:
    """Samples pairs, creates the self-blends, and augments and compresses both images of each pair."""

    def __init__(self, recipe: Recipe, store: FaceStore, device: torch.device, *, by_priority: bool = False) -> None:
        self._recipe, self._store, self._device = recipe, store, device
        self._sampler = PrioritySampler(store, recipe.seed) if by_priority else PairSampler(recipe.pools, store)

    def load_batches(self, indices: Iterable[int], view: View | None = None) -> Iterator[Batch]:
        """Yield the batch with each of `indices`, prefetching on threads. `view` degrades every face."""
        with ThreadPoolExecutor() as codec_executor, ThreadPoolExecutor(_PREFETCH_COUNT) as batch_executor:
            pending: deque[Future[Batch]] = deque()
            for index in indices:
                pending.append(batch_executor.submit(self._build_batch, index, codec_executor, view))
                if len(pending) > _PREFETCH_COUNT:
                    yield pending.popleft().result()
            yield from (future.result() for future in pending)

    def _build_batch(self, index: int, codec_executor: Executor, view: View | None) -> Batch:
        recipe, rng = self._recipe, BatchRng((self._recipe.seed, index), self._device)
        count, size_px = recipe.optimiser.couples, self._store.crops.shape[1] - 2 * BORDER_PX
        sampler = self._sampler
        items, rows = (
            sampler.sample(count, rng.host) if isinstance(sampler, PairSampler) else sampler.sample(count, index)
        )
        families = np.array([self._store.items[item].family for item in items[1]])
        blended = self._copy_to_device(np.flatnonzero(items[0] == items[1]))
        kinds = np.array([np.nan] * count + [_KIND_LABELS.get(family, np.nan) for family in families], np.float32)
        pairs = convert_crops(self._copy_to_device(self._store.crops[rows]))
        landmarks = self._copy_to_device(self._store.landmarks[rows])
        swap, lipsync = (self._copy_to_device(families == name)[:, None, None, None] for name in ("swap", "lipsync"))

        if recipe.augment == "flip":
            pairs = pairs[..., BORDER_PX:-BORDER_PX, BORDER_PX:-BORDER_PX]
            landmarks = landmarks * (1 + 2 * BORDER_PX / size_px)
        else:
            pairs, landmarks = augment.jitter_crops(pairs, landmarks, size_px, rng)
        # The data has no masks, so use the region that each family usually forges.
        face, mouth = (compute_signed_distance(landmarks[1], region, size_px) for region in (BROWS_TO_CHIN, LOWER_FACE))
        masks = create_soft_mask(torch.where(swap, face, torch.where(lipsync, mouth, 1)), 0.1)
        if len(blended):
            pairs[1, blended], masks[blended] = create_self_blends(pairs[0, blended], landmarks[0, blended], rng)
        light = rng.host.random() < recipe.light_share
        if recipe.augment == "camera_and_filters" and not light:
            augment.apply_augmentations(augment.FILTERS, pairs, landmarks, rng)
        if recipe.augment != "flip":
            augment.apply_augmentations(augment.LIGHT if light else augment.CAMERA, pairs, landmarks, rng)
            compress = partial(compress_pairs, rng=rng.host, executor=codec_executor, light=light)
            pairs = self._edit_pixels(pairs, compress)
        flipped = rng.uniform(count, 0, 1) < 0.5
        pairs, masks = (torch.where(flipped, images.flip(-1), images) for images in (pairs, masks))
        if view == "compressed":
            pairs = self._edit_pixels(pairs, partial(compress_each_pair, rng=rng.host, executor=codec_executor))
        elif view:
            augment.apply_augmentations({_VIEW_AUGMENTATIONS[view]: 1}, pairs, landmarks, rng)
        fake = (torch.arange(2 * count, device=self._device) >= count).float()
        location = torch.cat([torch.zeros_like(masks), masks])
        return Batch(pairs.flatten(0, 1) * 2 - 1, fake, self._copy_to_device(kinds), location)

    def _edit_pixels(self, pairs: Tensor, edit: Callable[[np.ndarray], None]) -> Tensor:
        """Return `pairs` after `edit` has modified them in place as uint8 channels-last pixels."""
        pixels = (pairs * 255).round().byte().movedim(-3, -1).contiguous().cpu().numpy()
        edit(pixels)
        return convert_crops(self._copy_to_device(pixels))

    def _copy_to_device(self, array: np.ndarray) -> Tensor:
        tensor = torch.from_numpy(array)
        return tensor.pin_memory().to(self._device, non_blocking=True) if self._device.type == "cuda" else tensor
