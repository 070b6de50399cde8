"""Times each model, back end, precision and batch size, beside PyTorch eager and ONNX Runtime.

A sample is one call of `Scorer.score`, from uint8 crops in host memory to logits in host memory. On the CPU
everything runs on one thread. The scorers are interleaved, so that a load spike affects them equally.
A model that has no weights is timed with random ones. Needs the `dev` extra.
"""

import os
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
import torch
from support import report as reporting

from callguard.errors import CallguardError
from callguard.inference.model import CROPS, DEFAULT_MODEL, LARGE_MODEL, Model
from callguard.inference.openvino import int8
from callguard.inference.openvino.graph import create_config, read_graph
from callguard.inference.openvino.scorer import OpenVinoScorer, get_precisions
from callguard.inference.scorer import Crops, Logits, Scorer
from callguard.inference.synthetic_crops import generate_synthetic_crops
from callguard.inference.tensorrt.fp16 import load_scoring_graph
from callguard.inference.tensorrt.scorer import TensorRtScorer
from callguard.openvino_loader import openvino
from callguard.recce.scorer import TorchScorer
from callguard.training.checkpoint_import import export_untrained_model

GPU_TARGETS_MS = {"recce-live": 1, "recce-large": 3, "recce-xception": 2}
DEFAULT_MODELS = [Path("recce-live"), Path("recce-xception")]
ROUND_COUNT = 5
GPU_WARM_UP_S = 4.0


class OnnxRuntimeScorer(Scorer):
    """The baseline, on the same graph pruned to the same outputs."""

    description = "ONNX Runtime fp32 on the CPU"

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        graph = load_scoring_graph(model).SerializeToString()
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])

    def _run(self, crops: Crops) -> Logits:
        return np.stack(self._session.run(None, {CROPS: crops}))

    def close(self) -> None:
        del self._session


class DynamicQuantisationScorer(Scorer):
    """The baseline for a transformer: int8 weights, with OpenVINO's own quantisation of activations in groups of 64."""

    description = "OpenVINO's dynamic int8 on the CPU"

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        graph, ops = read_graph(model.weights_path, model.score_outputs, model.card.crop.size_px), int8.ops
        for node, weights in int8.find_layers(graph).values():
            if weights.ndim == 2:
                scale = np.abs(weights).max(axis=1, keepdims=True).astype(np.float32).clip(min=1e-20) / 127
                integers = ops.convert(ops.constant((np.round(weights / scale) + 128).astype(np.uint8)), "f32")
                zero_point = ops.convert(ops.constant(np.full(scale.shape, 128, np.uint8)), "f32")
                node.input(1).replace_source_output(ops.multiply(ops.subtract(integers, zero_point), scale).output(0))
        config = create_config() | {"DYNAMIC_QUANTIZATION_GROUP_SIZE": 64}
        self._request = openvino.Core().compile_model(graph, "CPU", config).create_infer_request()

    def _run(self, crops: Crops) -> Logits:
        return np.concatenate([np.stack(self._request.infer(crop[None]).to_tuple()) for crop in crops], axis=1)

    def close(self) -> None:
        del self._request


def open_scorers(model: Model, device: str) -> list[Scorer]:
    """Return the scorers of `model` on `device`: PyTorch eager first, and callguard's default last."""
    if device == "cpu":
        openvino_scorers = [OpenVinoScorer(model, precision) for precision in reversed(get_precisions(model))]
        dynamic = [DynamicQuantisationScorer(model)] if model.card.network.is_vit else []
        return [TorchScorer(model), OnnxRuntimeScorer(model), *dynamic, *openvino_scorers]
    if not torch.cuda.is_available():
        raise CallguardError("PyTorch sees no GPU.")
    torch.backends.cudnn.benchmark = True
    eager = TorchScorer(model, "cuda", torch.float16)
    try:
        return [eager, TensorRtScorer(model)]
    except CallguardError as error:
        print(f"TensorRT is skipped. {error}", file=sys.stderr)
        return [eager]


def time_interleaved(scorers: list[Scorer], crops: Crops, seconds: float) -> list[list[tuple[float, float]]]:
    """Return, for each of `scorers`, the wall time and CPU time in ms of each call on `crops` within `seconds`."""
    samples: list[list[tuple[float, float]]] = [[] for _ in scorers]
    for _ in range(ROUND_COUNT):
        for scorer, scorer_samples in zip(scorers, samples, strict=True):
            scorer.score(crops)  # Not timed: it tunes kernels for this shape, and fills the caches.
            end_s = time.perf_counter() + seconds / ROUND_COUNT
            while (start_s := time.perf_counter()) < end_s:
                start_cpu_s = time.process_time()
                scorer.score(crops)
                scorer_samples.append(
                    (1000 * (time.perf_counter() - start_s), 1000 * (time.process_time() - start_cpu_s))
                )
    return samples


