import numpy as np
import pytest

from callguard.errors import CallguardError
from callguard.evaluation.replay import Replayer
from callguard.inference.model import Model
from callguard.inference.model_set import ModelSet
from callguard.inference.openvino import int8
from callguard.inference.openvino.scorer import FeatureRecordingScorer
from callguard.inference.synthetic_crops import generate_synthetic_crops
from callguard.training.refit import fit_last_layer, update_last_layer
from tests.inference.large_model import write_large_model
from tests.training.scan_results import create_result


@pytest.fixture
def models(tmp_path):
    return ModelSet.open(write_large_model(tmp_path / "large"))


def create_data(separation, group_count=40):
    """Return two clips a group, whose 300 features identify the group, and shift with the label by `separation`."""
    rng, results = np.random.default_rng(0), []
    for index in range(group_count):
        features = rng.normal(size=300) + separation * (index % 2)
        family = "swap" if index % 2 else "none"
        results += [create_result(str(index), 0, family, large_logit=0.0, features={0.0: features})] * 2
    return {"clean": results}


def test_a_real_difference_is_learnt_and_the_held_out_logits_show_it(models):
    refit = fit_last_layer(create_data(0.5), models)
    assert refit.loss < 0.3 * refit.previous_loss
    results = refit.results["clean"]
    logits = [Replayer.from_models(models).get_mean_logit(result) for result in results]
    assert [logit > 0 for logit in logits] == [result.item.fake for result in results]
    assert refit.update[:-1] @ np.full(300, 0.5) + refit.update[-1] > 0 > refit.update[-1]


def test_memorising_the_people_is_not_taken_for_a_gain(models):
    refit = fit_last_layer(create_data(0), models)
    assert refit.loss > 0.9 * refit.previous_loss


def test_too_few_people_of_one_label_are_rejected(models):
    with pytest.raises(CallguardError, match="found 5 and 4"):
        fit_last_layer(create_data(1, group_count=9), models)


def test_the_updated_graph_computes_the_update_and_keeps_its_ranges(models):
    crops, update = generate_synthetic_crops(64, 3), np.array([0.5, -1, 2, 3])
    with FeatureRecordingScorer(models.large) as scorer:
        logits, features = scorer.score(crops).logits, scorer.take_features()
    expected = [logit + np.append(features[float(logit)], 1) @ update for logit in logits]
    int8.write_ranges(models.large, {"layer": np.ones((3, 4), np.float32)})
    update_last_layer(models.large, update)
    updated = Model.open(models.large.directory)
    assert list(int8.read_ranges(updated)) == ["layer"]
    with FeatureRecordingScorer(updated) as scorer:
        np.testing.assert_allclose(scorer.score(crops).logits, expected, rtol=0.02)
