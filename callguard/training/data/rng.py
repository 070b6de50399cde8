"""The seeded random number generators of one batch."""

import numpy as np
import torch
from torch import Tensor

from callguard.training.data.image_ops import resize_images


class BatchRng:
    """Per-face values are sampled on the device, since copying them there would synchronise it."""

    def __init__(self, seed: tuple[int, ...], device: torch.device) -> None:
        self.host = np.random.default_rng(seed)
        self.device = device
        self._generator = torch.Generator(device).manual_seed(int(self.host.integers(2**62)))

    def uniform(self, count: int, low: float, high: float, channels: int = 1) -> Tensor:
        """Return count x channels x 1 x 1 values from `low` to `high`, which broadcast over images."""
        empty = torch.empty(count, channels, 1, 1, device=self.device)
        return empty.uniform_(low, high, generator=self._generator)

    def normal(self, *shape: int) -> Tensor:
        """Return standard normal noise of that `shape`."""
        return torch.randn(shape, device=self.device, generator=self._generator)

    def sample_field(self, count: int, channels: int, cell_count: int, size_px: int) -> Tensor:
        """Return count x channels x size x size noise that varies about `cell_count` times across the image."""
        return resize_images(self.normal(count, channels, cell_count, cell_count), size_px, "bicubic")

    def sample_indices(self, total: int, fraction: float) -> Tensor:
        """Return a random `fraction` of the indices below `total`. The count is rounded stochastically."""
        count = min(total, int(total * fraction + self.host.random()))
        return torch.randperm(total, device=self.device, generator=self._generator)[:count]


class PairedRng:
    """Samples one value for each pair, and repeats it for the pair's real and fake image."""

    def __init__(self, batch_rng: BatchRng, pair_count: int) -> None:
        self.batch_rng, self._pair_count = batch_rng, pair_count

    def __call__(self, low: float, high: float, channels: int = 1) -> Tensor:
        """Return (2 x pair count) x channels x 1 x 1 uniform values from `low` to `high`."""
        return self.batch_rng.uniform(self._pair_count, low, high, channels).repeat(2, 1, 1, 1)

    def sample_field(self, channels: int, cell_count: int, size_px: int) -> Tensor:
        """Return `BatchRng.sample_field` for each pair."""
        return self.batch_rng.sample_field(self._pair_count, channels, cell_count, size_px).repeat(2, 1, 1, 1)
