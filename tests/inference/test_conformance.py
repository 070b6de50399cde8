"""What every back end must do, on the shipped model."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from callguard.inference.factory import open_scorer
from callguard.inference.openvino.scorer import OpenVinoScorer, get_precisions
from callguard.inference.synthetic_crops import generate_synthetic_crops
from callguard.recce.scorer import TorchScorer

pytestmark = pytest.mark.slow

TOLERANCES = {"pytorch": 1e-3, "fp32": 1e-3, "bf16": 0.25, "int8": 0.6, "auto": 0.6, "tensorrt": 0.1}
"""From PyTorch in fp32, in logits."""


@pytest.fixture(
    scope="module", params=[pytest.param(name, marks=[pytest.mark.gpu] * (name == "tensorrt")) for name in TOLERANCES]
)
def backend(request):
    return request.param


@pytest.fixture(scope="module")
def scorer(backend, live_model):
    if backend == "pytorch":
        scorer = TorchScorer(live_model)
    elif backend in ("auto", "tensorrt"):
        scorer = open_scorer(live_model, backend)
    elif backend in get_precisions(live_model):
        scorer = OpenVinoScorer(live_model, backend)
    else:
        pytest.skip(f"this CPU or this model has no {backend}")
    with scorer:
        yield scorer


@pytest.fixture(scope="module")
def crops(live_model):
    return generate_synthetic_crops(live_model.card.crop.size_px, 7)


@pytest.fixture(scope="module")
def expected(live_model, crops):
    with TorchScorer(live_model) as reference:
        rows = reference.score(crops).rows
    assert np.ptp(rows[0]) > 0.2, "the crops must score differently, or a permutation would pass"
    return rows


@pytest.mark.parametrize("count", [0, 1, 2, 16, 17, 37])
def test_any_number_of_crops_gets_the_references_scores_in_order(backend, scorer, crops, expected, count):
    indices = np.arange(count) % len(crops)
    scores = scorer.score(crops[indices])
    assert (scores.logits.dtype, scores.logits.shape) == (np.float32, (count,))
    assert (scores.kind_logits is not None) == scorer.model.card.network.kind_head
    tolerance = TOLERANCES[backend]
    np.testing.assert_allclose(scores.rows, expected[:, indices], atol=tolerance, rtol=tolerance / 5)


def test_a_score_does_not_depend_on_the_rest_of_the_batch(scorer, crops):
    single_scores = [scorer.score(crop[None]).logits[0] for crop in crops]
    np.testing.assert_allclose(scorer.score(crops).logits, single_scores, atol=0.05)


def test_a_later_call_changes_neither_earlier_scores_nor_the_crops(scorer, crops):
    original = crops[:1].copy()
    first = scorer.score(original)
    earlier_rows = first.rows
    scorer.score(crops[1:2])
    np.testing.assert_array_equal(first.rows, earlier_rows)
    np.testing.assert_array_equal(original, crops[:1])


def test_a_strided_view_scores_like_a_copy(scorer, crops):
    view = crops[::3, :, ::-1]
    np.testing.assert_allclose(scorer.score(view).rows, scorer.score(view.copy()).rows, atol=0.05)


def test_it_works_from_another_thread(scorer, crops):
    with ThreadPoolExecutor(1) as pool:
        other_thread_scores = pool.submit(scorer.score, crops).result()
    np.testing.assert_allclose(other_thread_scores.rows, scorer.score(crops).rows, atol=0.05)


def test_black_white_and_noise_get_finite_scores(scorer, crops):
    noise = np.random.default_rng(0).integers(256, size=crops[0].shape, dtype=np.uint8)
    assert np.isfinite(scorer.score(np.stack([noise * 0, noise | 255, noise])).rows).all()


def test_invalid_crops_are_rejected(scorer, crops):
    for invalid in (crops[0], crops[:, 1:], crops.astype(np.float32)):
        with pytest.raises(ValueError, match="expected uint8 crops"):
            scorer.score(invalid)
