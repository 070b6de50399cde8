"""Estimates with 95% intervals. Errors cluster by person, so every interval resamples whole groups. Pure logic."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.float64]

RESAMPLE_COUNT = 1000
_RANK_COUNT = 256
"""The resamples, but not the estimate itself, round scores to this many ranks."""


@dataclass(frozen=True)
class Estimate:
    """A value and its interval, which is None if the data gives none. A proportion also has its counts."""

    value: float
    low: float | None = None
    high: float | None = None
    count: int | None = None
    of: int | None = None


@dataclass(frozen=True)
class LabelledScores:
    """Scores, each with its label and its group index."""

    scores: Floats
    fake: NDArray[np.bool_]
    groups: NDArray[np.intp]

    @classmethod
    def from_items(cls, scores: Sequence[Sequence[float]], fake: Sequence[bool], groups: Sequence[str]) -> Self:
        """Return the flattened `scores` of items, with each item's `fake` label and group repeated."""
        counts = np.array([len(values) for values in scores], np.intp)
        flat_scores = np.array([score for values in scores for score in values], np.float64)
        return cls(
            flat_scores,
            np.repeat(np.array(fake, np.bool_), counts),
            _to_indices(np.repeat(_to_indices(groups), counts)),
        )

    @property
    def has_both_labels(self) -> bool:
        """Whether there are both real and fake scores."""
        return bool(self.fake.any() and not self.fake.all())


def _to_indices(groups: ArrayLike) -> NDArray[np.intp]:
    return np.unique(np.asarray(groups), return_inverse=True)[1]


@lru_cache(maxsize=2)
def _get_resample_counts(group_count: int) -> NDArray[np.float32]:
    """Return how often each resample draws each group. The draws are seeded, so differences are paired."""
    rng = np.random.default_rng(0)
    counts = np.empty((RESAMPLE_COUNT, group_count), np.float32)
    for row in counts:
        row[:] = np.bincount(rng.integers(group_count, size=group_count), minlength=group_count)
    return counts


def _create_estimate(value: float, resampled: Floats) -> Estimate:
    """Return `value` with the percentile interval of `resampled`, or with none if the resamples are all equal."""
    resampled = resampled[np.isfinite(resampled)]
    low, high = np.percentile(resampled, (2.5, 97.5)).tolist() if len(resampled) else (value, value)
    return Estimate(value) if high - low < 1e-6 else Estimate(value, min(low, value), max(high, value))


def _divide(numerator: ArrayLike, denominator: ArrayLike) -> Floats:
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.asarray(np.divide(numerator, denominator, dtype=np.float64))


def estimate_ratio(numerators: ArrayLike, denominators: ArrayLike, groups: ArrayLike) -> Estimate | None:
    """Return the sum of `numerators` over the sum of `denominators`, resampling `groups`."""
    if not np.sum(denominators):
        return None
    group_indices = _to_indices(groups)
    sums = np.stack(
        [np.bincount(group_indices, np.asarray(values, np.float64)) for values in (numerators, denominators)], axis=1
    )
    resampled = _get_resample_counts(len(sums)) @ sums.astype(np.float32)
    return _create_estimate(float(sums[:, 0].sum() / sums[:, 1].sum()), _divide(resampled[:, 0], resampled[:, 1]))


def estimate_proportion(hits: ArrayLike, groups: ArrayLike) -> Estimate | None:
    """Return the fraction of true `hits`. The interval covers Wilson's, as resampling fails on rare events."""
    hits = np.asarray(hits, np.bool_)
    if (estimate := estimate_ratio(hits, np.ones(len(hits)), groups)) is None:
        return None
    value = estimate.value
    trials = len(hits) if estimate.low is not None else len(np.unique(np.asarray(groups)))
    correction = 1.96**2 / trials
    centre = (value + correction / 2) / (1 + correction)
    half_width = math.sqrt(correction * value * (1 - value) + correction**2 / 4) / (1 + correction)
    bounds = [
        value,
        centre - half_width,
        centre + half_width,
        *(bound for bound in (estimate.low, estimate.high) if bound is not None),
    ]
    return Estimate(value, max(0.0, min(bounds)), min(1.0, max(bounds)), int(hits.sum()), len(hits))


