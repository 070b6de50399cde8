"""RECCE's joint loss, with terms for pair ranking, the forged region, the kind of forgery and distillation."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from callguard.recce.network import Output, Recce
from callguard.training.data.batch_loader import Batch
from callguard.training.distillation import FeatureLoss, Teacher, compute_logit_loss
from callguard.training.recipe import Losses


def _compute_masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / (mask.sum() + 1e-6)


def classification_loss(logit: Tensor, fake: Tensor, flood: float) -> Tensor:
    """Return the cross-entropy reflected about `flood`, so that training never converges to a perfect fit."""
    return (functional.binary_cross_entropy_with_logits(logit, fake) - flood).abs() + flood


def pairwise_ranking_loss(logit: Tensor) -> Tensor:
    """Return a loss that ranks each fake above the real face of its pair, which no shared feature can reduce."""
    real, fake = logit.chunk(2)
    return functional.softplus(real - fake).mean()


def reconstruction_loss(reconstruction: Tensor, faces: Tensor, fake: Tensor) -> Tensor:
    """Return the mean absolute error of `reconstruction` over the real `faces` alone."""
    return _compute_masked_mean((reconstruction - faces).abs().mean(dim=(1, 2, 3)), 1 - fake)


def metric_loss(features: Tensor, fake: Tensor) -> Tensor:
    """Return a loss that clusters real faces and separates fakes from them. Fakes are too varied to cluster."""
    directions = functional.normalize(features.mean(dim=(2, 3)).float(), dim=1)
    similarity = (1 + directions @ directions.T) / 2
    real = 1 - fake
    real_similarity = _compute_masked_mean(similarity, real[:, None] * real - real.diag())
    return (1 - real_similarity + _compute_masked_mean(similarity, real[:, None] * fake)).relu()


class JointLoss(nn.Module):
    """The weighted sum of the terms. It owns the layers that only training needs."""

    def __init__(self, weights: Losses, network: Recce, teacher: Teacher | None = None) -> None:
        super().__init__()
        self.weights, self._teacher = weights, teacher
        self.locator = nn.Conv2d(network.stages.head_channels, 1, 1)
        if teacher:
            self.feature_loss = FeatureLoss(network.fc.in_features, teacher.network.fc.in_features)

    def forward(self, output: Output, batch: Batch) -> Tensor:
        weights, cross_entropy = self.weights, functional.binary_cross_entropy_with_logits
        loss = classification_loss(output.logit.float(), batch.fake, weights.flood)
        loss = loss + weights.couple * pairwise_ranking_loss(output.logit.float())
        if output.reconstruction is not None:
            loss = loss + weights.reconstruction * reconstruction_loss(output.reconstruction, batch.faces, batch.fake)
        for features in output.metric_maps:
            loss = loss + weights.metric * metric_loss(features, batch.fake)
        if output.kind_logit is not None:
            errors = cross_entropy(output.kind_logit.float(), batch.kind.nan_to_num(), reduction="none")
            loss = loss + weights.kind * _compute_masked_mean(errors, batch.kind.isfinite())
        if self._teacher:
            target = self._teacher.predict(batch.faces)
            loss = loss + weights.teacher_logit * compute_logit_loss(output.logit, target.logit)
            loss = loss + weights.teacher_features * self.feature_loss(output.embedding, target.embedding)
        location_logits = self.locator(output.features.float())
        expected = functional.adaptive_avg_pool2d(batch.location, location_logits.shape[-2:])
        return loss + weights.location * cross_entropy(location_logits, expected)


def add_input_noise(faces: Tensor, deviation: float) -> Tensor:
    """Return the encoder's training input: about half of `faces` get Gaussian noise, which the decoder must remove."""
    if not deviation:
        return faces
    mask = torch.rand_like(faces[:, :1, :1, :1]) < 0.5
    return (faces + deviation * mask * torch.randn_like(faces)).clamp(-1, 1)
