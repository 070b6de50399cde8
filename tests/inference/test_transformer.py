"""A miniature vision transformer from the real exporter, on each back end."""

import numpy as np
import onnx
import pytest

from callguard.faces.crop import CropSpec
from callguard.inference.card import Card, Companion, NetworkSpec
from callguard.inference.model import BatchProfile, Model
from callguard.inference.openvino import int8
from callguard.inference.openvino.scorer import FeatureRecordingScorer, OpenVinoScorer
from callguard.inference.synthetic_crops import generate_synthetic_crops
from callguard.inference.tensorrt.fp16 import convert_to_fp16
from callguard.inference.tensorrt.plan_cache import build_plan
from callguard.training.checkpoint_import import export_untrained_model
from callguard.training.quantisation import measure_ranges

pytestmark = pytest.mark.slow

BLOCK_COUNT = 5
CROPS = generate_synthetic_crops(160, 12)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    directory = tmp_path_factory.mktemp("transformer")
    network = NetworkSpec(encoder="test_vit", encoder_blocks=BLOCK_COUNT, kind_head=True)
    card = Card(name="transformer", network=network, crop=CropSpec(size_px=160), companion=Companion())
    return export_untrained_model(Model(directory, card, BatchProfile(max_batch=4)), directory)


@pytest.mark.skipif(not int8.supports_int8(), reason="needs an x86 CPU")
def test_every_linear_layer_runs_in_int8_and_the_next_start_loads_the_compiled_model(model, monkeypatch):
    ranges = measure_ranges(model, CROPS[:8], 1)
    assert sum(name.startswith("encoder.blocks.") for name in ranges) == 4 * BLOCK_COUNT
    int8.write_ranges(model, ranges)
    with OpenVinoScorer(model, "fp32") as reference, OpenVinoScorer(model) as quantised:
        expected, actual = reference.score(CROPS).logits, quantised.score(CROPS).logits
    assert 0 < (actual - expected).std() < 0.2 * expected.std()

    monkeypatch.delattr(int8, "quantise")
    with OpenVinoScorer(model, threads=2) as cached:
        np.testing.assert_allclose(cached.score(CROPS).logits, actual, atol=0.05 * expected.std())


def test_the_features_are_the_input_of_the_last_layer(model):
    tensors = {each.name: onnx.numpy_helper.to_array(each) for each in onnx.load(model.weights_path).graph.initializer}
    with FeatureRecordingScorer(model) as scorer:
        (logit,) = scorer.score(CROPS[:1]).logits
        features = scorer.take_features()[float(logit)]
    assert (tensors["fc.weight"] @ features + tensors["fc.bias"]).item() == pytest.approx(logit, rel=0.02, abs=2e-3)


@pytest.mark.usefixtures("require_tensorrt")
def test_it_compiles_with_tensorrt_in_fp16(model):
    graph = convert_to_fp16(model)
    onnx.checker.check_model(graph, full_check=True)
    assert [output.name for output in graph.graph.output] == ["scores"]
    assert len(build_plan(model, None)) > 0.5 * graph.ByteSize()