def estimate_median(values: Sequence[float], groups: Sequence[str]) -> Estimate | None:
    """Return the median of `values`, resampling `groups`."""
    if not values:
        return None
    order, group_indices = np.argsort(values), _to_indices(groups)
    ranks = _get_resample_counts(int(group_indices.max()) + 1)[:, group_indices[order]].cumsum(axis=1)
    median_indices = (ranks < ranks[:, -1:] / 2).sum(axis=1)
    return _create_estimate(float(np.median(values)), np.asarray(values)[order][median_indices])


def get_rate_upper_bound(events: Sequence[int], durations: Sequence[float], groups: Sequence[str]) -> float | None:
    """Return a 95% upper bound on `events` per unit of `durations`: Poisson's, or the resampled one if higher."""
    if (estimate := estimate_ratio(events, durations, groups)) is None:
        return None
    count = sum(events)
    log_factorials = np.array([math.lgamma(number + 1) for number in range(count + 1)])
    low, high = float(count), 2.0 * count + 5
    for _ in range(40):
        mean = (low + high) / 2
        cumulative_probability = np.exp(np.arange(count + 1) * math.log(mean) - mean - log_factorials).sum()
        low, high = (mean, high) if cumulative_probability > 0.05 else (low, mean)
    return max(high / sum(durations), estimate.high or 0.0)


def compute_roc(labelled: LabelledScores) -> tuple[Floats, Floats]:
    """Return the false-positive and true-positive rates of `labelled`, for each threshold in descending order."""
    ranks = _to_indices(-labelled.scores)
    real, fake = (np.bincount(ranks, labelled.fake == label).astype(np.float64) for label in (False, True))
    return _to_cumulative_rate(real), _to_cumulative_rate(fake)


def _to_cumulative_rate(counts: Floats) -> Floats:
    sums = np.insert(counts.cumsum(axis=-1), 0, 0, axis=-1)
    return _divide(sums, sums[..., -1:])


def _resample_roc(labelled: LabelledScores) -> tuple[Floats, Floats]:
    ranks = _to_indices(-labelled.scores)
    ranks = ranks * min(_RANK_COUNT, ranks.max() + 1) // (ranks.max() + 1)
    shape = (int(labelled.groups.max()) + 1, int(ranks.max()) + 1)
    counts = np.zeros((2, *shape), np.float32)
    np.add.at(counts, (labelled.fake.astype(np.intp), labelled.groups, ranks), 1)
    if np.count_nonzero(counts.any(axis=2), axis=1).min() < 2:  # One group gives no between-group variance.
        counts[:] = 0
    real, fake = (_get_resample_counts(shape[0]) @ counts).astype(np.float64)
    return _to_cumulative_rate(real), _to_cumulative_rate(fake)


def _compute_area(real: Floats, fake: Floats) -> Floats:
    return np.asarray(np.trapezoid(fake, real, axis=-1))


def _compute_equal_error(real: Floats, fake: Floats) -> Floats:
    """Return the rate at which the false-positive and false-negative rates are equal."""
    excess = real - (1 - fake)
    after = np.maximum((excess >= 0).argmax(axis=-1), 1)[..., None]
    (real_0, real_1), (excess_0, excess_1) = (
        [np.take_along_axis(curve, index, axis=-1)[..., 0] for index in (after - 1, after)] for curve in (real, excess)
    )
    return np.asarray(real_0 + (real_1 - real_0) * _divide(-excess_0, excess_1 - excess_0))


def estimate_auc_and_eer(labelled: LabelledScores) -> tuple[Estimate, Estimate] | tuple[None, None]:
    """Return the AUC of `labelled`, in which a tie counts half, and its equal error rate."""
    if not labelled.has_both_labels:
        return None, None
    curve, resampled = compute_roc(labelled), _resample_roc(labelled)
    auc, eer = (
        _create_estimate(float(measure(*curve)), measure(*resampled))
        for measure in (_compute_area, _compute_equal_error)
    )
    return auc, eer


def estimate_auc_loss(before: LabelledScores, after: LabelledScores) -> Estimate | None:
    """Return the AUC of `before` minus that of `after`, which score the same items."""
    if not before.has_both_labels:
        return None
    loss = float(_compute_area(*compute_roc(before)) - _compute_area(*compute_roc(after)))
    return _create_estimate(loss, _compute_area(*_resample_roc(before)) - _compute_area(*_resample_roc(after)))
