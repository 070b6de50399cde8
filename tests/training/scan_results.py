"""Scan results with chosen logits, for the tests of calibration and refitting."""

from pathlib import Path

from callguard.analysis.events import State
from callguard.analysis.scan_result import FaceResult, ScanResult
from callguard.evaluation.item import Item
from callguard.evaluation.outcomes import ItemResult, Sample


def wrap_samples(samples, group="a", family="none", **fields):
    """Return the result of an item whose only face has `samples`."""
    face = FaceResult(1, State.NO_SIGNS, 0.5, None, 0, 3, 3, 3, ())
    item = Item(Path(group), family != "none", group, family=family)
    return ItemResult(item, "clean", ScanResult(group, "no_signs", faces=(face,)), faces={1: samples}, **fields)


def create_result(group, logit, family="none", *, kind_logit=None, quality_issue=None, large_logit=None, **fields):
    """Return the result of a 3 s clip with constant logits."""
    samples = [Sample(float(time_s), logit, kind_logit, quality_issue, large_logit) for time_s in range(4)]
    return wrap_samples(samples, group, family, **fields)


def create_results(logits, family="none", **options):
    """Return a clip of a different person for each of `logits`."""
    return [create_result(f"{family}{index}", float(logit), family, **options) for index, logit in enumerate(logits)]
