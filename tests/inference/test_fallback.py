import threading

import numpy as np
import pytest

from callguard.inference.factory import open_scorer
from callguard.inference.fallback import FallbackScorer
from callguard.inference.openvino.scorer import OpenVinoScorer
from callguard.inference.synthetic_crops import generate_synthetic_crops
from callguard.inference.tensorrt.runtime import GpuError, is_gpu_extra_installed
from callguard.inference.tensorrt.self_test import check_against_cpu

pytestmark = pytest.mark.slow

CROPS = generate_synthetic_crops(64, 2)


class FakeGpuScorer(OpenVinoScorer):
    """Replaces the GPU scorer, and passes its output through `corrupt_rows`."""

    description = "a fake GPU"
    closed = False

    def __init__(self, model, corrupt_rows=lambda rows: rows):
        super().__init__(model, "fp32")
        self.corrupt_rows = corrupt_rows

    def _run(self, crops):
        return self.corrupt_rows(super()._run(crops))

    def close(self):
        self.closed = True


def raise_gpu_error(*_):
    raise GpuError("The GPU failed.")


@pytest.fixture
def cpu(tiny_model):
    return OpenVinoScorer(tiny_model, "fp32")


def test_the_cpu_scores_until_the_gpu_is_ready(cpu):
    gpu, built = FakeGpuScorer(cpu.model, np.zeros_like), threading.Event()
    with FallbackScorer(cpu, lambda _: built.wait() and gpu) as scorer:
        assert scorer.score(CROPS).logits.all()
        built.set()
        scorer.wait_for_gpu()
        assert not scorer.score(CROPS).logits.any()
        assert scorer.description == "a fake GPU"
    assert gpu.closed


@pytest.mark.parametrize("when", ["opening", "scoring"])
def test_a_gpu_that_fails_loses_no_score_and_is_reported_once(cpu, caplog, when):
    with FallbackScorer(
        cpu, raise_gpu_error if when == "opening" else lambda _: FakeGpuScorer(cpu.model, raise_gpu_error)
    ) as scorer:
        scorer.wait_for_gpu()
        for _ in range(2):
            np.testing.assert_array_equal(scorer.score(CROPS).rows, cpu.score(CROPS).rows)
        assert (scorer.description, scorer.gpu_error) == (cpu.description, "The GPU failed.")
    assert caplog.messages == ["Scoring on the CPU. The GPU failed."]


def test_closing_stops_a_build_quietly(cpu, caplog):
    FallbackScorer(cpu, lambda cancel: cancel.wait() and raise_gpu_error()).close()
    assert caplog.messages == []


@pytest.mark.skipif(is_gpu_extra_installed(), reason="needs a machine without the `gpu` extra")
def test_without_a_gpu_asking_for_it_by_name_fails_and_auto_is_silent(tiny_model, caplog):
    with pytest.raises(GpuError, match="`gpu` extra"):
        open_scorer(tiny_model, "tensorrt")
    with open_scorer(tiny_model) as scorer:
        assert "CPU" in scorer.description
    assert caplog.messages == []


def test_the_self_test_allows_rounding(tiny_model):
    check_against_cpu(FakeGpuScorer(tiny_model, lambda rows: rows.astype(np.float16)))


@pytest.mark.parametrize(
    "corrupt_rows",
    [
        lambda rows: rows + 0.3,
        lambda rows: rows * np.nan,
        lambda rows: rows[::-1],
        lambda rows: np.roll(rows, 1, axis=1),
        lambda rows: rows + (np.arange(rows.shape[1]) >= 4),
        lambda rows: rows + (rows.shape[1] == 1),
    ],
    ids=["offset", "nan", "outputs swapped", "crops permuted", "second stream", "batch of one"],
)
def test_the_self_test_detects_an_error(tiny_model, corrupt_rows):
    with pytest.raises(GpuError, match="disagrees with the CPU"):
        check_against_cpu(FakeGpuScorer(tiny_model, corrupt_rows))
