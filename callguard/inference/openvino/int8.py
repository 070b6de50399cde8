"""Runs a graph's dense convolutions and transformer layers in int8, given the measured ranges of their inputs.

The weights are quantised at load time, so a model needs only a small file of ranges beside its graph.
"""

import platform
import zipfile
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from callguard.atomic_file import write_atomically
from callguard.errors import CallguardError
from callguard.inference.model import RANGES_FILE, Model
from callguard.inference.openvino.graph import compile_graph
from callguard.openvino_loader import openvino

ops = openvino.opset13

FORMAT_VERSION = 1
MAX_CONVOLUTION_WEIGHT = 63
"""Without VNNI, x86 sums each pair of products in 16 bits, which leaves 7 for a weight. All CPUs get these weights."""
MAX_WEIGHT_PAIR_SUM = 127
"""A linear layer's bound on each weight and on the sum of each adjacent pair. It is tighter for the same overflow."""

Ranges: TypeAlias = dict[str, NDArray[np.float32]]
"""By the name of a layer's weights: three rows, with the minimum, maximum and mean of each input channel."""


class Layer(NamedTuple):
    """A quantisable node. `weights` has the output channels first, and the input channels second."""

    node: Any
    weights: NDArray[np.float16]

    @property
    def position_axes(self) -> list[int]:
        """The axes of the node's input that are neither the batch nor the channels."""
        return [2, 3] if self.weights.ndim == 4 else [1]


def read_ranges(model: Model) -> Ranges | None:
    """Return the ranges of `model`, or None if it has none or they were measured on other weights."""
    path = model.directory / RANGES_FILE
    if not path.exists():
        return None
    try:
        with path.open("rb") as file:
            ranges = dict(np.load(file))
        version, sha256 = ranges.pop("format_version"), ranges.pop("sha256")
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise CallguardError(f"{path} is corrupt: delete it, or run `callguard engine quantise`.") from error
    return ranges if version == FORMAT_VERSION and sha256 == model.sha256 else None


def write_ranges(model: Model, ranges: Ranges) -> None:
    """Store `ranges`, which makes `model` run in int8 on CPUs that support it."""
    arrays: dict[str, Any] = {"format_version": FORMAT_VERSION, "sha256": model.sha256, **ranges}
    with write_atomically(model.directory / RANGES_FILE) as temporary_path:
        np.savez_compressed(temporary_path, **arrays)


def find_layers(graph: Any) -> dict[str, Layer]:
    """Return the layers of `graph` that gain from int8, in execution order, by the name of their weights."""
    layers = {}
    for node in graph.get_ordered_ops():
        if node.get_type_name() not in ("Convolution", "MatMul"):
            continue
        if (source := node.input_value(1).get_node()).get_type_name() != "Convert":
            continue
        constant, input_shape = source.input_value(0).get_node(), node.input_value(0).shape
        if constant.get_type_name() != "Constant" or constant.data.ndim < 2 or min(constant.data.shape[:2]) <= 3:
            continue
        if node.get_type_name() == "Convolution":
            is_worthwhile = input_shape[2] > 1
        else:  # PyTorch's linear layer over a sequence of tokens.
            is_linear = node.get_attributes()["transpose_b"] and len(input_shape) == 3 and input_shape[0] == 1
            is_worthwhile = is_linear and input_shape[2] % 2 == 0
        if is_worthwhile:
            layers[constant.get_friendly_name()] = Layer(node, constant.data)
    return layers


def quantise(graph: Any, ranges: Ranges) -> None:
    """Rewrite, in place, each layer of `graph` that has an entry in `ranges`."""
    for name, (node, weights) in find_layers(graph).items():
        if name in ranges:
            quantise_layer = _quantise_convolution if weights.ndim == 4 else _quantise_linear
            consumers = node.output(0).get_target_inputs()
            output = quantise_layer(node, weights.astype(np.float32), *ranges[name])
            for consumer in consumers:
                consumer.replace_source_output(output.output(0))
    graph.validate_nodes_and_infer_types()


