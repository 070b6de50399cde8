"""Classifies one face from its noisy scores. Pure logic on media time.

A sample is weighted by how long its frame stayed on screen, which is known when the next sample arrives.

- `suspect` needs evidence. Samples are pooled into bins of time; a bin above `suspect_above` adds evidence and a bin
  below it removes some, both capped, so that neither one frame nor one second can decide. Whether a warning is raised,
  and how soon, is monotone in `suspect_above`.
- `no_signs` needs a mean score below `no_signs_below`, and little time on screen above `suspect_above`.
- Anything between the two is `cannot_tell`.

    smoother = Smoother(calibration, fusion)
    for each in measurements:
        smoother.observe(each.time_s, each.logit, each.quality_issue, each.large_logit, each.after_absence)
    smoother.verdict, smoother.overall_score, smoother.first_warning_s
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from callguard.analysis.averages import ExponentialMean, MaxWindowMean, WeightedMean
from callguard.analysis.events import State
from callguard.analysis.fusion import CalibratedLogit, Fusion, LogitFuser, to_score

if TYPE_CHECKING:
    from callguard.inference.card import Calibration

BIN_S = 0.5
"""A bin whose mean is one calibrated logit above the threshold adds its whole length to the evidence."""
MAX_MARGIN = 2.0
"""In calibrated logits. One outlier must not fill, or empty, its bin."""
WARNING_EVIDENCE_S = 2.0
MAX_EVIDENCE_S = 5.0
CLEARING_RATE = 0.5
"""An open warning's evidence drains at this relative rate, and it clears only at zero: after 4 to 10 s."""
EVIDENCE_DECAY_RATE = 0.05
"""Evidence lost per second without a usable sample. An open warning loses none."""

NOMINAL_SAMPLE_SPAN_S = 0.2
"""The interval credited to the last sample before an absence, whose true time on screen is unknown."""
MAX_SAMPLE_SPAN_S = 1.0
"""Longest interval for which one sample adds evidence or coverage."""
MAX_SCREEN_TIME_S = 30.0
"""Longest interval for which one sample counts in the means. A longer gap is a paused stream, not a held frame."""

SCORE_TIME_CONSTANT_S = 1.0
"""Of the live score, and of the fraction of samples with a quality issue."""
NO_SIGNS_TIME_CONSTANT_S = 3.0
NO_SIGNS_HYSTERESIS = 0.3
"""In calibrated logits: a face at `no_signs` keeps that state until its mean is this far above the lower threshold."""
MAX_RECENT_SUSPECT_FRACTION = 0.25
MAX_TOTAL_SUSPECT_FRACTION = 0.5
"""`no_signs` needs less than these fractions of the time on screen above `suspect_above`: lately, and overall."""
WINDOW_S = 8.0
"""The overall score is the mean of the worst window of this length."""

SETTLING_S = 10.0
SETTLED_MIN_GAP_S = 0.28
"""After `SETTLING_S` with no sample above `suspect_above`, one that follows sooner than this is not needed. That is
every other one, and a sample above `suspect_above` restores the full rate. It also stands for the one that was skipped
before it, so that a warning is not delayed."""

INSUFFICIENT_COVERAGE_REASON = "the face was not seen well for long enough"
INCONCLUSIVE_REASON = "the result is inconclusive: use Verify now, or confirm who this is another way"
NO_SCORE_REASON = "the model gave no score"
_EPSILON_S = 1e-6


def get_calibrated_score(calibration: Calibration, logit: float) -> float:
    """Return the raw `logit` as a score from 0 to 1."""
    return to_score(CalibratedLogit.from_raw(calibration, logit).value)


def classify_image(calibration: Calibration, logit: float, quality_issue: str | None) -> State:
    """Return the state of a face in a single image, from its one raw `logit`."""
    sample = CalibratedLogit.from_raw(calibration, logit)
    if not quality_issue and sample.suspect_margin > 0:
        return State.SUSPECT
    return State.NO_SIGNS if not quality_issue and sample.no_signs_margin < 0 else State.CANNOT_TELL


def has_enough_coverage(scored_s: float, seen_s: float) -> bool:
    """Return whether `scored_s` is long enough for a warning, and is at least half of `seen_s`."""
    return scored_s + _EPSILON_S >= max(WARNING_EVIDENCE_S, seen_s / 2)


