"""Augmented batches with a frozen encoder's tokens, stored on disk: one pass of the encoder serves every epoch."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import torch
from torch import Tensor

from callguard.atomic_file import write_atomically
from callguard.training.data.batch_loader import Batch, BatchLoader
from callguard.training.recipe import View


class TokenCache:
    """Repeats the first `batch_count` batches of `loader`, and maps the faces of each to tokens with `encode`, once."""

    def __init__(
        self, loader: BatchLoader, encode: Callable[[Tensor], Tensor], batch_count: int, directory: Path
    ) -> None:
        self._loader, self._encode, self.batch_count, self._directory = loader, encode, batch_count, directory
        directory.mkdir(exist_ok=True)

    def load_batches(self, indices: Iterable[int], view: View | None = None) -> Iterator[Batch]:
        """Yield the cached batch for each of `indices`, modulo the batch count. `view` degrades every face."""
        suffix = f"-{view}" if view else ""
        for index in indices:
            path = self._directory / f"{index % self.batch_count}{suffix}.pt"
            if not path.exists():
                self._write_batch(index % self.batch_count, path, view)
            yield Batch(*(tensor.float() for tensor in torch.load(path, weights_only=True)))

    @torch.no_grad()
    def _write_batch(self, index: int, path: Path, view: View | None) -> None:
        (batch,) = self._loader.load_batches([index], view)
        batch = batch._replace(tokens=self._encode(batch.faces))
        with write_atomically(path) as temporary_path:
            torch.save([tensor.half() for tensor in batch if tensor is not None], temporary_path)
