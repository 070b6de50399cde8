"""Running means of samples that are weighted by time. Each `mean` is 0 while `weight` is."""

import math
from collections import deque


class WeightedMean:
    """The mean of all samples."""

    def __init__(self) -> None:
        self.weight = self._sum = 0.0

    def add(self, value: float, duration_s: float) -> None:
        """Add `value` with the weight `duration_s`."""
        self._sum += value * duration_s
        self.weight += duration_s

    @property
    def mean(self) -> float:
        """The current mean."""
        return self._sum / self.weight if self.weight else 0.0


class ExponentialMean(WeightedMean):
    """A mean in which a sample's weight decays with `time_constant_s`."""

    def __init__(self, time_constant_s: float) -> None:
        super().__init__()
        self._time_constant_s = time_constant_s

    def add(self, value: float, duration_s: float) -> None:
        """Add `value`, which lasted `duration_s`."""
        retained = math.exp(-duration_s / self._time_constant_s)
        self._sum *= retained
        self.weight *= retained
        super().add(value, 1 - retained)


class MaxWindowMean(WeightedMean):
    """The highest mean over any `window_s` of samples, or the mean of all samples while they are shorter."""

    def __init__(self, window_s: float) -> None:
        super().__init__()
        self._window_s = window_s
        self._samples: deque[tuple[float, float]] = deque()
        self._max_mean: float | None = None

    def add(self, value: float, duration_s: float) -> None:
        """Add `value`, which lasted `duration_s`."""
        self._samples.append((value, duration_s))
        super().add(value, duration_s)
        while self.weight - self._samples[0][1] >= self._window_s:
            oldest_value, oldest_duration_s = self._samples.popleft()
            super().add(oldest_value, -oldest_duration_s)
        if self.weight >= self._window_s and (self._max_mean is None or super().mean > self._max_mean):
            self._max_mean = super().mean

    @property
    def mean(self) -> float:
        """The highest mean so far."""
        return super().mean if self._max_mean is None else self._max_mean
