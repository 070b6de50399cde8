import itertools
import math

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from callguard.analysis.events import State
from callguard.analysis.fusion import SMALL_MODEL_EXCESS, CalibratedLogit, Fusion
from callguard.analysis.smoother import (
    BIN_S,
    INCONCLUSIVE_REASON,
    INSUFFICIENT_COVERAGE_REASON,
    Smoother,
    classify_image,
    get_calibrated_score,
)
from callguard.inference.card import Calibration
from callguard.media.frame import Frame
from callguard.media.sampler import Sampler

CALIBRATION = Calibration(suspect_above=0.5, no_signs_below=0.2)
FUSION = Fusion(CALIBRATION, weight=0.5)
FAKE, REAL, BETWEEN = 4.0, -4.0, -0.5
PIXELS = {True: np.ones((2, 2, 3), np.uint8), False: np.zeros((2, 2, 3), np.uint8)}
tracks = st.lists(
    st.tuples(
        st.floats(0.01, 1.5), st.floats(-6, 6), st.sampled_from([None] * 4 + ["dark"]), st.none() | st.floats(-6, 6)
    )
)


def replay_segments(*segments, rate=5, calibration=CALIBRATION):
    """Return a smoother fed with consecutive (seconds, logit) or (seconds, logit, quality_issue) `segments`."""
    smoother = Smoother(calibration)
    samples = (sample for seconds, *sample in segments for _ in range(round(seconds * rate)))
    for index, sample in enumerate(samples):
        smoother.observe(index / rate, *sample)
    return smoother


def replay_fused(duration_s, small_logit, get_large_logit, interval_s=1):
    """Return a smoother fed with `small_logit` at 5 Hz and `get_large_logit(time_s)` every `interval_s`."""
    smoother = Smoother(CALIBRATION, FUSION)
    for index in range(duration_s * 5):
        large_logit = None if index % (interval_s * 5) else get_large_logit(index / 5)
        smoother.observe(index / 5, small_logit, None, large_logit)
    return smoother


def stream_frames(frames, seed=0):
    """Sample a live stream of (seconds on screen, is_fake, timestamp) `frames`.

    Yield the state after each frame's arrival, with the fraction of the time so far for which a fake was on screen.
    """
    sampler, smoother, arrival_s, fake_s = Sampler(seed), Smoother(CALIBRATION), 0.0, 0.0
    for duration_s, is_fake, timestamp_s in frames:
        if sample := sampler.offer(Frame(PIXELS[is_fake], timestamp_s, arrival_s=arrival_s)):
            smoother.observe(sample.display_time_s, FAKE if sample.source.any() else -20.0)
        yield smoother.state, fake_s / (arrival_s or 1)
        arrival_s, fake_s = arrival_s + duration_s, fake_s + duration_s * is_fake


@pytest.mark.parametrize("rate", [1, 2, 5, 12, 30, 60])
def test_a_clear_fake_warns_after_two_seconds_at_any_rate(rate):
    assert replay_segments((6, FAKE), rate=rate).first_warning_s == pytest.approx(2.0)


@pytest.mark.parametrize("rate", [2, 5, 30])
def test_a_marginal_fake_warns_later(rate):
    assert replay_segments((20, 0.25), rate=rate).first_warning_s == pytest.approx(8.0)


def test_a_fake_that_starts_late_is_detected_and_scores_high():
    smoother = replay_segments((600, REAL), (4, FAKE), (60, REAL))
    assert 601.7 <= smoother.first_warning_s <= 602.6
    assert (smoother.state, smoother.verdict) == (State.NO_SIGNS, State.SUSPECT)
    assert smoother.overall_score > 0.95


@pytest.mark.parametrize("logit", [-0.01, -1.3])
def test_a_score_between_the_thresholds_is_inconclusive(logit):
    smoother = replay_segments((600, logit), rate=2)
    assert (smoother.state, smoother.verdict, smoother.is_inconclusive) == (State.CANNOT_TELL, State.CANNOT_TELL, True)
    assert smoother.reason == smoother.verdict_reason == INCONCLUSIVE_REASON


def test_a_score_just_below_the_lower_threshold_is_no_signs():
    smoother = replay_segments((10, -1.45))
    assert (smoother.state, smoother.verdict, smoother.reason) == (State.NO_SIGNS, State.NO_SIGNS, None)
    assert smoother.mean_score == pytest.approx(get_calibrated_score(CALIBRATION, -1.45))


def test_a_long_clean_run_does_not_mask_an_inconclusive_segment():
    smoother = replay_segments((600, REAL), (12, -0.1))
    assert (smoother.state, smoother.verdict) == (State.CANNOT_TELL, State.CANNOT_TELL)


