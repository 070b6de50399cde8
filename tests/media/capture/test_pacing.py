import pytest
from hypothesis import given
from hypothesis import strategies as st

from callguard.media.capture.pacing import MAX_GAP_S, LagLimiter, RealTimePacer


def simulate_reader(decode_s, clock_rate=1.0):
    """Return each decoded frame's latency over two minutes at 30 frames a second, with a keyframe each second."""
    limiter, now_s, delays_s = LagLimiter(), 0.0, []
    for index in range(3600):
        sent_s = index / 30
        blocked_s, now_s = max(0, sent_s - now_s), max(now_s, sent_s)
        if not limiter.should_drop(sent_s * clock_rate, now_s, blocked_s, is_keyframe=index % 30 == 0):
            now_s += decode_s
            delays_s.append(now_s - sent_s)
    return delays_s


@given(st.floats(0.035, 0.3))
def test_delay_does_not_grow_on_a_machine_too_slow_to_decode(decode_s):
    delays_s = simulate_reader(decode_s)
    assert max(delays_s) < 1.5
    assert len(delays_s) * decode_s > 30


@given(st.floats(0, 0.025), st.floats(0, 2))
def test_a_reader_that_keeps_up_drops_nothing_whatever_the_senders_clock(decode_s, clock_rate):
    assert len(simulate_reader(decode_s, clock_rate)) == 3600


def test_a_recording_plays_in_real_time_and_skips_timestamp_jumps():
    pacer = RealTimePacer()
    delays_s = [
        pacer.get_delay_s(*times)
        for times in [(7, 100), (7.5, 100.1), (7.5 + 9 * MAX_GAP_S, 100.5), (0, 101), (1, 101)]
    ]
    assert delays_s == pytest.approx([0, 0.4, 0, 0, 1])
