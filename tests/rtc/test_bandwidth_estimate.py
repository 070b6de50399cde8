"""The bandwidth estimate around a pause in the video."""

import pytest

from callguard.rtc.bandwidth_estimate import BandwidthEstimate


def make_paused_estimate(after_s):
    """Return an estimate that falls from 2,000 to 800 at 10 s, is paused until 20 s, and reports 500 meanwhile."""
    estimate = BandwidthEstimate(default_bps=3000)
    assert [estimate.update(*each) for each in ((2000, 0), (1200, 10), (800, 10.2))] == [False, True, True]
    estimate.pause(10 + after_s, until_s=20)
    estimate.update(500, 19)
    return estimate


def test_the_default_applies_before_the_first_report():
    estimate = BandwidthEstimate(default_bps=3000)
    estimate.pause(1, until_s=2)
    assert estimate.bitrate_bps == 3000


@pytest.mark.parametrize(("after_s", "expected_bps"), [(0.4, 500), (1.1, 800), (5, 500)])
def test_only_a_converged_recent_estimate_survives_a_pause(after_s, expected_bps):
    assert make_paused_estimate(after_s).bitrate_bps == expected_bps


@pytest.mark.parametrize(("reported", "expected_bps"), [(600, 800), (900, 900), (400, 400)])
def test_the_lower_bound_holds_until_the_estimate_exceeds_it_or_falls(reported, expected_bps):
    estimate = make_paused_estimate(1.1)
    estimate.update(reported, 21)
    assert estimate.bitrate_bps == expected_bps


def test_a_second_pause_clears_the_lower_bound():
    estimate = make_paused_estimate(1.1)
    estimate.pause(21, until_s=25)
    assert estimate.bitrate_bps == 500
