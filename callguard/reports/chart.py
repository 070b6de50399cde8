"""A score trace of bounded size, and the geometry of its chart."""

import itertools
from dataclasses import dataclass, field
from typing import NamedTuple

from callguard.analysis.events import STATES_WORST_FIRST, State
from callguard.incidents.calls import TraceSample

MAX_SAMPLES = 400
MAX_JOINED_GAP_S = 2.5
"""The line is interrupted between samples that are further apart than this, and than two buckets."""
_STATE_PRIORITY = (State.SUSPECT, "not_checked", *STATES_WORST_FIRST[1:])


@dataclass
class ScoreTrace:
    """Keeps the highest score and the worst state of each time bucket, and doubles the buckets' length as it grows."""

    samples: list[TraceSample] = field(default_factory=list)
    bucket_s: float = 0.1

    def add_sample(self, sample: TraceSample) -> None:
        """Append `sample`, which must not be older than the last one."""
        if self.samples and sample.time_s // self.bucket_s == self.samples[-1].time_s // self.bucket_s:
            last = self.samples.pop()
            score = max((each for each in (last.score, sample.score) if each is not None), default=None)
            sample = TraceSample(last.time_s, score, min(last.state, sample.state, key=_STATE_PRIORITY.index))
        self.samples.append(sample)
        if len(self.samples) > MAX_SAMPLES:
            samples, self.samples, self.bucket_s = self.samples, [], self.bucket_s * 2
            for each in samples:
                self.add_sample(each)


class StateSpan(NamedTuple):
    left: float
    right: float
    state: str


class Chart(NamedTuple):
    """Coordinates are percentages of the plot's width and height."""

    score_path: str
    """SVG path data."""
    spans: list[StateSpan]


def create_chart(trace: ScoreTrace, start_s: float, end_s: float) -> Chart:
    """Return the chart of `trace` on a time axis from `start_s` to `end_s`."""
    scale = 100 / max(end_s - start_s, 1e-3)
    max_gap_s = max(2 * trace.bucket_s, MAX_JOINED_GAP_S)
    commands, is_joined = [], False
    spans: list[StateSpan] = []
    for sample, following in itertools.zip_longest(trace.samples, trace.samples[1:]):
        next_s = following.time_s if following else end_s
        is_continuous = next_s - sample.time_s <= max_gap_s
        left = (sample.time_s - start_s) * scale
        right = (next_s - start_s) * scale if is_continuous else left
        if spans and (spans[-1].right, spans[-1].state) == (left, sample.state):
            spans[-1] = spans[-1]._replace(right=right)
        else:
            spans.append(StateSpan(left, right, sample.state))
        if sample.score is not None:
            commands.append(f"{'L' if is_joined else 'M'}{left:.2f} {(1 - sample.score) * 100:.1f}h0")
        is_joined = is_continuous and sample.score is not None
    return Chart("".join(commands), spans)
