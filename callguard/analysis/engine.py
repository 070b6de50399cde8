"""The loaded models that all pipelines of one thread share."""

import time
from collections.abc import Sequence
from contextlib import ExitStack

from callguard.analysis.events import Event, FaceReport
from callguard.analysis.loading import load_models
from callguard.analysis.pipeline import Pipeline, process_batch
from callguard.inference.model_set import ModelSet
from callguard.inference.scorer import Backend, Crops, Logits, Scorer
from callguard.media.frame import Frame


class _TimedScorer(Scorer):
    """Accumulates the time that `scorer` takes in `elapsed_s`."""

    def __init__(self, scorer: Scorer) -> None:
        super().__init__(scorer.model)
        self.elapsed_s = 0.0
        self._scorer = scorer

    @property
    def description(self) -> str:
        return self._scorer.description

    def _run(self, crops: Crops) -> Logits:
        start_s = time.perf_counter()
        rows = self._scorer.score(crops).rows
        self.elapsed_s += time.perf_counter() - start_s
        return rows

    def close(self) -> None:
        self._scorer.close()


class Engine:
    """One scorer and one set of face models, for any number of pipelines. Use it from one thread.

    With `is_offline`, it also loads the large model, and runs it synchronously by media time. Otherwise the caller
    scores each pipeline's `take_large_request()` elsewhere.
    """

    def __init__(self, models: ModelSet, backend: Backend, *, is_offline: bool = False) -> None:
        self.stage_durations_s: dict[str, float] = {}
        """The time that the last batch spent in `track` and, if it had a face to score, in `score`."""
        self._models = models
        loaded_models = models if is_offline else ModelSet(models.small)
        with ExitStack() as stack:
            self._tracker, scorer, self._large_scorer = load_models(stack, loaded_models, backend)
            self._scorer = _TimedScorer(scorer)
            self._resources = stack.pop_all()

    def open_pipeline(
        self, name: str, gallery: bool, warned_faces: Sequence[FaceReport] = (), first_face_id: int = 1
    ) -> Pipeline:
        """Return a pipeline that shares this engine's models. It resumes `warned_faces` from an earlier pipeline."""
        return Pipeline(
            name,
            self._models.small.card,
            large_card=self._models.large.card if self._models.large else None,
            gallery=gallery,
            warned=warned_faces,
            first_id=first_face_id,
            tracker=self._tracker.clone(),
        )

    def process_batch(self, frames: Sequence[tuple[Pipeline, Frame]]) -> list[Event]:
        """Analyse each of `frames` in its pipeline, scoring all faces as one batch, and return the events."""
        self._scorer.elapsed_s, start_s = 0.0, time.perf_counter()
        events = process_batch(frames, self._scorer, self._large_scorer)
        self.stage_durations_s = {"track": time.perf_counter() - start_s - self._scorer.elapsed_s}
        if self._scorer.elapsed_s:
            self.stage_durations_s["score"] = self._scorer.elapsed_s
        return events

    def close(self) -> None:
        """Release the models."""
        self._resources.close()
