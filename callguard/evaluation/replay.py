"""Replays recorded samples through the smoother, under any calibration. Pure logic."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Self

from callguard.analysis.events import State
from callguard.analysis.fusion import Fusion, LogitFuser, to_score
from callguard.analysis.smoother import Smoother, classify_image
from callguard.evaluation.outcomes import ItemResult, Sample
from callguard.inference.card import Calibration
from callguard.inference.model_set import ModelSet


def get_mean_logits(samples: Sequence[Sample]) -> tuple[float | None, float | None]:
    """Return the small and the large model's mean raw logits over the usable `samples`; None where there are none."""
    usable = [sample for sample in samples if not sample.quality_issue]
    small = [sample.logit for sample in usable if sample.logit is not None]
    large = [sample.large_logit for sample in usable if sample.large_logit is not None]
    return fmean(small) if small else None, fmean(large) if large else None


@dataclass(frozen=True)
class Replayer:
    """Replays the small model alone, or both models if `small_calibration` and the fusion `weight` are given.

    Each method's `calibration` is the primary model's: that of the small logit, or else of the fused one.
    """

    small_calibration: Calibration | None = None
    weight: float = 0.0

    @classmethod
    def from_models(cls, models: ModelSet) -> Self:
        """Return the replayer for the cards of `models`."""
        fusion = Fusion.from_card(models.large.card if models.large else None)
        return cls(models.small.card.calibration, fusion.weight) if fusion else cls()

    def get_mean_logit(self, result: ItemResult) -> float | None:
        """Return the mean raw logit, fused or not, of the usable samples of `result`, or None if it has none."""
        small, large = get_mean_logits(result.samples)
        if self.small_calibration is None:
            return small
        return None if small is None or large is None else large + self.weight * small

    def get_frame_scores(self, result: ItemResult, calibration: Calibration) -> list[float]:
        """Return the score of each sample of `result` that has a logit."""
        fuser, scores = LogitFuser(*self._get_arguments(calibration)), []
        for sample in result.samples:
            if sample.large_logit is not None:
                fuser.set_large_logit(sample.time_s, sample.large_logit)
            if sample.logit is not None and math.isfinite(sample.logit):
                scores.append(to_score(fuser.calibrate_logit(sample.time_s, sample.logit).value))
        return scores

    def get_verdict(self, result: ItemResult, calibration: Calibration, min_duration_s: float = 0) -> State:
        """Return the verdict on the most suspect face of `result`, looped to last at least `min_duration_s`."""
        samples = result.samples
        if result.is_image and (logit := self.get_mean_logit(result)) is not None:
            return classify_image(calibration, logit, None)
        if len(samples) < 2:
            return State.CANNOT_TELL
        period_s = (samples[-1].time_s - samples[0].time_s) * len(samples) / (len(samples) - 1)
        smoother = Smoother(*self._get_arguments(calibration))
        for loop_index in range(max(1, math.ceil(min_duration_s / period_s))):
            for time_s, logit, _, quality_issue, large_logit, after_absence in samples:
                smoother.observe(time_s + loop_index * period_s, logit, quality_issue, large_logit, after_absence)
            if smoother.first_warning_s is not None:
                break
        return smoother.verdict

    def _get_arguments(self, calibration: Calibration) -> tuple[Calibration, Fusion | None]:
        if self.small_calibration is None:
            return calibration, None
        return self.small_calibration, Fusion(calibration, self.weight)