def measure_latency(report: reporting.Report, model: Model, device: str, batches: list[int], seconds: float) -> None:
    name = model.card.name.removesuffix("-untrained")
    with ExitStack() as stack:
        scorers = [stack.enter_context(scorer) for scorer in open_scorers(model, device)]
        reference = stack.enter_context(OpenVinoScorer(model, "fp32"))
        for batch in batches:
            crops = generate_synthetic_crops(model.card.crop.size_px, batch)
            if device == "gpu":  # TensorRT-RTX compiles kernels for a new shape in the background.
                time_interleaved(scorers[1:], crops, GPU_WARM_UP_S)
            expected = reference.score(crops).logits
            rows = [
                report.add(
                    {"model": model.card.name, "back_end": scorer.description, "batch": batch},
                    [wall_ms for wall_ms, _ in samples],
                    cpu_ms_a_face=statistics.median(cpu_ms for _, cpu_ms in samples) / batch,
                    logit_gap=float(np.abs(scorer.score(crops).logits - expected).max()),
                )
                for scorer, samples in zip(scorers, time_interleaved(scorers, crops, seconds), strict=True)
            ]
            times = [row["cpu_ms_a_face" if device == "cpu" else "p50_ms"] for row in rows]
            for row, time_ms in zip(rows, times, strict=True):
                row["times_eager"] = times[0] / time_ms
            if batch == 1 and device == "cpu" and name in (DEFAULT_MODEL, LARGE_MODEL):
                report.add_target(f"{name}: times PyTorch eager", times[0] / times[-1], at_least=3)
                report.add_target(f"{name}: times ONNX Runtime fp32", times[1] / times[-1], at_least=2)
                if model.card.network.is_vit:
                    report.add_target(f"{name}: times OpenVINO's dynamic int8", times[2] / times[-1], at_least=2)
            if batch == 1 and device == "gpu" and len(rows) > 1 and name in GPU_TARGETS_MS:
                report.add_target(f"{name}: ms at batch 1", times[-1], at_most=GPU_TARGETS_MS[name])
                report.add_target(f"{name}: times PyTorch eager fp16", times[0] / times[-1], at_least=3)


def compare_auc(report: reporting.Report, model: Model, device: str, corpus: Path) -> None:
    """Add to `report` each lower precision's change in AUC on the test videos of `corpus`, by mean logit."""
    # Deferred, so that timing needs no MediaPipe.
    from sklearn.metrics import roc_auc_score

    from callguard.evaluation.corpus import read_items
    from callguard.media.file_discovery import VIDEO_SUFFIXES
    from callguard.training.quantisation import extract_crops

    with ExitStack() as stack:
        quantised = (
            [TensorRtScorer(model)]
            if device == "gpu"
            else [OpenVinoScorer(model, precision) for precision in get_precisions(model)[:-1]]
        )
        scorers = [stack.enter_context(scorer) for scorer in [OpenVinoScorer(model, "fp32"), *quantised]]
        labels, logits = [], []
        for item in read_items(corpus):
            is_test_video = item.split == "test" and item.path.suffix.lower() in VIDEO_SUFFIXES
            if is_test_video and len(crops := extract_crops([item.path], model.card.crop)):
                labels.append(item.fake)
                logits.append([scorer.score(crops).logits.mean() for scorer in scorers])
        if len(set(labels)) < 2:
            raise CallguardError(f"{corpus} needs both real and fake videos in its test split.")
        reference_auc, *other_aucs = (roc_auc_score(labels, column) for column in np.transpose(logits))
        for scorer, auc in zip(quantised, other_aucs, strict=True):
            label = f"{model.card.name}: change in AUC on {len(labels)} videos, {scorer.description}"
            report.add_target(label, auc - reference_auc, at_least=-0.005, at_most=0.005)


def main() -> None:
    parser = reporting.create_parser(__doc__)
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--model", type=Path, nargs="+", default=DEFAULT_MODELS, metavar="DIRECTORY")
    parser.add_argument("--batch", type=int, nargs="+", help="default: 1 4 on the CPU, 1 4 16 64 on a GPU")
    parser.add_argument("--seconds", type=float, default=2.0, help="for each row")
    parser.add_argument("--corpus", type=Path, help="also compare each precision's AUC on these labelled videos")
    options = parser.parse_args()
    batches = options.batch or ([1, 4] if options.device == "cpu" else [1, 4, 16, 64])

    torch.set_num_threads(1)
    report = reporting.Report(
        "Scoring face crops", reporting.describe_machine(["torch", "onnxruntime", "openvino", "pycuda"])
    )
    if options.device == "gpu" and torch.cuda.is_available():
        report.machine["gpu"] = torch.cuda.get_device_name()
    for directory in options.model:
        with tempfile.TemporaryDirectory() as temporary_directory:
            model = Model.open_metadata(directory)
            if not model.stored_graph_path.is_file():
                model = export_untrained_model(model, Path(temporary_directory))
            else:
                model = Model.open(directory)
                if options.corpus:
                    compare_auc(report, model, options.device, options.corpus)
            measure_latency(report, model, options.device, batches, options.seconds)
    report.write_output(options)


if __name__ == "__main__":
    reporting.run_main(main)
