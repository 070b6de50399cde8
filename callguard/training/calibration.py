"""Fits a calibration to recorded scans, by replaying them through the smoother. Pure logic."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TypeAlias

import numpy as np
from pydantic import JsonValue

from callguard.analysis.events import State
from callguard.analysis.fusion import to_score
from callguard.analysis.smoother import WARNING_EVIDENCE_S, get_calibrated_score
from callguard.errors import CallguardError
from callguard.evaluation.conditions import CLEAN
from callguard.evaluation.outcomes import ItemResult
from callguard.evaluation.replay import Replayer, get_mean_logits
from callguard.evaluation.statistics import Floats, LabelledScores, estimate_auc_and_eer
from callguard.inference.card import DEFAULT_NO_SIGNS_BELOW, Calibration
from callguard.training.estimators import compute_balanced_weights, estimate_upper_quantile, fit_logistic_regression
from callguard.training.recipe import CalibrationSettings

ResultsByCondition: TypeAlias = Mapping[str, Sequence[ItemResult]]

MIN_REAL_GROUPS = 5
MIN_FAKE_GROUPS_TO_ADAPT = 30
MIN_KIND_WARNINGS = 10
MIN_KIND_ACCURACY = 0.8
DEGRADED_FPR_MULTIPLIER = 1.5
REPLAY_S = 40.0
"""A clip is looped for this long."""
LONG_CALL_MARGIN = 2 * WARNING_EVIDENCE_S / REPLAY_S
"""In calibrated logits: twice the excess that takes `REPLAY_S` to raise a warning. It extends the replay to an hour."""
_MAX_LOG_ODDS = 15.0


@dataclass(frozen=True)
class CalibrationFit:
    """A fitted calibration, with its sample size and its in-sample metrics."""

    calibration: Calibration
    real_group_count: int
    fake_group_count: int
    metrics: dict[str, JsonValue]
    notes: tuple[str, ...]
    """Sentences on how the thresholds were set, such as from too small a sample."""


def fit_calibration(
    results: ResultsByCondition,
    replayer: Replayer,
    settings: CalibrationSettings,
    previous: Calibration | None = None,
    tail_logit: float | None = None,
) -> CalibrationFit:
    """Return the calibration, fitted to `results`, of the logit that `replayer` computes.

    With a `previous` calibration the scale is kept, and the thresholds are relaxed only if the sample is large enough.
    `tail_logit` is a raw logit, estimated from other people, below which the upper threshold may not fall.
    """
    clean = [result for result in results[CLEAN] if replayer.get_mean_logit(result) is not None]
    fakes = [result for result in clean if result.item.fake]
    fake_group_count = len({result.item.group for result in fakes})
    scale, notes = previous or _fit_scale(clean, replayer), []

    threshold, real_group_count = _fit_upper_threshold(results, replayer, scale, settings, extrapolate=not previous)
    if tail_logit is not None:
        tail = min(scale.slope * tail_logit + scale.intercept + LONG_CALL_MARGIN, _MAX_LOG_ODDS)
        notes.append(f"Validation alone gives {to_score(threshold):.3f}, and cross-validation {to_score(tail):.3f}.")
        threshold = max(threshold, tail)
    suspect_above, required_count = to_score(threshold), math.ceil(1 / settings.accused_share)
    if previous and suspect_above < previous.suspect_above and real_group_count < required_count:
        suspect_above = previous.suspect_above
        notes.append(f"suspect_above was not lowered: that needs {required_count} real people, not {real_group_count}.")
    calibration = scale.model_copy(update={"suspect_above": suspect_above})

    required_count = MIN_FAKE_GROUPS_TO_ADAPT if previous else math.ceil(1 / settings.passed_share)
    if fake_group_count >= required_count:
        no_signs_below = to_score(_fit_lower_threshold(fakes, replayer, calibration, settings.passed_share))
    else:
        no_signs_below = min(previous.no_signs_below if previous else DEFAULT_NO_SIGNS_BELOW, suspect_above)
        notes.append(
            f"no_signs_below was not fitted: that needs fakes of {required_count} people, not {fake_group_count}."
        )
    names_kind = _is_kind_accurate(fakes, replayer, calibration)
    calibration = calibration.model_copy(update={"no_signs_below": no_signs_below, "names_kind": names_kind})
    metrics = _compute_metrics(results[CLEAN], replayer, calibration)
    return CalibrationFit(calibration, real_group_count, fake_group_count, metrics, tuple(notes))


def fit_fusion_weight(results: Sequence[ItemResult]) -> float:
    """Return the small logit's weight relative to the large one's, by logistic regression on the items of `results`."""
    means = [(result, get_mean_logits(result.samples)) for result in results]
    usable = [(result, pair) for result, pair in means if None not in pair]
    coefficients = _regress_labels([result for result, _ in usable], [pair for _, pair in usable])
    if coefficients is None or coefficients[1] <= 0:
        return 0.0
    return max(0.0, float(coefficients[0] / coefficients[1]))


def find_min_threshold(result: ItemResult, replayer: Replayer, scale: Calibration) -> float:
    """Return the lowest threshold, as a calibrated logit, at which `result` raises no warning in a looped call."""

    def raises_no_warning(threshold: float) -> bool:
        calibration = scale.model_copy(update={"suspect_above": to_score(threshold)})
        return replayer.get_verdict(result, calibration, REPLAY_S) is not State.SUSPECT

    return _bisect(raises_no_warning, -_MAX_LOG_ODDS, _MAX_LOG_ODDS)[1] + LONG_CALL_MARGIN


def _bisect(predicate: Callable[[float], bool], low: float, high: float) -> tuple[float, float]:
    """Return an interval of at most 0.01 around the point from which the monotone `predicate` holds."""
    while high - low > 0.01:
        middle = (low + high) / 2
        low, high = (low, middle) if predicate(middle) else (middle, high)
    return low, high


def _regress_labels(results: Sequence[ItemResult], rows: Sequence[Sequence[float | None]]) -> Floats | None:
    """Return the coefficients of the columns of `rows`, then the intercept; None unless `results` has both labels."""
    labels = np.array([result.item.fake for result in results], np.bool_)
    if labels.all() or not labels.any():
        return None
    features = np.array([[*row, 1] for row in rows], np.float64)
    weights = compute_balanced_weights(labels, [result.item.group for result in results])
    return fit_logistic_regression(features, labels, weights, [1] * len(rows[0]) + [0])


def _fit_scale(results: Sequence[ItemResult], replayer: Replayer) -> Calibration:
    """Return the Platt scaling of `results`: a score is the probability of a fake, given equal priors."""
    coefficients = _regress_labels(results, [[replayer.get_mean_logit(result)] for result in results])
    if coefficients is None or coefficients[0] <= 0:
        return Calibration()
    return Calibration(slope=float(coefficients[0]), intercept=float(coefficients[1]))


def _fit_upper_threshold(
    results: ResultsByCondition,
    replayer: Replayer,
    scale: Calibration,
    settings: CalibrationSettings,
    *,
    extrapolate: bool,
) -> tuple[float, int]:
    """Return `suspect_above` as a calibrated logit, and the number of real groups that it rests on."""
    by_condition = {name: _find_group_thresholds(subset, replayer, scale) for name, subset in results.items()}
    clean, rate = by_condition.pop(CLEAN), settings.accused_share
    if len(clean) < MIN_REAL_GROUPS:
        raise CallguardError(
            f"Calibrating needs usable faces of {MIN_REAL_GROUPS} real people or scenes in validation, "
            f"and found {len(clean)}."
        )
    observed = float(np.quantile(clean, 1 - rate, method="weibull"))
    candidates = [estimate_upper_quantile(clean, rate) if extrapolate else observed]
    for degraded in by_condition.values():
        # A group whose degraded video is unusable is not a false positive, so it pads the low end.
        padded = degraded + [-_MAX_LOG_ODDS] * (len(clean) - len(degraded))
        candidates.append(float(np.quantile(padded, 1 - DEGRADED_FPR_MULTIPLIER * rate)))
    # Below zero, a face that is more likely real than fake would count as evidence of a fake.
    return min(max(0.0, *candidates), _MAX_LOG_ODDS), len(clean)


def _find_group_thresholds(results: Sequence[ItemResult], replayer: Replayer, scale: Calibration) -> list[float]:
    """Return the highest minimum threshold in each real group. An item that can never warn is ignored."""
    thresholds: dict[str, float] = {}
    for result in results:
        if result.item.fake or replayer.get_mean_logit(result) is None:
            continue
        if (threshold := find_min_threshold(result, replayer, scale)) > 1 - _MAX_LOG_ODDS:
            thresholds[result.item.group] = max(threshold, thresholds.get(result.item.group, threshold))
    return list(thresholds.values())


def _fit_lower_threshold(
    fakes: Sequence[ItemResult], replayer: Replayer, calibration: Calibration, passed_share: float
) -> float:
    """Return the highest `no_signs_below`, as a calibrated logit, that should pass `passed_share` of new fakes."""
    # A threshold just under the k-th lowest of n values passes k / (n + 1) of new ones.
    rank = math.floor(passed_share * (len(fakes) + 1))

    def passes_too_many(threshold: float) -> bool:
        candidate = calibration.model_copy(update={"no_signs_below": to_score(threshold)})
        return sum(replayer.get_verdict(fake, candidate, REPLAY_S) is State.NO_SIGNS for fake in fakes) >= rank

    # Above zero, a face that is more likely fake than real would count as evidence of a real one.
    return _bisect(passes_too_many, -_MAX_LOG_ODDS, 0.0)[0]


def _is_kind_accurate(fakes: Sequence[ItemResult], replayer: Replayer, calibration: Calibration) -> bool:
    is_correct = [
        (fmean(kind_logits) < 0) == (fake.item.family == "swap")
        for fake in fakes
        if fake.item.family in ("swap", "reenactment", "lipsync")
        and get_calibrated_score(calibration, replayer.get_mean_logit(fake) or 0) > calibration.suspect_above
        and (kind_logits := [each.kind_logit for each in fake.samples if each.kind_logit and not each.quality_issue])
    ]
    if len(is_correct) < MIN_KIND_WARNINGS:
        return calibration.names_kind
    return fmean(is_correct) >= MIN_KIND_ACCURACY


def _compute_metrics(
    results: Sequence[ItemResult], replayer: Replayer, calibration: Calibration
) -> dict[str, JsonValue]:
    """Return the card's `results.validation`: the verdict rates of `results` when looped, and their AUC."""
    labels = [result.item.fake for result in results]
    verdicts = [replayer.get_verdict(result, calibration, REPLAY_S) for result in results]

    def compute_rate(is_fake: bool, verdict: State) -> float | None:
        hits = [each is verdict for each, label in zip(verdicts, labels, strict=True) if label == is_fake]
        return round(fmean(hits), 3) if hits else None

    logits = [[] if (logit := replayer.get_mean_logit(result)) is None else [logit] for result in results]
    auc, _ = estimate_auc_and_eer(LabelledScores.from_items(logits, labels, [each.item.group for each in results]))
    return {
        "real": labels.count(False),
        "fake": labels.count(True),
        "auc": round(auc.value, 3) if auc else None,
        "false_positive_rate": compute_rate(False, State.SUSPECT),
        "true_negative_rate": compute_rate(False, State.NO_SIGNS),
        "true_positive_rate": compute_rate(True, State.SUSPECT),
        "false_negative_rate": compute_rate(True, State.NO_SIGNS),
    }
