"""Measures a model's int8 ranges, and keeps them only if its scores barely change. Needs no PyTorch."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from callguard.errors import CallguardError
from callguard.faces.crop import CropSpec, crop_face
from callguard.inference.model import Model
from callguard.inference.openvino import int8
from callguard.inference.openvino.graph import compile_graph, read_graph
from callguard.inference.openvino.scorer import OpenVinoScorer
from callguard.inference.scorer import Crops, validate_crops
from callguard.media.file_reader import open_recording
from callguard.media.sampler import sample_frames
from callguard.openvino_loader import openvino

MIN_CROPS = 64
MAX_CROPS = 1024
MAX_LARGE_MODEL_CROPS = 128
"""A large model takes about a second a crop, and scales each token at run time, so it depends less on the ranges."""
BLOCK_SIZE = 16
MAX_ERROR = 0.1
"""Noise of a tenth of the logits' standard deviation adds 1% to their variance, which costs about 0.002 of AUC."""
SKIPPED_LAYER_COUNTS = (0, 2, 6, 16)
"""Numbers of leading layers to leave unquantised, tried in order. The weakest artefacts must pass through them."""


@dataclass(frozen=True)
class Quantisation:
    """The comparison of int8 with fp32, on crops that the ranges were not measured on."""

    crop_count: int
    error: float
    """The root mean square difference of a logit over its standard deviation, for the worse of the two heads."""

    @property
    def is_accepted(self) -> bool:
        """Whether the ranges were written."""
        return self.error <= MAX_ERROR


def calibrate_int8(model: Model, crops: Crops) -> Quantisation:
    """Write `int8.npz` for `model` if int8 agrees with fp32. `crops` are varied real and fake training faces."""
    if len(crops) < MIN_CROPS:
        raise CallguardError(f"Quantising needs at least {MIN_CROPS} faces, and only {len(crops)} were found.")
    if not int8.supports_int8():
        raise CallguardError("Quantising needs an x86 CPU, to check the result.")
    max_count, threads = (MAX_LARGE_MODEL_CROPS, os.cpu_count() or 1) if model.card.companion else (MAX_CROPS, 1)
    crops = validate_crops(crops[np.sort(np.random.default_rng(0).permutation(len(crops))[:max_count])], model)
    # Alternate blocks: adjacent crops may be frames of one video, and the list may be sorted by label.
    is_held_out = np.arange(len(crops)) // BLOCK_SIZE % 2 == 1
    held_out = crops[is_held_out]
    ranges = measure_ranges(model, crops[~is_held_out], threads)

    with OpenVinoScorer(model, "fp32", threads=threads) as reference:
        expected = reference.score(held_out).rows
    for skipped_count in (count for count in SKIPPED_LAYER_COUNTS if count < len(ranges)):
        selected = dict(list(ranges.items())[skipped_count:])
        with OpenVinoScorer(model, "int8", selected, threads) as quantised:
            actual = quantised.score(held_out).rows
        errors = np.sqrt(np.square(actual - expected).mean(axis=1)) / expected.std(axis=1).clip(min=1e-6)
        result = Quantisation(len(held_out), float(errors.max()))
        if result.is_accepted:
            int8.write_ranges(model, selected)
            break
    return result


def measure_ranges(model: Model, crops: Crops, threads: int) -> int8.Ranges:
    """Return the input ranges of each quantisable layer of `model` over `crops`."""
    graph = read_graph(model.weights_path, model.score_outputs, model.card.crop.size_px)
    if not (layers := int8.find_layers(graph)):
        raise CallguardError(f"{model.version} has no layer that can run in int8.")
    reductions = (int8.ops.reduce_min, int8.ops.reduce_max, int8.ops.reduce_mean)
    outputs = [
        int8.ops.concat([reduce(layer.node.input_value(0), layer.position_axes) for reduce in reductions], 0)
        for layer in layers.values()
    ]
    request = compile_graph(openvino.Model(outputs, graph.get_parameters()), threads=threads)
    by_layer = map(np.stack, zip(*(request.infer(crop[None]).to_tuple() for crop in crops), strict=True))
    return {
        name: np.stack([values[:, 0].min(axis=0), values[:, 1].max(axis=0), values[:, 2].mean(axis=0)])
        for name, values in zip(layers, by_layer, strict=True)
    }


def extract_crops(paths: Sequence[Path], crop: CropSpec) -> Crops:
    """Return about `MAX_CROPS` faces cropped by `crop`, in equal numbers from the start of each of `paths`."""
    from callguard.faces.tracker import FaceTracker  # Deferred, so that `calibrate_int8` needs no MediaPipe.

    crops: list[Crops] = []
    with FaceTracker() as tracker:
        for path in paths[:: -(-len(paths) // MAX_CROPS)]:
            tracker.reset()
            target_count = len(crops) + max(1, MAX_CROPS // len(paths))
            with open_recording(path) as recording:
                for frame in sample_frames(recording.frames()):
                    faces = tracker.update(frame.image, frame.time_s)
                    crops += [crop_face(frame.image, face.points, crop) for face in faces]
                    if len(crops) >= target_count:
                        break
    return np.array(crops, np.uint8)
