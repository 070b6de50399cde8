"""The TensorRT back end on a real GPU. The conformance suite covers its scores."""

import numpy as np
import pytest

from callguard.inference.factory import open_scorer
from callguard.inference.synthetic_crops import generate_synthetic_crops
from callguard.inference.tensorrt import scorer as gpu
from callguard.inference.tensorrt.plan_cache import get_cache_entry
from callguard.inference.tensorrt.runtime import GpuError, get_first_gpu

pytestmark = pytest.mark.gpu


def test_the_papers_network_passes_the_self_test(xception_model):
    with open_scorer(xception_model, "tensorrt") as scorer:
        assert "TensorRT" in scorer.description


def test_auto_moves_to_the_gpu_and_the_next_start_needs_no_build(live_model, monkeypatch):
    crops = generate_synthetic_crops(live_model.card.crop.size_px, 3)
    with open_scorer(live_model) as scorer:
        assert "CPU" in scorer.description
        scorer.wait_for_gpu()
        assert "TensorRT" in scorer.description, scorer.gpu_error
        first = scorer.score(crops).rows
    monkeypatch.delattr(gpu, "build_plan")
    with open_scorer(live_model, "tensorrt") as scorer:
        np.testing.assert_allclose(scorer.score(crops).rows, first, atol=0.05)


def test_a_plan_that_tensorrt_rejects_is_rebuilt(tiny_model):
    entry = get_cache_entry(tiny_model, get_first_gpu())
    entry.write(b"from another version" * 99)
    open_scorer(tiny_model, "tensorrt").close()
    assert len(entry.read()) > 1e5


def test_a_plan_that_gives_wrong_scores_is_never_used_or_cached(tiny_model, monkeypatch):
    run_batches_original = gpu.run_batches
    monkeypatch.setattr(gpu, "run_batches", lambda *arguments: run_batches_original(*arguments) + 1)
    with pytest.raises(GpuError, match="disagrees with the CPU"):
        open_scorer(tiny_model, "tensorrt")
    assert get_cache_entry(tiny_model, get_first_gpu()).read() is None
