from hypothesis import given
from hypothesis import strategies as st

from callguard.incidents.calls import TraceSample
from callguard.reports.chart import MAX_SAMPLES, ScoreTrace, StateSpan, create_chart


def test_two_hours_fit_in_a_bounded_trace_that_keeps_the_peak():
    trace = ScoreTrace()
    for index in range(36_000):
        trace.add_sample(TraceSample(index / 5, *((0.99, "suspect") if index == 20_001 else (0.1, "no_signs"))))
    assert MAX_SAMPLES / 3 < len(trace.samples) <= MAX_SAMPLES
    assert [sample.score for sample in trace.samples if sample.state == "suspect"] == [0.99]


def test_a_gap_interrupts_the_line_and_the_states():
    samples = [TraceSample(time_s, 0.5, "no_signs") for time_s in (0, 1, 2, 8, 9)]
    chart = create_chart(ScoreTrace(samples), 0, 10)
    assert chart.score_path.count("M") == 2
    assert chart.spans == [StateSpan(0, 20, "no_signs"), StateSpan(80, 100, "no_signs")]


@given(st.lists(st.tuples(st.floats(0, 100), st.none() | st.floats(0, 1), st.sampled_from(["suspect", "not_checked"]))))
def test_spans_are_ordered_and_within_the_plot(samples):
    trace = ScoreTrace()
    for sample in sorted(samples, key=lambda sample: sample[0]):
        trace.add_sample(TraceSample(*sample))
    edges = [0, *(edge for span in create_chart(trace, 0, 100).spans for edge in span[:2]), 100]
    assert edges == sorted(edges)
