"""The statistical estimators that calibration needs, in NumPy alone so that it runs on the plain install."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from callguard.evaluation.statistics import Floats


def compute_balanced_weights(labels: NDArray[np.bool_], groups: Sequence[str]) -> Floats:
    """Return weights under which the two `labels` count equally, and so do the `groups` within each.

    The weights sum to the number of distinct pairs of label and group.
    """
    weights = np.zeros(len(labels))
    unit_count = len(set(zip(labels.tolist(), groups, strict=True)))
    for is_label in labels, ~labels:
        _, indices, sizes = np.unique(np.asarray(groups)[is_label], return_inverse=True, return_counts=True)
        weights[is_label] = unit_count / (2 * len(sizes) * sizes[indices])
    return weights


def compute_log_loss(logits: ArrayLike, labels: NDArray[np.bool_], weights: Floats) -> float:
    """Return the sum of the cross-entropies of `logits` against `labels`, weighted by `weights`."""
    return float(weights @ np.logaddexp(0, np.where(labels, -1, 1) * np.asarray(logits)))


def fit_logistic_regression(
    features: Floats, labels: NDArray[np.bool_], weights: Floats, penalty: ArrayLike, offsets: ArrayLike = 0.0
) -> Floats:
    """Return the coefficients that minimise the log loss of `offsets + features @ coefficients`, by Newton's method.

    `penalty` is the L2 strength, for all coefficients or for each.
    """
    coefficients = np.zeros(features.shape[1])
    penalties = np.asarray(penalty) + coefficients

    def compute_objective(candidate: Floats) -> float:
        loss = compute_log_loss(np.add(offsets, features @ candidate), labels, weights)
        return loss + float(penalties @ candidate**2) / 2

    for _ in range(50):
        probabilities = (1 + np.tanh(np.add(offsets, features @ coefficients) / 2)) / 2
        gradient = features.T @ (weights * (probabilities - labels)) + penalties * coefficients
        hessian = features.T * (weights * probabilities * (1 - probabilities)) @ features + np.diag(penalties + 1e-9)
        step, objective = np.linalg.solve(hessian, gradient), compute_objective(coefficients)
        if gradient @ step < 1e-9:
            break
        while compute_objective(coefficients - step) > objective:
            step /= 2
        coefficients = coefficients - step
    return coefficients


def estimate_upper_quantile(values: Sequence[float], tail_probability: float) -> float:
    """Return the value that a new draw from the distribution of `values` exceeds with `tail_probability`."""
    observed = float(np.quantile(values, 1 - tail_probability, method="weibull"))
    if (len(values) + 1) * tail_probability >= 1:
        return observed
    # The sample does not reach that far into the tail, so a normal prediction bound extends it.
    factor = compute_t_quantile(1 - tail_probability, len(values) - 1) * math.sqrt(1 + 1 / len(values))
    return max(observed, float(np.mean(values) + factor * np.std(values, ddof=1)))


def compute_t_quantile(probability: float, degrees_of_freedom: int) -> float:
    """Return the quantile of Student's t distribution at `probability`."""
    # With t = sqrt(df) * tan(angle), the angle's density is proportional to cos(angle) ** (df - 1).
    angles = np.linspace(-np.pi / 2, np.pi / 2, 4001)
    density = np.cos((angles[1:] + angles[:-1]) / 2) ** (degrees_of_freedom - 1)
    cumulative = np.insert(density.cumsum(), 0, 0) / density.sum()
    return math.sqrt(degrees_of_freedom) * math.tan(np.interp(probability, cumulative, angles))
