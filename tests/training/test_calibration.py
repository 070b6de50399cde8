import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from callguard.analysis.fusion import to_score
from callguard.analysis.smoother import get_calibrated_score
from callguard.errors import CallguardError
from callguard.evaluation.outcomes import Sample
from callguard.evaluation.replay import Replayer
from callguard.inference.card import DEFAULT_NO_SIGNS_BELOW, Calibration
from callguard.training.calibration import find_min_threshold, fit_calibration, fit_fusion_weight
from callguard.training.recipe import CalibrationSettings
from tests.training.scan_results import create_result, create_results, wrap_samples

PREVIOUS = Calibration(slope=0.5, intercept=0.2, suspect_above=0.9, no_signs_below=0.35, names_kind=True)


def fit(clean, previous=None, accused_share=0.02, replayer=None, **degraded):
    settings = CalibrationSettings(accused_share=accused_share)
    return fit_calibration({"clean": clean, **degraded}, replayer or Replayer(), settings, previous)


@settings(max_examples=4)
@given(st.lists(st.floats(-4, 4), min_size=5, max_size=25))
def test_the_minimum_threshold_is_where_an_hour_long_call_stops_warning(logits):
    result = wrap_samples([Sample(index / 5, logit) for index, logit in enumerate(logits)])
    threshold = find_min_threshold(result, Replayer(), Calibration())
    for offset, should_warn in (-0.2, True), (0.02, False):
        calibration = Calibration(suspect_above=to_score(threshold + offset))
        assert (Replayer().get_verdict(result, calibration, 3600) == "suspect") == should_warn


def test_a_condition_that_raises_real_scores_raises_the_threshold_unless_it_is_unusable():
    clean, dim_logits = create_results(np.linspace(-1, 1, 10)), np.linspace(2, 4, 10)
    plain = fit(clean, accused_share=0.1).calibration
    dim = fit(clean, accused_share=0.1, dim=create_results(dim_logits)).calibration
    assert plain == fit(clean, accused_share=0.1, dim=create_results(dim_logits, quality_issue="dark")).calibration
    assert plain.suspect_above < to_score(1.1) < to_score(3) < dim.suspect_above


def test_the_lower_threshold_passes_just_under_its_fraction_of_the_fakes():
    result = fit(create_results(np.linspace(-3, 1, 10)) + create_results(np.linspace(-2, 3, 40), "swap"))
    assert result.metrics["false_negative_rate"] == 5 / 40  # The sixth lowest passes 6 / 41 of new fakes.
    assert (result.real_group_count, result.fake_group_count, result.notes) == (10, 40, ())


def test_the_lower_threshold_never_exceeds_even_odds():
    calibration = fit(create_results([-5] * 5) + create_results([5] * 10, "swap")).calibration
    assert calibration.no_signs_below == pytest.approx(0.5, abs=0.01)
    assert calibration.no_signs_below <= min(0.5, calibration.suspect_above)


def test_without_fakes_the_lower_threshold_is_the_default():
    assert fit(create_results(range(5))).calibration.no_signs_below == DEFAULT_NO_SIGNS_BELOW


def test_adapting_on_few_people_relaxes_neither_threshold_and_says_so():
    result = fit(create_results([-2] * 6) + create_results([6] * 8, "swap"), PREVIOUS)
    assert result.calibration == PREVIOUS
    assert "50 real people, not 6" in result.notes[0]
    assert "30 people, not 8" in result.notes[1]


def test_adapting_on_few_people_raises_the_threshold_just_above_them():
    calibration = fit(create_results([-9, 0, 1, 2, 6]), PREVIOUS).calibration
    assert get_calibrated_score(PREVIOUS, 6) < calibration.suspect_above < get_calibrated_score(PREVIOUS, 6.2)


def test_adapting_on_enough_people_lowers_the_threshold_and_keeps_the_scale():
    calibration = fit(create_results(np.linspace(-2, 1, 50)), PREVIOUS).calibration
    assert calibration.suspect_above == pytest.approx(get_calibrated_score(PREVIOUS, 1.1), abs=0.01)
    assert (calibration.slope, calibration.intercept) == (PREVIOUS.slope, PREVIOUS.intercept)


@pytest.mark.parametrize(("small_separation", "expected"), [(1, 0.5), (0, 0), (-1, 0)])
def test_the_fusion_weight_is_the_ratio_of_the_models_separations(small_separation, expected):
    rng = np.random.default_rng(0)
    results = [
        create_result(str(index), rng.normal(small_separation * is_fake), family, large_logit=rng.normal(2 * is_fake))
        for index, (is_fake, family) in enumerate([(0, "none"), (1, "swap")] * 500)
    ]
    assert fit_fusion_weight(results) == pytest.approx(expected, abs=0.1)


def test_the_fused_calibration_detects_what_only_the_large_model_sees():
    results = create_results([0] * 10, large_logit=-2.0) + create_results([0] * 10, "reenactment", large_logit=2.0)
    metrics = fit(results, replayer=Replayer(Calibration(), 0.5)).metrics
    assert (metrics["true_positive_rate"], metrics["true_negative_rate"], metrics["auc"]) == (1, 1, 1)
    assert fit(results).metrics["auc"] == 0.5


@pytest.mark.parametrize(("error_count", "expected"), [(4, True), (5, False)])
def test_the_kind_is_named_only_if_it_is_80_percent_accurate(error_count, expected):
    fakes = [create_result(str(index), 5, "swap", kind_logit=1 if index < error_count else -1) for index in range(20)]
    assert fit(create_results([-5] * 10) + fakes).calibration.names_kind == expected


def test_a_clip_that_could_never_warn_does_not_move_the_threshold():
    clean = create_results(np.linspace(-1, 1, 10))
    mostly_dark = wrap_samples([Sample(index / 5, 0, None, "dark" if index else None) for index in range(40)])
    assert fit([*clean, mostly_dark]).calibration == fit(clean).calibration


def test_too_few_people_are_rejected():
    with pytest.raises(CallguardError, match="found 3"):
        fit(create_results([0, 1, 2]))


@pytest.mark.parametrize(("tail_logit", "low", "high"), [(0.2, 0.9, 1.3), (3, 3, 3.3)])
def test_a_cross_validated_tail_can_only_raise_the_threshold(tail_logit, low, high):
    results, settings = {"clean": create_results(np.linspace(-1, 1, 10))}, CalibrationSettings(accused_share=0.1)
    calibration = fit_calibration(results, Replayer(), settings, tail_logit=tail_logit).calibration
    assert to_score(low) < calibration.suspect_above < to_score(high)
