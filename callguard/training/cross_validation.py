"""Estimates the tail of real people's logits from cross-validation over the training data. Pure logic.

The training data has several times as many real people as the validation data, but only one frame of each file.
"""

import math
from collections.abc import Sequence
from statistics import fmean, variance

import numpy as np

from callguard.evaluation.item import Item
from callguard.evaluation.media_loader import is_still
from callguard.evaluation.outcomes import ItemResult
from callguard.evaluation.replay import get_mean_logits

FOLD_COUNT = 5
MIN_SOURCE_COUNT = 2 * FOLD_COUNT
"""With this many sources each is held out whole, as a new camera would be. With fewer, each group is."""


def assign_folds(items: Sequence[Item]) -> list[int]:
    """Return the fold of each of `items`."""
    by_source = len({item.source for item in items}) >= MIN_SOURCE_COUNT
    keys = [item.source if by_source else item.group for item in items]
    folds = {key: index % FOLD_COUNT for index, key in enumerate(sorted(set(keys)))}
    return [folds[key] for key in keys]


def select_real_logits(items: Sequence[Item], logits: Sequence[float]) -> list[float]:
    """Return one of `logits` for each group of `items` that has a real video."""
    pairs = zip(items, logits, strict=True)
    return list({item.group: logit for item, logit in pairs if not item.fake and not is_still(item.path)}.values())


def estimate_tail_logit(
    frame_logits: Sequence[float], validation: Sequence[ItemResult], fusion_weight: float, tail_probability: float
) -> float | None:
    """Return the fused logit that a real person's mean exceeds with `tail_probability`, or None for too few people.

    `frame_logits` are held-out large logits of one frame of each person. The real scans in `validation` give the
    variance between one person's frames, which a call averages out, and the small model's mean logit.
    """
    scans = [[each for each in scan.samples if not each.quality_issue] for scan in validation if not scan.item.fake]
    large_logits = [[each.large_logit for each in samples if each.large_logit is not None] for samples in scans]
    variances = [variance(logits) for logits in large_logits if len(logits) > 1]
    if len(frame_logits) * tail_probability < 1 or not variances:
        return None
    total_variance, mean = max(variance(frame_logits), 1e-9), fmean(frame_logits)
    shrinkage = math.sqrt(max(1 - fmean(variances) / total_variance, 0))
    quantile = float(np.quantile(frame_logits, 1 - tail_probability, method="weibull"))
    small_mean = fmean(logit for samples in scans if (logit := get_mean_logits(samples)[0]) is not None)
    return mean + shrinkage * (quantile - mean) + fusion_weight * small_mean
