"""The numerical check that a GPU must pass before its scores are used."""

import numpy as np

from callguard.inference.openvino.scorer import OpenVinoScorer
from callguard.inference.scorer import Scorer
from callguard.inference.synthetic_crops import generate_synthetic_crops
from callguard.inference.tensorrt.runtime import GpuError

ABSOLUTE_TOLERANCE = 0.1
"""In logits: at most 0.025 of an uncalibrated score."""
RELATIVE_TOLERANCE = 0.02


def check_against_cpu(scorer: Scorer) -> None:
    """Raise GpuError unless `scorer` matches the CPU in fp32, on two full batches and on a single crop."""
    model = scorer.model
    crops = generate_synthetic_crops(model.card.crop.size_px, 5)
    with OpenVinoScorer(model, "fp32") as cpu:
        reference = cpu.score(crops).rows
    for indices in (np.arange(2 * model.profile.max_batch) % len(crops), np.array([1])):
        actual, expected = scorer.score(crops[indices]).rows, reference[:, indices]
        if not np.allclose(actual, expected, rtol=RELATIVE_TOLERANCE, atol=ABSOLUTE_TOLERANCE):
            max_error = np.abs(actual - expected).max()
            raise GpuError(f"{scorer.description} disagrees with the CPU, by {max_error:.3g} in a logit.")
