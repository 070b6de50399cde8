import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chi2
from sklearn.metrics import roc_auc_score

from callguard.evaluation.statistics import (
    LabelledScores,
    estimate_auc_and_eer,
    estimate_auc_loss,
    estimate_median,
    estimate_proportion,
    get_rate_upper_bound,
)

SCORES = st.lists(st.integers(0, 9), min_size=1, max_size=20)


def create_scores(real, fake, copies=1):
    scores = [[score] * copies for score in (*real, *fake)]
    return LabelledScores.from_items(
        scores, [False] * len(real) + [True] * len(fake), list(map(str, range(len(scores))))
    )


@given(SCORES, SCORES)
def test_auc_agrees_with_scikit_learn_and_inverts_with_the_labels(real, fake):
    data = create_scores(real, fake)
    (auc, eer), (swapped_auc, swapped_eer) = estimate_auc_and_eer(data), estimate_auc_and_eer(create_scores(fake, real))
    assert auc.value == pytest.approx(roc_auc_score(data.fake, data.scores))
    assert (swapped_auc.value, swapped_eer.value) == pytest.approx((1 - auc.value, 1 - eer.value))


@pytest.mark.parametrize(
    ("real", "fake", "eer"), [([0, 1], [2, 3], 0), ([1], [1], 0.5), ([1, 2, 3, 6], [4, 7, 8, 9], 0.25)]
)
def test_eer(real, fake, eer):
    assert estimate_auc_and_eer(create_scores(real, fake))[1].value == pytest.approx(eer)


def test_one_label_gives_no_auc_and_a_perfect_one_no_interval():
    assert estimate_auc_and_eer(create_scores([1, 2], [])) == (None, None)
    assert estimate_auc_and_eer(create_scores([1, 2], [3, 4]))[0].low is None


def test_one_fake_gives_no_interval():
    auc, eer = estimate_auc_and_eer(create_scores([1, 2, 4, 5], [3]))
    assert (auc.value, auc.low, eer.low) == (0.5, None, None)


def test_more_frames_of_the_same_people_do_not_narrow_an_interval():
    real, fake = np.random.default_rng(0).normal([[0], [1]], size=(2, 30))
    assert estimate_auc_and_eer(create_scores(real, fake, copies=50))[0].low == pytest.approx(
        estimate_auc_and_eer(create_scores(real, fake))[0].low
    )


@pytest.mark.slow
def test_the_interval_of_auc_has_about_95_percent_coverage():
    rng, true_auc = np.random.default_rng(0), 0.7602  # Of two unit normals, one apart.
    estimates = [estimate_auc_and_eer(create_scores(*rng.normal([[0], [1]], size=(2, 40))))[0] for _ in range(150)]
    assert 0.89 < np.mean([entry.low < true_auc < entry.high for entry in estimates]) < 0.99


def test_a_loss_of_auc_is_paired():
    rng = np.random.default_rng(0)
    before = rng.normal([[0], [1]], size=(2, 60))
    loss = estimate_auc_loss(create_scores(*before), create_scores(*before - [[0], [0.1]]))
    assert 0 < loss.low < loss.value < loss.high < 0.06


def test_a_zero_proportion_has_an_interval_set_by_the_group_count():
    none = estimate_proportion([False] * 100, [index % 10 for index in range(100)])
    assert (none.value, none.count, none.of) == (0, 0, 100)
    assert none.high == pytest.approx(0.2775, abs=1e-3)
    assert estimate_proportion([], []) is None


def test_median():
    median = estimate_median([5.0, 1.0, 2.0, 9.0, 3.0], list("abcde"))
    assert (median.low, median.value, median.high) == (1, 3, 9)


@pytest.mark.parametrize("events", [0, 1, 7, 2000])
def test_the_bound_on_a_rate_is_poissons(events):
    assert get_rate_upper_bound([events], [4.0], ["a"]) == pytest.approx(chi2.ppf(0.95, 2 * events + 2) / 2 / 4)


def test_events_that_cluster_in_one_person_raise_the_bound():
    people = list("abcdefghij")
    assert get_rate_upper_bound([20] + [0] * 9, [1.0] * 10, people) > 1.5 * get_rate_upper_bound(
        [2] * 10, [1.0] * 10, people
    )
