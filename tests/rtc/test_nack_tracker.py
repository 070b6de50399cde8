from callguard.rtc.nack_tracker import LOSS_TIMEOUT_S, MAX_MISSING, NackTracker


def test_nacks_repeat_at_intervals_until_the_timeout():
    tracker = NackTracker()
    assert [tracker.accept(number, 0) for number in (65534, 1)] == [65534, 65537]
    assert tracker.collect_nacks(0) == [65535, 65536]
    assert tracker.collect_nacks(0.01) == []
    assert [tracker.accept(0, 0.05) for _ in range(2)] == [65536, None]
    assert tracker.collect_nacks(0.2) == [65535]
    assert tracker.collect_nacks(LOSS_TIMEOUT_S) == []
    assert tracker.accept(65535, LOSS_TIMEOUT_S) is None


def test_memory_is_bounded_however_much_is_lost():
    tracker = NackTracker()
    for count in range(2000):
        tracker.accept(count * 97 & 0xFFFF, 0)
        assert len(tracker.missing) <= MAX_MISSING


def test_nacks_wait_for_the_observed_reordering_delay():
    tracker = NackTracker()
    for number, now_s in [(1, 1.0), (3, 1.0), (2, 1.03), (5, 2.0)]:
        tracker.accept(number, now_s)
    assert (tracker.collect_nacks(2.02), tracker.collect_nacks(2.04)) == ([], [4])
