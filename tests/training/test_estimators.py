import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression

from callguard.training.estimators import (
    compute_balanced_weights,
    compute_t_quantile,
    estimate_upper_quantile,
    fit_logistic_regression,
)


@pytest.mark.parametrize("degrees_of_freedom", [1, 4, 20, 500])
def test_the_t_quantile_matches_scipy(degrees_of_freedom):
    expected = stats.t.ppf(0.98, degrees_of_freedom)
    assert compute_t_quantile(0.98, degrees_of_freedom) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("sample_size", [5, 20, 150])
def test_the_upper_quantile_holds_for_new_draws_at_any_sample_size(sample_size):
    rng = np.random.default_rng(0)
    bounds = [estimate_upper_quantile(rng.normal(size=sample_size), 0.02) for _ in range(300)]
    assert 0.01 < stats.norm.sf(bounds).mean() < 0.025


@pytest.mark.parametrize("separation", [0.5, 50])
def test_logistic_regression_matches_scikit_learn(separation):
    rng = np.random.default_rng(0)
    labels, weights = rng.random(60) < 0.3, rng.random(60)
    features = rng.normal(size=(60, 3)) + separation * (labels[:, None] - 0.5)
    expected = LogisticRegression(C=0.5, fit_intercept=False, tol=1e-10).fit(features, labels, weights).coef_[0]
    np.testing.assert_allclose(fit_logistic_regression(features, labels, weights, 2), expected, atol=1e-3)


def test_labels_and_the_groups_within_them_are_balanced():
    weights = compute_balanced_weights(np.array([False, False, False, True]), ["a", "a", "b", "a"])
    assert weights.tolist() == [0.375, 0.375, 0.75, 1.5]
