import pytest

from callguard.analysis.events import HealthCode
from callguard.analysis.health import HealthMonitor

HEALTHY = (12, 30, 5)


def get_code_changes(*intervals):
    """Return each change of code over `intervals` of (seconds, frames a second, analyses a second, *initial calls)."""
    monitor, tick, codes = HealthMonitor(0), 0, [None]
    for duration_s, frame_rate, analysis_rate, *methods in intervals:
        for method in methods:
            method(monitor, tick / 30)
        for _ in range(duration_s * 30):
            tick += 1
            if frame_rate and tick % (30 // frame_rate) == 0:
                monitor.record_frame(tick / 30)
            if analysis_rate and tick % (30 // analysis_rate) == 0:
                monitor.record_analysis(tick / 30)
            if (code := monitor.get_code(tick / 30)) != codes[-1]:
                codes.append(code)
    return codes[1:]


@pytest.mark.parametrize("interval", [(30, 1, 1), (30, 30, 3), (2, 0, 0), (60, 0, 0, HealthMonitor.record_pause)])
def test_a_healthy_stream_has_no_code(interval):
    assert get_code_changes(HEALTHY, interval, HEALTHY) == []


def test_a_stall_lasts_until_a_frame_is_analysed():
    assert get_code_changes(HEALTHY, (9, 0, 0), (1, 30, 0)) == [HealthCode.STALLED]
    assert get_code_changes(HEALTHY, (9, 0, 0), HEALTHY) == [HealthCode.STALLED, None]
    assert get_code_changes((10, 0, 0)) == [HealthCode.STALLED]


@pytest.mark.parametrize(
    "episode",
    [[(20, 30, 2)], [(3, 30, 0), (5, 30, 5)] * 6, [(4, 2, 0), (1, 2, 2)] * 8],
    ids=["steady", "bursts", "2 fps"],
)
def test_an_episode_of_load_is_reported_once(episode):
    assert get_code_changes(HEALTHY, *episode, HEALTHY) == [HealthCode.SLOWED, None]


def test_long_gaps_escalate_once():
    codes = get_code_changes(HEALTHY, *[(8, 30, 0), (1, 30, 5)] * 5, HEALTHY)
    assert codes == [HealthCode.SLOWED, HealthCode.OVERLOADED, HealthCode.SLOWED, None]


def test_a_backlog_takes_precedence_over_damage():
    interval = (2, 30, 0, HealthMonitor.record_damage, HealthMonitor.record_backlog)
    assert get_code_changes(HEALTHY, *[interval] * 5) == [HealthCode.SLOWED, HealthCode.OVERLOADED]


def test_occasional_decodable_frames_do_not_hide_packet_loss():
    assert get_code_changes(HEALTHY, *[(2, 30, 1, HealthMonitor.record_damage)] * 5) == [HealthCode.PACKET_LOSS]


def test_a_claimed_pause_does_not_hide_undecodable_video():
    interval = (1, 30, 0, HealthMonitor.record_pause, HealthMonitor.record_damage)
    assert get_code_changes(*[interval] * 5) == [HealthCode.UNDECODABLE]
