import numpy as np
import pytest

from callguard.errors import CallguardError
from callguard.inference.model import Model
from callguard.inference.openvino import int8
from callguard.inference.openvino.graph import compile_graph
from callguard.inference.openvino.scorer import get_precisions
from callguard.openvino_loader import openvino

ops = int8.ops
RANGES = {"layer": np.ones((3, 4), np.float32)}


@pytest.mark.skipif(not int8.supports_int8(), reason="needs an x86 CPU")
@pytest.mark.parametrize("side", [1, 3])
def test_a_convolution_stays_close_with_uneven_dead_and_negative_channels(side):
    rng = np.random.default_rng(side)
    scales = np.append(np.geomspace(0.1, 10, 15), 0).reshape(1, 16, 1, 1)
    pixels = (rng.normal(size=(1, 16, 8, 8)).clip(min=-0.3) * scales).astype(np.float32)
    weights = (rng.normal(size=(8, 16, side, side)) / scales.clip(min=0.1)).astype(np.float16)
    weights[0] = 0

    def run(ranges):
        image = ops.parameter(pixels.shape, np.float32)
        cast = ops.convert(ops.constant(weights, name="layer"), "f32")
        node = ops.convolution(image, cast, [1, 1], [side // 2] * 2, [side // 2] * 2, [1, 1])
        graph = openvino.Model([ops.relu(node)], [image])
        int8.quantise(graph, ranges)
        return compile_graph(graph).infer(pixels)[0]

    reference = run({})
    quantised = run({"layer": np.concatenate([reduce(pixels, axis=(2, 3)) for reduce in (np.min, np.max, np.mean)])})
    assert 0 < np.abs(quantised - reference).mean() < 0.03 * reference.std()


@pytest.mark.slow
def test_ranges_are_dropped_when_the_weights_change(model_copy):
    assert "int8" not in get_precisions(model_copy)
    int8.write_ranges(model_copy, RANGES)
    np.testing.assert_equal(int8.read_ranges(model_copy), RANGES)
    with model_copy.weights_path.open("ab") as file:
        file.write(b"\0")
    assert "int8" not in get_precisions(Model.open(model_copy.directory))


@pytest.mark.slow
@pytest.mark.parametrize("kept_bytes", [0, 3, 200])
def test_damaged_ranges_raise_a_clear_error(model_copy, kept_bytes):
    int8.write_ranges(model_copy, RANGES)
    path = model_copy.directory / int8.RANGES_FILE
    path.write_bytes(path.read_bytes()[:kept_bytes])
    with pytest.raises(CallguardError, match=r"int8\.npz is corrupt"):
        get_precisions(model_copy)


def run_linear_layer(tokens, weights, *, quantised):
    parameter = ops.parameter(tokens.shape, np.float32)
    matrix = ops.convert(ops.constant(weights.astype(np.float16), name="layer"), "f32")
    graph = openvino.Model([ops.relu(ops.matmul(parameter, matrix, False, True))], [parameter])
    ranges = np.concatenate([reduce(tokens, axis=1) for reduce in (np.min, np.max, np.mean)])
    int8.quantise(graph, {"layer": ranges} if quantised else {})
    return compile_graph(graph).infer(tokens)[0]


@pytest.mark.skipif(not int8.supports_int8(), reason="needs an x86 CPU")
def test_a_linear_layer_stays_close_on_ordinary_tokens_beside_a_huge_one():
    rng = np.random.default_rng(0)
    tokens = (rng.normal(size=(1, 200, 64)) * np.geomspace(0.1, 10, 64)).astype(np.float32)
    tokens[0, 0] *= 30
    weights = rng.normal(size=(32, 64))
    expected, actual = (run_linear_layer(tokens, weights, quantised=flag)[0, 1:] for flag in (False, True))
    assert 0 < np.abs(actual - expected).mean() < 0.02 * expected.std()


@pytest.mark.skipif(not int8.supports_int8(), reason="needs an x86 CPU")
def test_a_linear_layer_does_not_overflow_on_maximal_inputs_and_weights():
    tokens = np.ones((1, 64, 64), np.float32) - np.eye(64, dtype=np.float32)
    weights = np.concatenate([np.ones((8, 64)), np.tile([1, 0], (8, 32)), np.tile([0, 1, 1, 0], (8, 16))])
    actual = run_linear_layer(tokens, weights, quantised=True)
    np.testing.assert_allclose(actual, tokens @ weights.T, rtol=0.01)
