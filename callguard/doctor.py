"""Tests each of callguard's dependencies. The imports are inside the checks, since any of them may fail."""

import ctypes
import importlib.metadata
import os
import platform
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from callguard.errors import LIBRARIES, CallguardError, format_error, format_missing_libraries

MEDIAPIPE_VERSION = "0.10.33"
"""The last release that sends no usage metrics."""


@dataclass(frozen=True)
class CheckResult:
    """`absent` is an optional component that is unavailable; `broken` prevents callguard from guarding a call."""

    name: str
    state: Literal["ok", "absent", "broken"]
    detail: str


def run_checks(model: Path | None = None) -> Iterator[CheckResult]:
    """Yield the result of each check, for the models that the `--model` value `model` selects."""
    checks: list[tuple[str, Callable[[], str], Literal["absent", "broken"]]] = [
        ("Machine", _describe_machine, "broken"),
        ("System libraries", _check_libraries, "broken"),
        ("Video", _check_decoders, "broken"),
        ("Faces", _check_face_tracker, "broken"),
        ("Model", lambda: _check_small_model(model), "broken"),
        ("Large model", lambda: _check_large_model(model), "absent"),
        ("CPU", lambda: _measure_latency(model, "openvino"), "broken"),
        ("GPU", lambda: _measure_latency(model, "tensorrt"), "absent"),
        ("Training", _check_training_packages, "absent"),
    ]
    for name, check, failure_state in checks:
        try:
            result = CheckResult(name, "ok", check())
        except Exception as error:  # One failure must not prevent the remaining checks.
            result = CheckResult(name, failure_state, format_error(error))
        yield result


def _describe_machine() -> str:
    return f"{platform.system()} on {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"


def _check_libraries() -> str:
    if sys.platform != "linux":
        return "none needed"
    missing = []
    for library in LIBRARIES:
        try:
            ctypes.CDLL(library)
        except OSError:
            missing.append(library)
    if missing:
        raise CallguardError(format_missing_libraries(missing))
    return ", ".join(LIBRARIES)


def _check_decoders() -> str:
    import aiortc
    import av

    for codec in ("vp8", "h264"):
        av.CodecContext.create(codec, "r").open()
    return f"VP8 and H.264 decoders open (PyAV {av.__version__}, aiortc {aiortc.__version__})"


def _check_face_tracker() -> str:
    version = importlib.metadata.version("mediapipe")
    if version != MEDIAPIPE_VERSION:
        raise CallguardError(
            f"MediaPipe {version} may send usage metrics to Google: run `pip install mediapipe=={MEDIAPIPE_VERSION}`."
        )
    from callguard.faces.tracker import FaceTracker
    from callguard.inference.synthetic_crops import generate_synthetic_crops

    with FaceTracker() as tracker:
        tracker.update(generate_synthetic_crops(256, 1)[0], 0.0)
    return f"the detector and the mesh load (MediaPipe {version})"


def _check_small_model(name: Path | None) -> str:
    from callguard.inference.model_set import ModelSet

    model = ModelSet.open(name).small
    return f"{model.version} in {model.directory}"


def _check_large_model(name: Path | None) -> str:
    from callguard.inference.model_set import ModelSet

    models = ModelSet.open(name)
    if models.large is None:
        raise CallguardError(models.hint or f"--model {name} selects a small model alone.")
    return f"{models.large.version} in {models.large.directory}"


def _measure_latency(name: Path | None, backend: str) -> str:
    from callguard.inference.factory import open_scorer
    from callguard.inference.model_set import ModelSet
    from callguard.inference.synthetic_crops import generate_synthetic_crops

    descriptions = []
    for model, crop_count in zip(ModelSet.open(name).members, (9, 3), strict=False):
        times_ms = []
        with open_scorer(model, backend) as scorer:
            for crop in generate_synthetic_crops(model.card.crop.size_px, crop_count):
                start_s = time.perf_counter()
                scorer.score(crop[None])
                times_ms.append(1000 * (time.perf_counter() - start_s))
            median_ms = statistics.median(times_ms)
            descriptions.append(f"{model.card.name}: {scorer.description} scores a face in {median_ms:.1f} ms")
    return "; ".join(descriptions)


def _check_training_packages() -> str:
    try:
        return ", ".join(f"{name} {importlib.metadata.version(name)}" for name in ("torch", "timm", "onnxscript"))
    except importlib.metadata.PackageNotFoundError as error:
        raise CallguardError(
            "To train or fine-tune models, install callguard with its `train` extra. Recalibrating works without it."
        ) from error
