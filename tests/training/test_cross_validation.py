from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from callguard.evaluation.item import Item
from callguard.evaluation.outcomes import Sample
from callguard.training.cross_validation import MIN_SOURCE_COUNT, assign_folds, estimate_tail_logit, select_real_logits
from tests.training.scan_results import wrap_samples


@given(st.lists(st.tuples(st.integers(0, 14), st.integers(0, 3)), min_size=1, max_size=60))
def test_no_group_spans_two_folds_and_nor_does_one_of_many_sources(pairs):
    items = [Item(Path("a.mp4"), False, f"{source}-{person}", source=str(source)) for source, person in pairs]
    folds, source_count = assign_folds(items), len({item.source for item in items})
    assert len(set(zip(pairs, folds, strict=True))) == len(set(pairs))
    assert len(set(folds)) == min(5, len(set(pairs)))
    if source_count >= MIN_SOURCE_COUNT:
        assert len({(item.source, fold) for item, fold in zip(items, folds, strict=True)}) == source_count


def test_each_real_person_on_video_counts_once():
    rows = [("a.mp4", False, "a"), ("b.mp4", False, "a"), ("c.mp4", True, "c"), ("d.png", False, "d")]
    assert select_real_logits([Item(Path(name), *fields) for name, *fields in rows], [1, 2, 3, 4]) == [2]


def test_the_tail_is_that_of_peoples_means_and_not_of_single_frames():
    rng = np.random.default_rng(0)
    frames = rng.normal(-1, 1, (4000, 1)) + rng.normal(0, 2, (4000, 4))
    validation = [
        wrap_samples([Sample(time_s, -2.0, large_logit=logit) for time_s, logit in enumerate(row)])
        for row in frames.tolist()
    ]
    logits = frames[:, 0].tolist()
    assert estimate_tail_logit(logits, validation, 0.5, 0.025) == pytest.approx(-1 + 1.96 + 0.5 * -2, abs=0.3)
    assert estimate_tail_logit(logits[:39], validation, 0.5, 0.025) is None
