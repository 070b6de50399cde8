"""One participant's time in each state and score trace. Pure logic on a monotonic clock that the caller supplies."""

import math
import time
from collections.abc import Mapping

from callguard.analysis.events import State
from callguard.analysis.stream_state import NOT_CHECKED
from callguard.incidents.calls import TraceSample

MAX_SAMPLE_SPAN_S = 1.5
"""The longest interval credited to one update. The rest of a gap counts as not checked."""
TRACE_INTERVAL_S = 1.0


class StateTimeline:
    """Outlives leaving and rejoining. `seconds` has the totals to resume from."""

    def __init__(self, seconds: Mapping[str, float] | None = None) -> None:
        self._seconds: dict[str, float] = dict.fromkeys([*State, NOT_CHECKED], 0.0) | dict(seconds or {})
        self._samples: list[TraceSample] = []
        self._state: str = NOT_CHECKED
        self._updated_s: float | None = None
        self._sampled_s = -math.inf

    @property
    def seconds(self) -> dict[str, float]:
        """The time in each state, up to the last update."""
        return {state: round(span_s, 1) for state, span_s in self._seconds.items()}

    def update(self, state: str, score: float | None, now_s: float) -> None:
        """Record the `state` and `score` from `now_s` on. Call it at least once a second until `stop`."""
        if state != self._state or now_s - self._sampled_s >= TRACE_INTERVAL_S:
            self._samples.append(TraceSample(time.time(), score, state))
            self._sampled_s = now_s
        self.stop(now_s)
        self._state, self._updated_s = state, now_s

    def stop(self, now_s: float) -> None:
        """Count the time up to `now_s`, and none from then until the next `update`."""
        if self._updated_s is not None:
            elapsed_s, self._updated_s = now_s - self._updated_s, None
            self._seconds[self._state] += (span_s := min(elapsed_s, MAX_SAMPLE_SPAN_S))
            self._seconds[NOT_CHECKED] += elapsed_s - span_s

    def take_samples(self) -> list[TraceSample]:
        """Return the samples added since the previous call, which have Unix times."""
        samples, self._samples = self._samples, []
        return samples
