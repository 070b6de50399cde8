from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from callguard.errors import CallguardError
from callguard.evaluation.item import Item
from callguard.training.data.face_store import FaceStore
from callguard.training.data.priority_sampler import PrioritySampler


def create_items(source, count, fake, suffix=".mp4"):
    return [Item(Path(f"{source}{fake}{index}{suffix}"), fake, str(index), source=source) for index in range(count)]


def create_store(items, frame_count):
    return FaceStore(items, np.arange(len(items) + 1) * frame_count, np.empty(0), np.empty(0))


def test_a_source_weighs_the_square_root_of_its_size():
    items = create_items("small", 100, False) + create_items("large", 900, False) + create_items("a", 1, True)
    (real_indices, _), _ = PrioritySampler(create_store(items, 1), seed=0).sample(120, 0)
    assert Counter(items[index].source for index in real_indices) == {"small": 30, "large": 90}


@given(st.integers(1, 12), st.integers(1, 12), st.integers(1, 3))
def test_every_file_is_sampled_before_any_is_repeated(real_count, fake_count, frame_count):
    store = create_store(create_items("a", real_count, False) + create_items("a", fake_count, True), frame_count)
    sampler = PrioritySampler(store, seed=0)
    items, rows = (np.hstack(part) for part in zip(*(sampler.sample(4, index) for index in range(9)), strict=True))
    assert (rows // frame_count == items).all()
    for label, count in enumerate((real_count, fake_count)):
        assert {store.items[index].fake for index in items[label]} == {bool(label)}
        assert len(set(items[label, :count])) == count


def test_data_with_one_label_is_refused():
    with pytest.raises(CallguardError, match="no fake face"):
        PrioritySampler(create_store(create_items("a", 2, False), 1), seed=0)
