"""Solves a network's last layer in closed form, which needs one pass over a token cache."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from callguard.recce.network import Recce
from callguard.training.data.batch_loader import Batch

TARGET_LOGIT = 4.0
MAP_FEATURE_WEIGHT = 0.1
"""Of the pooled map's features against the class token's. They were trained on the same faces, so they overfit."""
PATCH_FEATURE_WEIGHT = 0.5
"""Of the patch means against the class token. At equal weight the validation AUC is 0.015 lower."""
INVARIANCE_WEIGHT = 0.05
"""Of the mean squared change of the logit under each view, against the mean squared error."""


@dataclass(frozen=True)
class RidgeProblem:
    """A regression of `labels` on `embeddings`.

    Each of `views` holds degraded copies of the first of `embeddings`, whose logits should not change: otherwise smooth
    skin or compression alone scores as high as a forgery. `penalty` is the L2 strength, relative to embeddings that are
    standardised, multiplied by `feature_weights` and scaled to unit mean square length.
    """

    embeddings: Tensor
    labels: Tensor
    views: Sequence[Tensor]
    feature_weights: Tensor
    penalty: float

    @classmethod
    def from_batches(
        cls, network: Recce, batches: Iterable[Batch], views: Iterable[Iterable[Batch]], penalty: float
    ) -> Self:
        """Return the problem for the last layer of `network`, a vision transformer."""
        embeddings, labels = _embed_batches(network, batches)
        map_count, token_count = network.stages.head_channels, network.neck.token_channels
        feature_weights = torch.full(embeddings.shape[1:], PATCH_FEATURE_WEIGHT)
        feature_weights[:map_count], feature_weights[map_count : map_count + token_count] = MAP_FEATURE_WEIGHT, 1
        return cls(embeddings, labels, [_embed_batches(network, view)[0] for view in views], feature_weights, penalty)

    def solve(self, is_included: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the weight and the bias, fitted to the rows in the mask `is_included`, by default all."""
        rows = torch.ones_like(self.labels, dtype=torch.bool) if is_included is None else is_included
        embeddings, weights = self.embeddings[rows].double(), self.feature_weights
        mean, scale = embeddings.mean(dim=0), embeddings.std(dim=0).clamp(min=1e-4) * weights.norm() / weights
        features = (embeddings - mean) / scale
        gram = features.T @ features
        for view in self.views:
            changes = (view - self.embeddings[: len(view)])[rows[: len(view)]] / scale
            gram.addmm_(changes.T, changes, alpha=INVARIANCE_WEIGHT * len(features) / max(len(changes), 1))
        gram.diagonal().add_(self.penalty)
        targets = TARGET_LOGIT * (2 * self.labels[rows].double() - 1)
        weight = torch.linalg.solve(gram, features.T @ targets) / scale
        return weight, -weight @ mean

    def cross_validate(self, folds: Tensor) -> Tensor:
        """Return each row's logit from the solution that omits its fold. `folds` has at least two distinct values."""
        logits = torch.empty_like(self.labels)
        for fold in set(folds.tolist()):
            weight, bias = self.solve(folds != fold)
            logits[folds == fold] = (self.embeddings[folds == fold].double() @ weight + bias).float()
        return logits


@torch.no_grad()
def set_last_layer(network: Recce, problem: RidgeProblem) -> None:
    """Set `network.fc` to the solution of `problem`."""
    weight, bias = problem.solve()
    network.fc.weight.copy_(weight[None])
    network.fc.bias.copy_(bias)


@torch.no_grad()
def _embed_batches(network: Recce, batches: Iterable[Batch]) -> tuple[Tensor, Tensor]:
    """Return the embeddings and the labels of `batches`."""
    pairs = [(network(batch.faces, tokens=batch.tokens).embedding, batch.fake) for batch in batches]
    embeddings, labels = (torch.cat(column) for column in zip(*pairs, strict=True))
    return embeddings, labels
