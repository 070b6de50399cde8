import numpy as np
import onnx
import pytest
import torch
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from callguard.inference.openvino.scorer import OpenVinoScorer
from callguard.inference.synthetic_crops import generate_synthetic_crops
from callguard.inference.tensorrt.fp16 import convert_to_fp16
from callguard.inference.tensorrt.self_test import ABSOLUTE_TOLERANCE, RELATIVE_TOLERANCE

pytestmark = pytest.mark.slow


class Conv(OpRun):
    """Sums in fp32 and rounds the result to fp16, as a tensor core does. ONNX's own takes minutes."""

    def _run(self, x, w, b=None, *, group, pads, strides, dilations, **_):
        assert pads[:2] == pads[2:]
        tensors = [None if array is None else torch.tensor(array).float() for array in (x, w, b)]
        return (torch.nn.functional.conv2d(*tensors, strides, pads[:2], dilations, group).numpy().astype(x.dtype),)


class MaxPool(OpRun):
    def _run(self, x, *, kernel_shape, pads, strides, **_):
        pooled = torch.nn.functional.max_pool2d(torch.tensor(x).float(), kernel_shape, strides, pads[:2])
        return (pooled.numpy().astype(x.dtype),)


class AveragePool(OpRun):
    def _run(self, x, *, kernel_shape, strides, **_):
        return (torch.nn.functional.avg_pool2d(torch.tensor(x).float(), kernel_shape, strides).numpy().astype(x.dtype),)


class Resize(OpRun):
    def _run(self, x, roi, scales, *, mode, **_):
        assert (mode, scales.tolist()) == ("nearest", [1, 1, 2, 2])
        return (x.repeat(2, axis=2).repeat(2, axis=3),)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # ONNX's sigmoid computes both branches, and one overflows.
@pytest.mark.parametrize("fixture", ["live_model", "xception_model"])
def test_the_graph_is_fp16_throughout_and_would_pass_the_gpus_check(fixture, request):
    model = request.getfixturevalue(fixture)
    graph = convert_to_fp16(model)
    onnx.checker.check_model(graph, full_check=True)
    assert "BatchNormalization" not in {node.op_type for node in graph.graph.node}

    crops = generate_synthetic_crops(model.card.crop.size_px, 5)
    evaluator = ReferenceEvaluator(graph, new_ops=[Conv, MaxPool, AveragePool, Resize])
    actual = []
    for crop in crops:
        values = evaluator.run(None, {"crops": crop[None]}, intermediate=True)
        actual.append(values.pop("scores")[0])
    computed = {values[name].dtype for node in graph.graph.node for name in node.output if name in values}
    assert {dtype for dtype in computed if dtype.kind == "f"} == {np.dtype(np.float16)}

    with OpenVinoScorer(model, "fp32") as cpu:
        expected = cpu.score(crops).rows.T
    # Half of the GPU's tolerance, since it sums in another order.
    np.testing.assert_allclose(actual, expected, atol=ABSOLUTE_TOLERANCE / 2, rtol=RELATIVE_TOLERANCE / 2)
