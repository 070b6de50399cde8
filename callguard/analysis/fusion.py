"""Combines the small model's logit with the large model's latest one. Pure logic on media time."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from callguard.inference.card import Calibration, Card

LARGE_EVIDENCE_SPAN_S = 1.5
"""How long one large score adds evidence for a warning. It is less than a warning needs, so one outlier raises none."""
SMALL_MODEL_EXCESS = 0.4
"""In calibrated logits. Beside a fresh large logit, the small one adds evidence from this far above its own threshold,
so that the large model cannot mask a forgery that only the small one detects. No real validation clip reaches it when
clean, beautified or in a poor call, and 1 of 150 does in dim light."""
LARGE_SCORE_TTL_S = 30.0
"""After this long the small model's own calibration applies again."""


@dataclass(frozen=True)
class Fusion:
    """The fused logit is `large + weight * small`, and `calibration` is the large card's."""

    calibration: Calibration
    weight: float

    @classmethod
    def from_card(cls, large_card: Card | None) -> Fusion | None:
        """Return the fusion that `large_card` describes, or None without a card."""
        if large_card is None:
            return None
        return cls(large_card.calibration, large_card.companion.weight if large_card.companion else 0.0)

    def fuse_logits(self, small_logit: float, large_logit: float) -> float:
        """Return the raw fused logit."""
        return large_logit + self.weight * small_logit


@dataclass(frozen=True)
class CalibratedLogit:
    """One sample as log odds of a forgery, and its signed distances above the two thresholds."""

    value: float
    suspect_margin: float
    no_signs_margin: float

    @classmethod
    def from_raw(cls, calibration: Calibration, logit: float) -> CalibratedLogit:
        """Return the raw `logit` under `calibration`."""
        value = calibration.slope * logit + calibration.intercept
        lower = min(calibration.no_signs_below, calibration.suspect_above)
        return cls(value, value - _to_log_odds(calibration.suspect_above), value - _to_log_odds(lower))


def to_score(log_odds: float) -> float:
    """Return the sigmoid of `log_odds`."""
    return 1 / (1 + math.exp(min(-log_odds, 700.0)))


def _to_log_odds(score: float) -> float:
    return math.log(score / (1 - score))


class LogitFuser:
    """Holds one face's latest large logit, and fuses it with each small logit until the next one arrives."""

    def __init__(self, calibration: Calibration, fusion: Fusion | None) -> None:
        self._calibration, self._fusion = calibration, fusion
        self._large_logit = 0.0
        self._large_time_s = -math.inf

    def set_large_logit(self, time_s: float, logit: float) -> None:
        """Store the raw large `logit` that arrived at `time_s`, unless it is not finite."""
        if self._fusion and math.isfinite(logit):
            self._large_logit, self._large_time_s = logit, time_s

    def has_large_logit(self, time_s: float) -> bool:
        """Return whether a large logit counts at `time_s`."""
        return time_s - self._large_time_s < LARGE_SCORE_TTL_S

    def calibrate_logit(self, time_s: float, logit: float) -> CalibratedLogit:
        """Return the small model's raw `logit` at `time_s`, fused if there is a large logit, and calibrated."""
        small = CalibratedLogit.from_raw(self._calibration, logit)
        if not self._fusion or not self.has_large_logit(time_s):
            return small
        fused = CalibratedLogit.from_raw(self._fusion.calibration, self._fusion.fuse_logits(logit, self._large_logit))
        if time_s - self._large_time_s < LARGE_EVIDENCE_SPAN_S:
            return replace(fused, suspect_margin=max(fused.suspect_margin, small.suspect_margin - SMALL_MODEL_EXCESS))
        # An older large logit adds no evidence and cannot mask the small model, but a high one keeps the small model
        # from draining the evidence before the next large logit arrives.
        suspect_margin = max(small.suspect_margin, min(fused.suspect_margin, 0.0))
        return CalibratedLogit(fused.value, suspect_margin, fused.no_signs_margin)
