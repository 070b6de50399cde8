"""Selects the back end for a model."""

from callguard.errors import CallguardError
from callguard.inference.fallback import FallbackScorer
from callguard.inference.model import Model
from callguard.inference.openvino.scorer import OpenVinoScorer, reconstruct
from callguard.inference.scorer import Backend, Scorer, Scores
from callguard.inference.tensorrt.runtime import is_gpu_extra_installed
from callguard.inference.tensorrt.scorer import TensorRtScorer

__all__ = ["Scorer", "Scores", "open_scorer", "reconstruct"]


def open_scorer(model: Model, backend: Backend = "auto", threads: int = 1) -> Scorer:
    """Return a scorer for `model` on `backend`: `openvino` (with `threads` threads), `tensorrt`, `auto` or a function.

    `auto` neither waits for the GPU nor fails because of it. `tensorrt` does both.
    """
    if callable(backend):
        return backend(model)
    match backend:
        case "auto" if is_gpu_extra_installed():
            return FallbackScorer(OpenVinoScorer(model, threads=threads), lambda cancel: TensorRtScorer(model, cancel))
        case "auto" | "openvino":
            return OpenVinoScorer(model, threads=threads)
        case "tensorrt":
            return TensorRtScorer(model)
    raise CallguardError(f"There is no back end named {backend}.")
