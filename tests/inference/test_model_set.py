import pickle
import shutil

import pytest

from callguard.errors import CallguardError
from callguard.inference.card import Calibration
from callguard.inference.factory import open_scorer
from callguard.inference.model_set import PULL_HINT, ModelSet
from callguard.inference.synthetic_crops import generate_synthetic_crops
from tests.inference.large_model import write_large_model


def test_only_the_default_set_hints_at_the_missing_large_model(live_model):
    default, named = ModelSet.open(), ModelSet.open("recce-live")
    assert (default.members, default.hint) == ((live_model,), PULL_HINT)
    assert (named.members, named.hint) == ((live_model,), None)


def test_a_large_model_opens_with_its_shipped_companion(live_model, tmp_path):
    models = ModelSet.open(write_large_model(tmp_path / "large"))
    assert models.version == f"{live_model.version}+{models.large.version}"
    assert ModelSet.open(models.primary.directory) == pickle.loads(pickle.dumps(models)) == models
    with open_scorer(models.large) as scorer:
        assert scorer.score(generate_synthetic_crops(64, 2)).logits.shape == (2,)


def test_a_companion_inside_the_directory_moves_with_it(live_model, tmp_path):
    moved = shutil.move(write_large_model(tmp_path / "large", live_model.directory), tmp_path / "moved")
    assert ModelSet.open(moved).small.directory == moved / "small"


def test_a_large_companion_is_rejected(tmp_path):
    with pytest.raises(CallguardError, match="is itself a large model"):
        ModelSet.open(write_large_model(tmp_path / "outer", write_large_model(tmp_path / "inner")))


def test_the_lower_threshold_defaults_below_the_upper_one():
    assert Calibration(suspect_above=0.9).no_signs_below == 0.3
    assert Calibration(suspect_above=0.2).no_signs_below == 0.2
    with pytest.raises(ValueError, match="above suspect_above"):
        Calibration(suspect_above=0.5, no_signs_below=0.6)