class Smoother:
    """The evidence about one face.

    `calibration` is the small model's, and `fusion` describes the large model, if one is in use. `has_warning` resumes
    a warning that was raised on an earlier stream.
    """

    def __init__(self, calibration: Calibration, fusion: Fusion | None = None, *, has_warning: bool = False) -> None:
        self.has_warning = has_warning
        self.first_warning_s: float | None = None
        self.seen_s = 0.0
        self.scored_s = 0.0
        """Seconds on screen without a quality issue."""
        self._calibration = calibration
        self.fuser = LogitFuser(calibration, fusion)
        self._time_s: float | None = None
        self._sample: CalibratedLogit | None = None
        """The latest sample, if it is usable. It is weighted when the next one arrives."""
        self._evidence_s = MAX_EVIDENCE_S if has_warning else 0.0
        self._bin_sum = self._bin_s = self._clean_s = 0.0
        self._last_issue: str | None = None
        self._is_low_quality = self._is_below_lower_threshold = False
        self._issue_fraction = ExponentialMean(SCORE_TIME_CONSTANT_S)
        self._live_logit = ExponentialMean(SCORE_TIME_CONSTANT_S)
        self._recent_margin = ExponentialMean(NO_SIGNS_TIME_CONSTANT_S)
        self._recent_suspect_fraction = ExponentialMean(NO_SIGNS_TIME_CONSTANT_S)
        self._total_logit, self._total_margin = WeightedMean(), WeightedMean()
        self._total_suspect_fraction = WeightedMean()
        self._usable_window, self._any_window = MaxWindowMean(WINDOW_S), MaxWindowMean(WINDOW_S)
        self._midpoint_window = MaxWindowMean(WINDOW_S)
        self._peak_warning_score = 0.0

    def observe(
        self,
        time_s: float,
        logit: float | None = None,
        quality_issue: str | None = None,
        large_logit: float | None = None,
        after_absence: bool = False,
    ) -> State:
        """Add one sample, and return the state. A sample whose `time_s` is not later than the last is ignored.

        `logit` is the small model's raw logit, and `large_logit` a raw large one that has arrived since the last
        sample. With a `quality_issue` they are no evidence, and only give a score to a face that has no other.
        `after_absence` says that the face left the view since the last sample.
        """
        if self._time_s is not None and time_s <= self._time_s:
            return self.state
        if self.is_settled and self._time_s and logit and self.fuser.calibrate_logit(time_s, logit).suspect_margin > 0:
            time_s -= min(NOMINAL_SAMPLE_SPAN_S, (time_s - self._time_s) / 2)
        gap_s, self._time_s = 0.0 if self._time_s is None else time_s - self._time_s, time_s
        self._credit_sample(min(gap_s, NOMINAL_SAMPLE_SPAN_S if after_absence else MAX_SCREEN_TIME_S), gap_s)

        if large_logit is not None:
            self.fuser.set_large_logit(time_s, large_logit)
        weight_s = min(gap_s, MAX_SAMPLE_SPAN_S) or NOMINAL_SAMPLE_SPAN_S
        self._sample = None
        if logit is None or not math.isfinite(logit):
            quality_issue = quality_issue or NO_SCORE_REASON
        else:
            sample = self.fuser.calibrate_logit(time_s, logit)
            self._any_window.add(sample.value, weight_s)
            if not quality_issue:
                self._sample = sample
                self._live_logit.add(sample.value, weight_s)
                if self.has_warning:
                    self._peak_warning_score = max(self._peak_warning_score, self.score or 0.0)
        is_clean = self._sample and self._sample.suspect_margin < 0 and not (after_absence or self._evidence_s)
        self._clean_s = self._clean_s + weight_s if is_clean else 0.0
        self._last_issue = quality_issue or self._last_issue
        self._issue_fraction.add(bool(quality_issue), weight_s)
        self._is_low_quality = self._issue_fraction.mean > (0.35 if self._is_low_quality else 0.55)
        return self.state

    def needs_sample(self, time_s: float) -> bool:
        """Return whether the frame at `time_s` should be scored."""
        return self._time_s is None or not self.is_settled or time_s - self._time_s >= SETTLED_MIN_GAP_S

    @property
    def is_settled(self) -> bool:
        """Whether every sample of the last `SETTLING_S` was usable, and below `suspect_above`."""
        return self._clean_s >= SETTLING_S

    @property
    def state(self) -> State:
        """The live state."""
        if self.has_warning:
            return State.SUSPECT
        if self._is_low_quality or self.is_inconclusive:
            return State.CANNOT_TELL
        return State.NO_SIGNS if self.scored_s + _EPSILON_S >= WARNING_EVIDENCE_S else State.CHECKING

    @property
    def is_inconclusive(self) -> bool:
        """Whether the face has been scored for long enough, and qualifies for neither `no_signs` nor a warning."""
        if self.has_warning or self._is_low_quality or self.scored_s + _EPSILON_S < WARNING_EVIDENCE_S:
            return False
        return (
            not self._is_below_lower_threshold
            or self._evidence_s >= WARNING_EVIDENCE_S / 2
            or self._recent_suspect_fraction.mean >= MAX_RECENT_SUSPECT_FRACTION
            or self._total_suspect_fraction.mean >= MAX_TOTAL_SUSPECT_FRACTION
        )

    @property
    def reason(self) -> str | None:
        """Why the live state is `cannot_tell`; or the quality issue of a face whose warning is open."""
        if self._is_low_quality:
            return self._last_issue
        return INCONCLUSIVE_REASON if self.is_inconclusive else None

    @property
    def score(self) -> float | None:
        """The score of the last seconds of usable samples."""
        return to_score(self._live_logit.mean) if self._live_logit.weight else None

    @property
    def mean_score(self) -> float | None:
        """The score of the time-weighted mean of all usable samples. The lower threshold applies to it."""
        return to_score(self._total_logit.mean) if self._total_logit.weight else None

    @property
    def overall_score(self) -> float | None:
        """The score of the whole track: that of its mean if it is short, and else that of its worst window."""
        window = self._usable_window if self.scored_s >= WARNING_EVIDENCE_S else self._any_window
        if not window.weight:
            return None
        score = to_score(window.mean)
        return max(score, self._peak_warning_score) if self.scored_s > WINDOW_S else score

    @property
    def verdict_reason(self) -> str | None:
        """Why the whole track, if it raised no warning, is not `no_signs`."""
        if not has_enough_coverage(self.scored_s, self.seen_s):
            is_mostly_unusable = self.scored_s <= self.seen_s / 2
            return self._last_issue if is_mostly_unusable and self._last_issue else INSUFFICIENT_COVERAGE_REASON
        # Some window of a long real recording exceeds the lower threshold by chance, so windows get a higher limit.
        is_inconclusive = (
            self._total_margin.mean >= 0
            or self._midpoint_window.mean >= 0
            or self._total_suspect_fraction.mean >= MAX_RECENT_SUSPECT_FRACTION
        )
        return INCONCLUSIVE_REASON if is_inconclusive else None

    @property
    def verdict(self) -> State:
        """The state of the whole track so far. It is never `checking`."""
        if self.has_warning or self.first_warning_s is not None:
            return State.SUSPECT
        return State.CANNOT_TELL if self.verdict_reason else State.NO_SIGNS

    def get_suspect_margin(self, logit: float) -> float:
        """Return how far the small model's raw `logit`, unfused, is above its `suspect_above`, in calibrated logits."""
        return CalibratedLogit.from_raw(self._calibration, logit).suspect_margin

    def _credit_sample(self, screen_time_s: float, gap_s: float) -> None:
        """Weight the previous sample, which was on screen for `screen_time_s` of the `gap_s` since it was taken."""
        sample, span_s = self._sample, min(screen_time_s, MAX_SAMPLE_SPAN_S)
        self.seen_s += span_s
        if not self.has_warning:
            unusable_s = gap_s - screen_time_s if sample else gap_s
            self._evidence_s = max(0.0, self._evidence_s - EVIDENCE_DECAY_RATE * unusable_s)
        if sample is None:
            return
        self.scored_s += span_s
        for average, value in (
            (self._usable_window, sample.value),
            (self._total_logit, sample.value),
            (self._total_margin, sample.no_signs_margin),
            (self._recent_margin, sample.no_signs_margin),
            (self._midpoint_window, (sample.no_signs_margin + sample.suspect_margin) / 2),
            (self._total_suspect_fraction, sample.suspect_margin > 0),
            (self._recent_suspect_fraction, sample.suspect_margin > 0),
        ):
            average.add(value, screen_time_s)
        was_no_signs = self._is_below_lower_threshold and self.scored_s - span_s + _EPSILON_S >= WARNING_EVIDENCE_S
        self._is_below_lower_threshold = self._recent_margin.mean < NO_SIGNS_HYSTERESIS * was_no_signs
        self._fill_bins(min(max(sample.suspect_margin, -MAX_MARGIN), MAX_MARGIN), span_s)

    def _fill_bins(self, margin: float, length_s: float) -> None:
        while length_s > 0:
            step_s = min(length_s, BIN_S - self._bin_s)
            length_s -= step_s
            self._bin_s += step_s
            self._bin_sum += margin * step_s
            if self._bin_s + _EPSILON_S >= BIN_S:
                self._add_evidence(min(max(self._bin_sum, -BIN_S), BIN_S))
                self._bin_sum = self._bin_s = 0.0

    def _add_evidence(self, amount_s: float) -> None:
        if self.has_warning and amount_s < 0:
            amount_s *= CLEARING_RATE
        self._evidence_s = min(max(self._evidence_s + amount_s, 0.0), MAX_EVIDENCE_S)
        self.has_warning = self._evidence_s > (0 if self.has_warning else WARNING_EVIDENCE_S - _EPSILON_S)
        if self.has_warning and self.first_warning_s is None:
            self.first_warning_s = self._time_s
