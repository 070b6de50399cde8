"""Estimates how many streams the workers can analyse, from their measured utilisation. Pure logic."""

import math
from collections.abc import Sequence

AVERAGING_S = 10.0
MAX_UTILISATION = 0.85
"""The rest is headroom for bursts, such as Verify now."""
PRIOR_STREAM_COST, PRIOR_STREAM_COUNT = 0.2, 2
"""Until there are measurements, a stream is assumed to use this fraction of a worker, with the weight of this count.
A stream's first seconds cost the most, so with less weight a burst of new calls would be refused early."""


class LoadAverage:
    """Exponential moving averages of one worker's utilisation and stream count.

    Utilisation is measured in wall time, so it includes waiting for a CPU that other processes occupy.
    """

    def __init__(self) -> None:
        self.utilisation = self.stream_count = 0.0

    def add_interval(self, busy_s: float, elapsed_s: float, stream_count: int) -> None:
        """Record that the worker had `stream_count` streams, and was busy for `busy_s` of `elapsed_s`."""
        if elapsed_s > 0:
            weight = -math.expm1(-elapsed_s / AVERAGING_S)
            self.utilisation += weight * (busy_s / elapsed_s - self.utilisation)
            self.stream_count += weight * (stream_count - self.stream_count)


def estimate_capacity(loads: Sequence[LoadAverage], worker_count: int) -> int:
    """Return how many streams, of the mean cost in `loads`, `worker_count` workers can analyse. It is at least 1."""
    utilisation = sum(load.utilisation for load in loads) + PRIOR_STREAM_COST * PRIOR_STREAM_COUNT
    stream_count = sum(load.stream_count for load in loads) + PRIOR_STREAM_COUNT
    return max(int(MAX_UTILISATION * worker_count * stream_count / utilisation), 1)