@pytest.mark.parametrize(
    "cycle",
    [
        [(0.3, False, 0.3), (2.5, True, 2.5)],
        [(1, True, 1), (1, True, 1), (1, False, 1)],
        [(0.03, False, 0.87), (0.87, True, 0.03)],
    ],
    ids=["held frames", "one frame a second", "false timestamps"],
)
def test_a_fake_that_is_interleaved_with_real_frames_warns(cycle):
    durations_s, labels, timestamp_steps_s = zip(*cycle * 10, strict=True)
    frames = zip(durations_s, labels, itertools.accumulate(timestamp_steps_s, initial=0), strict=False)
    states = [state for state, _ in stream_frames(frames)]
    assert State.SUSPECT in states and State.NO_SIGNS not in states


@settings(max_examples=80)
@given(
    st.lists(
        st.tuples(st.floats(0.001, 0.3) | st.floats(0.3, 10), st.booleans(), st.integers(1, 40)), min_size=1, max_size=6
    ),
    st.floats(-1e6, 1e6),
    st.integers(0, 1000),
)
def test_a_face_that_is_fake_for_most_of_its_time_on_screen_is_never_no_signs(runs, timestamp_step_s, seed):
    cycle = [(duration_s, is_fake) for duration_s, is_fake, count in runs for _ in range(count)]
    assume(any(is_fake for _, is_fake in cycle))
    frames = (
        (*frame, index * timestamp_step_s) for index, frame in zip(range(400), itertools.cycle(cycle), strict=False)
    )
    for state, fake_fraction in stream_frames(frames, seed):
        assert state is not State.NO_SIGNS or fake_fraction < 0.55


@given(st.lists(st.floats(0.01, 3), min_size=1, max_size=80), st.integers(0, 79))
def test_one_outlier_never_warns_however_long_it_is_on_screen(gaps_s, outlier_index):
    smoother = Smoother(CALIBRATION)
    for index, time_s in enumerate(itertools.accumulate(gaps_s)):
        smoother.observe(time_s, 1e6 if index == outlier_index else 0.0)
    assert smoother.first_warning_s is None


def test_time_out_of_view_is_not_credited_to_the_last_sample():
    smoother = Smoother(CALIBRATION)
    for time_s in range(0, 12, 2):
        smoother.observe(time_s, FAKE, after_absence=True)
    assert (smoother.state, smoother.scored_s) == (State.CHECKING, pytest.approx(1))


@given(tracks, st.floats(0.01, 0.99), st.floats(0.01, 0.99))
def test_a_lower_threshold_warns_whenever_a_higher_one_does(track, one, other):
    calibrations = (Calibration(suspect_above=threshold) for threshold in sorted([one, other]))
    low, high = (Smoother(CALIBRATION, Fusion(calibration, 0.5)) for calibration in calibrations)
    time_s = 0.0
    for gap_s, *sample in track:
        time_s += gap_s
        low.observe(time_s, *sample)
        high.observe(time_s, *sample)
        assert low.has_warning >= high.has_warning


def test_a_warning_outlasts_low_quality_and_an_absence():
    smoother = replay_segments((3, FAKE), (600, REAL, "dark"))
    assert smoother.state is State.SUSPECT
    assert smoother.observe(5000, REAL) is State.SUSPECT


def test_a_warning_clears_after_ten_seconds_and_no_signs_waits_for_a_real_majority():
    assert replay_segments((60, FAKE), (9, REAL)).state is State.SUSPECT
    assert replay_segments((60, FAKE), (11, REAL)).state is State.CANNOT_TELL
    assert replay_segments((60, FAKE), (61, REAL)).state is State.NO_SIGNS


def test_a_fake_that_is_blurred_every_other_second_is_detected():
    assert replay_segments(*[(1, FAKE), (1, REAL, "blurred")] * 4).has_warning


def test_a_low_quality_face_is_no_evidence_but_has_a_score():
    smoother = replay_segments((30, FAKE, "dark"))
    assert (smoother.state, smoother.verdict) == (State.CANNOT_TELL, State.CANNOT_TELL)
    assert (smoother.reason, smoother.verdict_reason, smoother.scored_s) == ("dark", "dark", 0)
    assert smoother.overall_score == pytest.approx(get_calibrated_score(CALIBRATION, FAKE))


def test_one_low_quality_frame_does_not_change_the_state():
    assert replay_segments((5, REAL), (0.2, None, "blurred")).state is State.NO_SIGNS
    assert replay_segments((5, REAL), (1.2, None, "blurred")).state is State.CANNOT_TELL


def test_no_signs_needs_coverage():
    assert replay_segments((1, REAL)).state is State.CHECKING
    assert replay_segments((1, REAL)).verdict_reason == INSUFFICIENT_COVERAGE_REASON
    assert replay_segments((5, REAL), (60, REAL, "dark")).verdict is State.CANNOT_TELL


def test_a_short_clip_scores_its_calibrated_mean_logit():
    smoother = replay_segments((3, -2.0), (3.2, 6.0), calibration=Calibration(slope=0.5, intercept=-1))
    assert smoother.overall_score == pytest.approx(0.5)


