"""Loads the face models and the scorers at the same time."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from callguard.faces.tracker import FaceTracker
from callguard.inference.factory import open_scorer
from callguard.inference.model_set import ModelSet
from callguard.inference.scorer import Backend, Scorer


def load_models(
    stack: ExitStack, models: ModelSet, backend: Backend, large_thread_count: int = 1
) -> tuple[FaceTracker, Scorer, Scorer | None]:
    """Return a tracker, and the scorers of the small and the large one of `models`. `stack` closes them."""
    # Loading is mostly native code, so a second thread nearly halves it.
    with ThreadPoolExecutor(1) as executor:
        tracker = executor.submit(lambda: stack.enter_context(FaceTracker()))
        scorer = stack.enter_context(open_scorer(models.small, backend))
        large = models.large
        large_scorer = stack.enter_context(open_scorer(large, backend, large_thread_count)) if large else None
    return tracker.result(), scorer, large_scorer
