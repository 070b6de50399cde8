import pytest
from hypothesis import given
from hypothesis import strategies as st

from callguard.incidents.calls import ParticipantRecord
from callguard.incidents.timeline import MAX_SAMPLE_SPAN_S
from callguard.relay.participant_stats import ParticipantStats


@given(st.lists(st.lists(st.floats(0, 5), max_size=8), max_size=3))
def test_seconds_sum_to_the_time_present_and_gaps_count_as_not_checked(visits):
    stats, now_s = ParticipantStats(ParticipantRecord("room", "id", "Gil")), 0.0
    for gaps_s in visits:
        stats.record_join("Gil", now_s := now_s + 100)
        for gap_s in gaps_s:
            stats.record_state("no_signs", 0.1, now_s := now_s + gap_s)
        stats.record_leave(now_s)
    seconds, gaps_s = stats.get_record(now_s + 100).seconds, [gap_s for visit in visits for gap_s in visit]
    assert sum(seconds.values()) == pytest.approx(sum(gaps_s), abs=0.11)
    assert seconds["no_signs"] <= MAX_SAMPLE_SPAN_S * len(gaps_s)


def test_a_participant_without_results_accumulates_unchecked_time():
    stats = ParticipantStats(ParticipantRecord("room", "id", "Gil", seconds={"no_signs": 7}))
    stats.record_join("Gil", 100)
    assert stats.get_record(130).seconds.items() >= {"no_signs": 7, "not_checked": 30}.items()