def test_invalid_samples_are_ignored():
    smoother = replay_segments((3, REAL), (0.2, math.nan), (0.2, math.inf))
    for _ in range(100):
        smoother.observe(1.0, FAKE)
    assert smoother.verdict is State.NO_SIGNS
    assert smoother.overall_score == pytest.approx(get_calibrated_score(CALIBRATION, REAL))


def test_an_image_is_classified_by_both_thresholds():
    states = [classify_image(CALIBRATION, logit, None) for logit in (0.1, BETWEEN, REAL)]
    assert states == [State.SUSPECT, State.CANNOT_TELL, State.NO_SIGNS]
    assert classify_image(CALIBRATION, FAKE, "dark") is State.CANNOT_TELL


def test_a_fake_that_only_the_large_model_detects_warns_within_five_seconds():
    start_s, latency_s = 20.1, 1  # The worst case: just after the frame that is being scored.
    smoother = replay_fused(30, REAL, lambda time_s: FAKE if time_s - latency_s >= start_s else REAL)
    assert start_s < smoother.first_warning_s <= start_s + 5


@pytest.mark.parametrize("interval_s", [3, 10, 25])
def test_sparse_large_scores_are_not_outvoted(interval_s):
    smoother = replay_fused(4 * interval_s, REAL, lambda _: FAKE, interval_s)
    assert smoother.has_warning and smoother.first_warning_s <= interval_s + 1


@pytest.mark.parametrize("interval_s", [1, 10, 100])
def test_one_large_outlier_never_warns(interval_s):
    smoother = replay_fused(200, REAL, lambda time_s: 1e6 if time_s == 100 else REAL, interval_s)
    assert smoother.first_warning_s is None


def test_a_stale_large_score_does_not_mask_the_small_model():
    assert replay_fused(10, FAKE, lambda _: -20.0, interval_s=20).first_warning_s <= 4


def test_the_large_calibration_applies_until_the_large_score_expires():
    assert replay_fused(20, BETWEEN, lambda _: REAL, interval_s=100).state is State.NO_SIGNS
    assert replay_fused(60, BETWEEN, lambda _: REAL, interval_s=100).state is State.CANNOT_TELL
    assert replay_fused(5, 2.0, lambda _: -3.0).score == pytest.approx(get_calibrated_score(CALIBRATION, -2.0))


def replay_sampled(seed, is_fake, duration_s, *, skips):
    """Return a smoother fed with samples of 30 frames a second, and the times of those that it needed."""
    smoother, sampler, times_s = Smoother(CALIBRATION), Sampler(seed), []
    for index in range(duration_s * 30):
        frame = sampler.offer(Frame(PIXELS[False], index / 30))
        if frame and (not skips or smoother.needs_sample(frame.time_s)):
            smoother.observe(frame.time_s, FAKE if is_fake(frame.time_s) else REAL)
            times_s.append(frame.time_s)
    return smoother, times_s


def test_a_settled_face_needs_half_of_the_samples():
    smoother, times_s = replay_sampled(0, lambda _: False, 30, skips=True)
    assert smoother.state is State.NO_SIGNS
    assert sum(time_s < 10 for time_s in times_s) == pytest.approx(50, abs=3)
    assert sum(time_s >= 10 for time_s in times_s) == pytest.approx(50, abs=4)


def test_skipping_samples_barely_delays_a_warning():
    delays_s = []
    for seed in range(60):
        skipping, dense = (
            replay_sampled(seed, lambda time_s, start_s=12 + seed / 50: time_s > start_s, 18, skips=skips)[0]
            for skips in (True, False)
        )
        delays_s.append(skipping.first_warning_s - dense.first_warning_s)
    assert np.mean(delays_s) < 0.1
    assert np.abs(delays_s).max() < BIN_S + 0.3  # Evidence is counted when a bin closes.


@pytest.mark.parametrize("period_s", [0.2, 0.3, 0.4, 0.8])
def test_a_settled_face_cannot_hide_a_fake_in_the_skipped_samples(period_s):
    for seed in range(10):
        smoother, _ = replay_sampled(
            seed, lambda time_s: time_s > 12 and time_s % period_s > period_s / 3, 24, skips=True
        )
        assert smoother.state is not State.NO_SIGNS


@pytest.mark.parametrize(("excess", "should_warn"), [(-0.1, False), (1, True)])
def test_a_fresh_large_score_masks_the_small_model_only_near_its_threshold(excess, should_warn):
    threshold = -CalibratedLogit.from_raw(CALIBRATION, 0).suspect_margin
    small_logit = (threshold + SMALL_MODEL_EXCESS + excess) / CALIBRATION.slope
    assert replay_fused(10, small_logit, lambda time_s: -20).has_warning == should_warn
