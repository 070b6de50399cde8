from pathlib import Path

import pytest

from callguard.analysis.face_state import KIND_REASONS
from callguard.analysis.scan_result import ScanResult
from callguard.analysis.smoother import INCONCLUSIVE_REASON
from callguard.evaluation.item import Item
from callguard.evaluation.metrics import compute_metrics, find_worst_errors
from callguard.evaluation.outcomes import ItemResult


def create_result(name, family, source, verdict, score, *, warned_s=None, scored_s=10.0, kind=None, people=""):
    item = Item(Path(name), family != "none", name[0], family=family, method=family, source=source, people=people)
    reasons = () if kind is None else (KIND_REASONS[kind],)
    return ItemResult(item, "clean", ScanResult(name, verdict, score, warned_s, scored_s, (), 10.0, reasons))


RESULTS = [
    create_result("a1", "none", "easy", "no_signs", 0.1, people="Female, Black"),
    create_result("a2", "none", "easy", "cannot_tell", 0.2, scored_s=0, people="Female, Black"),
    create_result("b", "none", "hard", "suspect", 0.95, warned_s=2, people="Female, White"),
    create_result("c", "swap", "easy", "no_signs", 0.3),
    create_result("d", "lipsync", "hard", "suspect", 0.92, warned_s=2, kind=1),
    create_result("e", "reenactment", "hard", "suspect", 0.99, warned_s=5, kind=0),
    create_result("f", "swap", "easy", "no_face", None, scored_s=0),
]


@pytest.fixture(scope="module")
def metrics():
    return compute_metrics(RESULTS, lambda result: [])


def test_a_source_is_compared_with_its_own_real_clips_and_a_family_with_all(metrics):
    assert metrics.sources["easy"].per_item.auc.value == 1
    assert metrics.sources["hard"].per_item.auc.value == 0.5
    assert metrics.families["swap"].per_item.auc.value == pytest.approx(2 / 3)
    assert metrics.generators["lipsync"].per_item.auc.value == pytest.approx(2 / 3)
    assert metrics.families["reenactment+lipsync"].per_item.auc.value == pytest.approx(5 / 6)
    assert metrics.overall.per_item.accuracy.value == pytest.approx(4 / 6)


def test_a_fake_with_no_face_is_in_no_auc_but_counts_as_a_false_negative(metrics):
    assert metrics.overall.per_item.fake == 3
    assert (metrics.overall.fakes_warned.count, metrics.overall.fakes_warned.of) == (2, 4)


def test_operational_metrics(metrics):
    product = metrics.product
    assert (metrics.overall.real_accused.value, product.real_people_accused.value) == pytest.approx((1 / 3, 1 / 2))
    assert (product.real_cannot_tell.value, product.time_unjudged.value) == pytest.approx((1 / 3, 2 / 7))
    assert (product.median_delay_s.value, product.kind_right.value, product.fakes_passed.value) == (3.5, 0.5, 0.25)
    assert (product.false_alarms, product.real_hours) == (1, pytest.approx(16 / 3600))
    assert product.false_alarms_per_hour_below == pytest.approx(4.744 / product.real_hours, rel=1e-3)


def test_false_positives_by_demographic_label(metrics):
    false_positives = {name: (entry.accused.count, entry.accused.of) for name, entry in metrics.people.items()}
    assert false_positives == {"Black": (0, 2), "Female": (1, 3), "White": (1, 1)}


def test_worst_errors():
    real, fakes = find_worst_errors(RESULTS, 2)
    assert [entry.item.path.name for entry in real + fakes] == ["b", "a2", "c"]


def test_both_thresholds_have_their_rate(metrics):
    assert (metrics.product.real_no_signs.count, metrics.product.real_no_signs.of) == (1, 3)
    assert (metrics.families["swap"].fakes_passed.count, metrics.families["swap"].fakes_passed.of) == (1, 2)


def test_an_inconclusive_face_counts_as_judged():
    def create_results(label, reasons):
        return [
            ItemResult(
                Item(Path(f"{label}{index}"), False, str(index), people=label),
                "dim",
                ScanResult("", "cannot_tell", 0.5, reasons=(reason,)),
            )
            for index, reason in enumerate(reasons)
        ]

    results = create_results("A", [INCONCLUSIVE_REASON] * 10 + ["too dark"] * 10)
    results += create_results("B", [INCONCLUSIVE_REASON] * 15 + ["too dark"] * 5) + create_results("C", ["too dark"])
    metrics = compute_metrics(results, lambda result: [])
    assert (metrics.people["B"].unjudged.value, metrics.people["B"].inconclusive.value) == (0.25, 0.75)
    assert metrics.judged_ratio == 1.5
