"""The interface of every back end."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from callguard.inference.model import Model

Crops: TypeAlias = NDArray[np.uint8]
"""N x S x S x 3, RGB, where S is the card's crop size."""

Logits: TypeAlias = NDArray[np.float32]


@dataclass(frozen=True)
class Scores:
    """One uncalibrated logit per crop; higher is more likely fake."""

    logits: Logits
    kind_logits: Logits | None
    """Above 0 means reenactment rather than swap. None for a model with no kind head."""

    @property
    def rows(self) -> Logits:
        """Both as one array, in the order of the model's `score_outputs`."""
        return np.stack([self.logits] if self.kind_logits is None else [self.logits, self.kind_logits])


class Scorer(ABC):
    """Scores face crops with one model. A context manager; not thread-safe."""

    def __init__(self, model: Model) -> None:
        self.model = model

    @property
    @abstractmethod
    def description(self) -> str:
        """The current runtime, precision and device, as in `OpenVINO bf16 on the CPU`."""

    @property
    def is_accelerated(self) -> bool:
        """Whether a GPU does the scoring at present."""
        return False

    def score(self, crops: Crops) -> Scores:
        """Return the scores of any number of `crops`."""
        crops = validate_crops(crops, self.model)
        has_kind = self.model.card.network.kind_head
        rows = self._run(crops) if len(crops) else np.empty((1 + has_kind, 0), np.float32)
        return Scores(rows[0], rows[1] if has_kind else None)

    @abstractmethod
    def _run(self, crops: Crops) -> Logits:
        """Return an array with a row for each of `score_outputs` and a column for each of the non-empty `crops`."""

    @abstractmethod
    def close(self) -> None:
        """Release the back end's resources."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


Backend: TypeAlias = str | Callable[[Model], Scorer]
"""The name of a back end, or a function that opens a scorer. Worker processes need the function to be picklable."""


def validate_crops(crops: Crops, model: Model) -> Crops:
    """Return `crops` as a contiguous array. Raises ValueError unless they have the type and shape for `model`."""
    size = model.card.crop.size_px
    if crops.dtype != np.uint8 or crops.shape[1:] != (size, size, 3):
        raise ValueError(f"expected uint8 crops of N x {size} x {size} x 3, got {crops.dtype} {crops.shape}")
    return np.ascontiguousarray(crops)
