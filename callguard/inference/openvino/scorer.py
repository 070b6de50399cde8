"""The CPU back end, on OpenVINO."""

import io
from contextlib import suppress
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from callguard.errors import CallguardError
from callguard.inference.cache import CacheEntry, hash_file, lock_path
from callguard.inference.model import FEATURES, RANGES_FILE, RECONSTRUCTION, Model
from callguard.inference.openvino import int8
from callguard.inference.openvino.graph import compile_graph, create_config, has_bf16, read_graph
from callguard.inference.scorer import Crops, Logits, Scorer, validate_crops
from callguard.openvino_loader import openvino

Precision: TypeAlias = Literal["fp32", "bf16", "int8"]

_COMPILED_VERSION = 1
"""Increment it when a change to `int8` or `graph` invalidates cached compiled models."""


def get_precisions(model: Model) -> list[Precision]:
    """Return the precisions in which this CPU can run `model`, fastest first."""
    is_supported: dict[Precision, bool] = {
        "int8": int8.read_ranges(model) is not None and int8.supports_int8(),
        "bf16": has_bf16(),
        "fp32": True,
    }
    return [precision for precision in is_supported if is_supported[precision]]


class OpenVinoScorer(Scorer):
    """Scores one crop at a time: a batch is no faster on one core, and would make results depend on the batch."""

    def __init__(
        self, model: Model, precision: Precision | None = None, ranges: int8.Ranges | None = None, threads: int = 1
    ) -> None:
        """`precision` is one of `get_precisions(model)`, by default the first. `ranges` override the model's own."""
        super().__init__(model)
        self.precision = precision or get_precisions(model)[0]
        self._bf16, self._threads = self.precision != "fp32" and has_bf16(), threads
        # Quantising at least doubles the time to start. The floating-point forms compile as fast as they would load.
        is_cacheable = self.precision == "int8" and ranges is None
        self._request = self._load_or_compile() if is_cacheable else self._compile(ranges)
        # Views of the request's own memory: passing and fetching arrays on each call would add 3% to the time.
        self._input = self._request.get_input_tensor().data[0]
        self._outputs = [tensor.data for tensor in self._request.output_tensors]

    @property
    def description(self) -> str:
        return f"OpenVINO {self.precision} on the CPU"

    def _get_output_names(self) -> list[str]:
        return self.model.score_outputs

    def _compile(self, ranges: int8.Ranges | None = None) -> Any:
        model = self.model
        graph = read_graph(model.weights_path, self._get_output_names(), model.card.crop.size_px)
        if self.precision == "int8":
            ranges = ranges or int8.read_ranges(model)
            if ranges is None:
                raise CallguardError(f"{model.directory} has no int8 ranges: run `callguard engine quantise`.")
            int8.quantise(graph, ranges)
        return compile_graph(graph, bf16=self._bf16, threads=self._threads)

    def _load_or_compile(self) -> Any:
        model, core = self.model, openvino.Core()
        device = [core.get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
        graph_key = (hash_file(model.directory / RANGES_FILE), model.card.crop.size_px, self._get_output_names())
        key = repr((_COMPILED_VERSION, graph_key, openvino.get_version(), device, self._bf16))
        entry = CacheEntry.from_key(key, ".openvino", model.cache_directory)
        with lock_path(entry.path):
            if (compiled := entry.read()) is None:
                request = self._compile()
                request.get_compiled_model().export_model(exported := io.BytesIO())
                with suppress(CallguardError):  # A read-only cache only makes the next start slower.
                    entry.write(exported.getvalue())
                return request
        config = create_config(bf16=self._bf16, threads=self._threads)
        return core.import_model(compiled, "CPU", config).create_infer_request()

    def _infer(self, crop: Crops) -> list[float]:
        self._input[:] = crop
        self._request.infer(share_outputs=True)
        return [output[0] for output in self._outputs[: len(self.model.score_outputs)]]

    def _run(self, crops: Crops) -> Logits:
        return np.array([self._infer(crop) for crop in crops], np.float32).T

    def close(self) -> None:
        self._request, self._input, self._outputs = None, None, []


class FeatureRecordingScorer(OpenVinoScorer):
    """Also records the input of the model's last layer for each crop, for refitting that layer."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._features: dict[float, NDArray[np.float32]] = {}

    def take_features(self) -> dict[float, NDArray[np.float32]]:
        """Return the features recorded since the last call, by the logit that they produced."""
        features, self._features = self._features, {}
        return features

    def _get_output_names(self) -> list[str]:
        return [*self.model.score_outputs, FEATURES]

    def _infer(self, crop: Crops) -> list[float]:
        logits = super()._infer(crop)
        self._features[float(logits[0])] = self._outputs[-1][0].copy()
        return logits


def reconstruct(model: Model, crops: Crops) -> Crops:
    """Return the decoder's reconstruction of each of `crops`. Each call compiles `model`."""
    if not model.card.network.reconstruction:
        raise CallguardError(f"The model {model.card.name} has no decoder, so it makes no reconstruction.")
    crops = validate_crops(crops, model)
    request = compile_graph(read_graph(model.weights_path, [RECONSTRUCTION], model.card.crop.size_px))
    reconstructions = np.empty_like(crops)
    for index, crop in enumerate(crops):
        reconstructions[index] = request.infer(crop[None])[0][0]
    return reconstructions
