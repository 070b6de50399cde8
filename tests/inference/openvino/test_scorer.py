import dataclasses
import json
import os
import platform
import subprocess
import sys

import numpy as np
import pytest

from callguard.errors import CallguardError
from callguard.inference.factory import open_scorer, reconstruct
from callguard.inference.openvino.scorer import OpenVinoScorer
from callguard.inference.synthetic_crops import generate_synthetic_crops


def replace_network(model, **changes):
    card = model.card.model_copy(update={"network": model.card.network.model_copy(update=changes)})
    return dataclasses.replace(model, card=card)


def test_a_model_with_no_kind_head_gives_no_kind(tiny_model):
    with open_scorer(replace_network(tiny_model, kind_head=False), "openvino") as scorer:
        assert scorer.score(generate_synthetic_crops(64, 2)).kind_logits is None


def test_each_crop_gets_its_own_reconstruction(tiny_model):
    crops = generate_synthetic_crops(64, 2)
    reconstructions = reconstruct(tiny_model, crops)
    assert (reconstructions.shape, reconstructions.dtype) == (crops.shape, np.uint8)
    assert not np.array_equal(*reconstructions)
    np.testing.assert_array_equal(reconstruct(tiny_model, crops[1:]), reconstructions[1:])
    with pytest.raises(CallguardError, match="no decoder"):
        reconstruct(replace_network(tiny_model, reconstruction=False), crops)


pytestmark = pytest.mark.slow

SCORE = """
import json, sys
from callguard.inference.openvino.scorer import OpenVinoScorer
from callguard.inference.model import Model
from callguard.inference.synthetic_crops import generate_synthetic_crops
from callguard.inference.factory import open_scorer

model = Model.open()
with open_scorer(model, "openvino") as scorer, OpenVinoScorer(model, "fp32") as exact:
    crops = generate_synthetic_crops(model.card.crop.size_px, 3)
    logits = [each.score(crops).logits.tolist() for each in (scorer, exact)]
print(json.dumps([scorer.precision, *logits, sorted({"torch", "onnx"} & sys.modules.keys())]))
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86 CPU")
def test_a_cpu_with_neither_bf16_nor_vnni_scores_in_int8_and_needs_no_torch(live_model):
    avx2_environment = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2", "OV_CPU_MAX_ISA": "AVX2"}
    stdout = subprocess.run([sys.executable, "-c", SCORE], env=avx2_environment, capture_output=True, check=True).stdout
    precision, logits, fp32_logits, heavy_imports = json.loads(stdout)
    assert (precision, heavy_imports) == ("int8", [])
    with OpenVinoScorer(live_model, "fp32") as scorer:
        expected = scorer.score(generate_synthetic_crops(live_model.card.crop.size_px, 3)).logits
    np.testing.assert_allclose(fp32_logits, expected, atol=1e-3)
    np.testing.assert_allclose(logits, expected, atol=0.3)