def _quantise_convolution(node: Any, weights: Any, low: Any, high: Any, mean: Any) -> Any:
    """Return the replacement for the convolution `node`, with one static input step per channel."""
    low, high = np.minimum(low, 0), np.maximum(high, 0)
    smoothing = _compute_smoothing(weights, low, high)
    minimum, maximum = (low / smoothing).min(), (high / smoothing).max()
    common_step = max(maximum - minimum, 1e-6) / 255
    zero_point = round(-minimum / common_step)
    step = (smoothing * common_step).astype(np.float32).reshape(1, -1, 1, 1)
    bounds = np.array([-zero_point, 255 - zero_point], np.float32)
    # The convolution reads the integers themselves, and each channel's step is folded into the weights.
    node.input(0).replace_source_output(
        ops.fake_quantize(node.input_value(0), bounds[0] * step, bounds[1] * step, *bounds, 256).output(0)
    )
    weights = weights * step
    scale = _get_row_maxima(weights) / np.float32(MAX_CONVOLUTION_WEIGHT)
    integers = np.round(weights / scale)
    node.input(1).replace_source_output(_create_int8_weights(integers, scale).output(0))
    # Rounding the weights shifts each output's mean. Correcting that is free, and removes most of the logit's bias.
    bias = (weights - integers * scale).sum(axis=(2, 3)) @ (mean / step.ravel())
    return ops.add(node, bias.reshape(1, -1, 1, 1))


def _quantise_linear(node: Any, weights: Any, low: Any, high: Any, mean: Any) -> Any:
    """Return the replacement for the matrix product `node`. Each token is scaled to its own range at run time.

    Static ranges would lose too much: a few of a vision transformer's tokens are far larger than the others.
    """
    smoothing = _compute_smoothing(weights, low, high).astype(np.float32)
    tokens = ops.multiply(ops.subtract(node.input_value(0), mean), 1 / smoothing)
    zero, one = np.float32(0), np.float32(1)
    minimum = ops.reduce_min(tokens, [2], keep_dims=True)
    span = ops.maximum(ops.subtract(ops.reduce_max(tokens, [2], keep_dims=True), minimum), np.float32(1e-6))
    normalised = ops.multiply(ops.subtract(tokens, minimum), ops.divide(one, span))

    smoothed = weights * smoothing
    peak = np.maximum(_get_row_maxima(smoothed), _get_row_maxima(smoothed[:, ::2] + smoothed[:, 1::2]))
    scale = peak / np.float32(MAX_WEIGHT_PAIR_SUM)
    integers = np.round(smoothed / scale)
    # A 1 x 1 convolution, since without VNNI OpenVINO's int8 matrix product is no faster than its fp32 one.
    token_count = node.input_value(0).shape[1]
    image = ops.transpose(ops.reshape(normalised, [1, 1, token_count, -1], False), [0, 3, 1, 2])
    kernel = _create_int8_weights(integers[..., None, None], scale[..., None, None] / 255)
    image = ops.fake_quantize(image, zero, one, zero, np.float32(255), 256)
    image = ops.convolution(image, kernel, [1, 1], [0, 0], [0, 0], [1, 1])
    product = ops.reshape(ops.transpose(image, [0, 2, 3, 1]), [1, token_count, -1], False)
    offset = ops.multiply(minimum, integers.sum(axis=1) * scale.ravel())
    return ops.add(ops.add(ops.multiply(product, span), offset), weights @ mean)


def _create_int8_weights(integers: Any, scale: Any) -> Any:
    return ops.multiply(ops.convert(openvino.op.Constant(integers.astype(np.int8)), "f32"), scale)


def _compute_smoothing(weights: Any, low: Any, high: Any) -> Any:
    """Return a divisor for each input channel, whose ranges differ a hundredfold.

    As in SmoothQuant (Xiao et al., 2023), half of that difference, in logarithms, moves into the weights.
    """
    span = np.maximum(high - low, 1e-3 * (high - low).max() + 1e-12)
    weight_range = np.abs(weights / _get_row_maxima(weights)).max(axis=(0, *range(2, weights.ndim))).clip(min=1e-4)
    return np.sqrt(span / weight_range)


def _get_row_maxima(weights: Any) -> Any:
    return np.abs(weights).max(axis=tuple(range(1, weights.ndim)), keepdims=True).clip(min=1e-20)


@cache
def supports_int8() -> bool:
    """Return whether this CPU sums int8 products without overflow in the worst case."""
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return False  # Elsewhere OpenVINO may only emulate int8, which is slower.
    shape, ones = (1, 64, 4, 4), np.ones(64, np.float32)
    image = ops.parameter(shape, np.float32)
    weights = np.ones((16, 64, 1, 1), np.float32)
    node = ops.convolution(image, weights, [1, 1], [0, 0], [0, 0], [1, 1])
    graph = openvino.Model([_quantise_convolution(node, weights, 0 * ones, ones, ones)], [image])
    return bool(np.allclose(compile_graph(graph).infer(np.ones(shape, np.float32))[0], 64, rtol=1e-3))
