from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from callguard.evaluation.item import Item
from callguard.training.recipe import Validation
from callguard.training.split import split_dataset

items = st.lists(
    st.builds(
        Item,
        path=st.uuids().map(lambda name: Path(str(name))),
        fake=st.booleans(),
        group=st.sampled_from("abcdefghijkl"),
        split=st.sampled_from(["train"] * 8 + ["val", "test"]),
        method=st.sampled_from(["SimSwap", "Wav2Lip", "FOMM"]),
    ),
    max_size=30,
)


@given(items, st.floats(0, 1))
def test_no_group_is_in_both_splits_and_no_held_out_generator_is_trained_on(items, share):
    training, validation = split_dataset(items, Validation(share=share, generators=("simswap",)))
    test_groups = {item.group for item in items if item.split == "test"}
    training_groups, validation_groups = ({item.group for item in subset} for subset in (training, validation))
    assert not training_groups & validation_groups
    assert not (training_groups | validation_groups) & test_groups
    assert not any(item.split == "val" or (item.fake and item.method == "SimSwap") for item in training)
    assert len(training) + len(validation) == sum(item.group not in test_groups for item in items)


def test_each_label_contributes_its_fraction_and_an_excluded_source_none():
    items = [Item(Path(str(n)), n < 10, str(n), source="leaky" if n >= 30 else "") for n in range(60)]
    _, validation = split_dataset(items, Validation(share=0.2, without=("leak*",)))
    assert sorted(item.fake for item in validation) == [False] * 4 + [True] * 2
    assert not any(item.source for item in validation)
