"""Computes metrics from scan results. Pure logic. A metric is None if there is no data for it.

The field names are the keys of `result.json`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import TypeAlias

from callguard.analysis.smoother import INCONCLUSIVE_REASON, WARNING_EVIDENCE_S
from callguard.evaluation.item import Item
from callguard.evaluation.outcomes import ItemResult
from callguard.evaluation.statistics import (
    Estimate,
    LabelledScores,
    estimate_auc_and_eer,
    estimate_auc_loss,
    estimate_median,
    estimate_proportion,
    estimate_ratio,
    get_rate_upper_bound,
)

Results: TypeAlias = Sequence[ItemResult]

MIN_ITEMS_PER_LABEL = 20
"""A demographic label with fewer real items is too noisy for `judged_ratio`."""
_IS_SWAP = {"swap": True, "reenactment": False, "lipsync": False}


@dataclass(frozen=True)
class ClassificationMetrics:
    """Separation of real from fake scores. Accuracy is at a score of 0.5, as in the literature."""

    real: int
    fake: int
    accuracy: Estimate | None
    auc: Estimate | None
    eer: Estimate | None


@dataclass(frozen=True)
class SubsetMetrics:
    """A subset of the fakes against a subset of the real items."""

    per_item: ClassificationMetrics
    per_frame: ClassificationMetrics | None
    fakes_warned: Estimate | None
    real_accused: Estimate | None
    fakes_passed: Estimate | None
    """Fakes whose verdict is `no_signs`."""


@dataclass(frozen=True)
class OperationalMetrics:
    """Rates of verdicts and warnings. The metrics that involve time are None for stills."""

    real_people_accused: Estimate | None
    real_no_signs: Estimate | None
    real_cannot_tell: Estimate | None
    fakes_passed: Estimate | None
    no_face: Estimate | None
    """These items have no score, so they are in no `ClassificationMetrics`."""
    kind_right: Estimate | None
    median_delay_s: Estimate | None
    fakes_too_short: int | None
    """Fakes shorter than the minimum time to a warning."""
    time_unjudged: Estimate | None
    false_alarms: int
    real_hours: float | None
    """Scored time of real clips, excluding the start of each, in which no warning is possible."""
    false_alarms_per_hour_below: float | None


@dataclass(frozen=True)
class DemographicMetrics:
    """The real items with one demographic label."""

    accused: Estimate | None
    above_half: Estimate | None
    """Scored above 0.5. It reveals a disparity between labels when false positives are too rare to."""
    unjudged: Estimate | None
    """No face was found, or the quality was too low."""
    inconclusive: Estimate | None


@dataclass(frozen=True)
class Metrics:
    """All metrics of the clips, or of the stills, under one condition."""

    overall: SubsetMetrics
    product: OperationalMetrics
    auc_lost: Estimate | None
    """Against the clean condition, over the items that have a score in both."""
    bits_per_pixel: float | None
    families: dict[str, SubsetMetrics]
    generators: dict[str, SubsetMetrics]
    sources: dict[str, SubsetMetrics]
    people: dict[str, DemographicMetrics]
    judged_ratio: float | None
    """The highest fraction of items judged under any demographic label, over the lowest."""


def compute_metrics(
    results: Results, get_frame_scores: Callable[[ItemResult], list[float]], clean: Results = ()
) -> Metrics:
    """Return the metrics of `results`. A source is compared with its own real items, and other subsets with all."""
    real, fakes = _split_by_label(results)
    families = _group_by(fakes, lambda item: [item.family])
    if {"reenactment", "lipsync"} <= families.keys():
        families["reenactment+lipsync"] = families["reenactment"] + families["lipsync"]
    generators, sources = _group_by(fakes, lambda item: [item.method]), _group_by(results, lambda item: [item.source])
    by_label = _group_by(real, lambda item: map(str.strip, item.people.split(",")))
    judged_rates = [
        1 - fmean(map(_is_unjudged, subset)) for subset in by_label.values() if len(subset) >= MIN_ITEMS_PER_LABEL
    ]
    bitrates = [each.bits_per_pixel for each in results if each.bits_per_pixel]
    compute_subset = partial(_compute_subset, {each.item: get_frame_scores(each) for each in results})
    return Metrics(
        overall=compute_subset(results),
        product=_compute_operational(results),
        auc_lost=_compute_auc_loss(clean, results),
        bits_per_pixel=fmean(bitrates) if bitrates else None,
        families={name: compute_subset(real + subset) for name, subset in families.items()},
        generators={name: compute_subset(real + subset) for name, subset in generators.items()},
        sources={name: compute_subset(subset) for name, subset in sources.items()},
        people={name: _compute_demographic(subset) for name, subset in by_label.items()},
        judged_ratio=max(judged_rates) / min(judged_rates) if len(judged_rates) > 1 and all(judged_rates) else None,
    )


def get_item_scores(results: Results) -> LabelledScores:
    """Return the score that `scan` gives each of `results`."""
    return _label_scores(results, [[] if each.result.score is None else [each.result.score] for each in results])


def find_worst_errors(results: Results, count: int) -> tuple[list[ItemResult], list[ItemResult]]:
    """Return the `count` highest-scoring real items and the `count` lowest-scoring false negatives in `results`."""
    scored = [each for each in results if each.result.score is not None]
    real, fakes = _split_by_label(sorted(scored, key=lambda each: (_is_suspect(each), each.result.score)))
    return real[::-1][:count], [each for each in fakes if not _is_suspect(each)][:count]


def _split_by_label(results: Results) -> tuple[list[ItemResult], list[ItemResult]]:
    return [each for each in results if not each.item.fake], [each for each in results if each.item.fake]


def _get_groups(results: Results) -> list[str]:
    return [each.item.group for each in results]


def _group_by(results: Results, get_keys: Callable[[Item], Iterable[str]]) -> dict[str, list[ItemResult]]:
    subsets = defaultdict(list)
    for each in results:
        for key in set(get_keys(each.item)) - {""}:
            subsets[key].append(each)
    return dict(sorted(subsets.items()))


def _is_suspect(each: ItemResult) -> bool:
    return each.result.verdict == "suspect"


def _is_inconclusive(each: ItemResult) -> bool:
    return each.result.verdict == "cannot_tell" and INCONCLUSIVE_REASON in each.result.reasons


def _is_unjudged(each: ItemResult) -> bool:
    return each.result.verdict in ("cannot_tell", "no_face") and not _is_inconclusive(each)


def _estimate_rate(results: Results, predicate: Callable[[ItemResult], bool]) -> Estimate | None:
    return estimate_proportion(list(map(predicate, results)), _get_groups(results))


def _estimate_verdict_rate(results: Results, verdict: str) -> Estimate | None:
    return _estimate_rate(results, lambda each: each.result.verdict == verdict)


def _label_scores(results: Results, scores: Sequence[Sequence[float]]) -> LabelledScores:
    return LabelledScores.from_items(scores, [each.item.fake for each in results], _get_groups(results))


def _compute_classification(labelled: LabelledScores) -> ClassificationMetrics:
    fake_count = int(labelled.fake.sum())
    accuracy = estimate_proportion((labelled.scores > 0.5) == labelled.fake, labelled.groups)
    return ClassificationMetrics(len(labelled.fake) - fake_count, fake_count, accuracy, *estimate_auc_and_eer(labelled))


def _compute_subset(frame_scores: dict[Item, list[float]], results: Results) -> SubsetMetrics:
    real, fakes = _split_by_label(results)
    per_frame = _label_scores(results, [frame_scores[each.item] for each in results])
    return SubsetMetrics(
        per_item=_compute_classification(get_item_scores(results)),
        per_frame=None if results[0].is_image else _compute_classification(per_frame),
        fakes_warned=_estimate_rate(fakes, _is_suspect),
        real_accused=_estimate_rate(real, _is_suspect),
        fakes_passed=_estimate_verdict_rate(fakes, "no_signs"),
    )


def _compute_demographic(real: Results) -> DemographicMetrics:
    labelled = get_item_scores(real)
    return DemographicMetrics(
        accused=_estimate_rate(real, _is_suspect),
        above_half=estimate_proportion(labelled.scores > 0.5, labelled.groups),
        unjudged=_estimate_rate(real, _is_unjudged),
        inconclusive=_estimate_rate(real, _is_inconclusive),
    )


def _compute_auc_loss(clean: Results, results: Results) -> Estimate | None:
    before = {each.item: each for each in clean if each.result.score is not None}
    after = [each for each in results if each.result.score is not None and each.item in before]
    return estimate_auc_loss(get_item_scores([before[each.item] for each in after]), get_item_scores(after))


def _compute_operational(results: Results) -> OperationalMetrics:
    (real, fakes), is_video = _split_by_label(results), not results[0].is_image
    by_group = _group_by(real, lambda item: [item.group])
    warned = list(filter(_is_suspect, fakes))
    with_kind = [each for each in warned if each.is_named_swap is not None and each.item.family in _IS_SWAP]
    delays_s = [each.result.first_warning_s or 0.0 for each in warned]
    durations_s = [each.result.duration_s for each in results]
    unjudged_s = [max(0.0, each.result.duration_s - each.result.scored_s) for each in results]
    false_alarm_counts = [max(each.warning_count, int(_is_suspect(each))) for each in real]
    hours = [max(0.0, each.result.scored_s - WARNING_EVIDENCE_S) / 3600 for each in real]
    group_has_warning = [any(map(_is_suspect, subset)) for subset in by_group.values()]
    return OperationalMetrics(
        real_people_accused=estimate_proportion(group_has_warning, list(by_group)),
        real_no_signs=_estimate_verdict_rate(real, "no_signs"),
        real_cannot_tell=_estimate_verdict_rate(real, "cannot_tell"),
        fakes_passed=_estimate_verdict_rate(fakes, "no_signs"),
        no_face=_estimate_verdict_rate(results, "no_face"),
        kind_right=_estimate_rate(with_kind, lambda each: each.is_named_swap == _IS_SWAP[each.item.family]),
        median_delay_s=estimate_median(delays_s, _get_groups(warned)) if is_video else None,
        fakes_too_short=sum(each.result.duration_s < WARNING_EVIDENCE_S for each in fakes) if is_video else None,
        time_unjudged=estimate_ratio(unjudged_s, durations_s, _get_groups(results)),
        false_alarms=sum(false_alarm_counts),
        real_hours=sum(hours) if is_video else None,
        false_alarms_per_hour_below=get_rate_upper_bound(false_alarm_counts, hours, _get_groups(real)),
    )
