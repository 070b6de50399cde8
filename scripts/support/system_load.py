"""Measures the CPU load of unrelated processes during a benchmark."""

import time
from contextlib import suppress

import psutil


class OtherLoad:
    """The measurement starts at construction."""

    def __init__(self) -> None:
        self._start = self._sample_times()

    def get_core_count(self) -> float:
        """Return the mean number of cores used by other processes and other virtual machines."""
        (start_s, idle_before_s, own_before_s), (now_s, idle_s, own_s) = self._start, self._sample_times()
        ours_or_idle = (idle_s - idle_before_s + own_s - own_before_s) / (now_s - start_s)
        return max(0.0, round(psutil.cpu_count() - ours_or_idle, 2))

    def _sample_times(self) -> tuple[float, float, float]:
        times = psutil.cpu_times()
        return time.monotonic(), times.idle + getattr(times, "iowait", 0), _get_process_tree_cpu_s()


def _get_process_tree_cpu_s() -> float:
    """Return the CPU time of this process and its descendants."""
    total_s = 0.0
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            total_s += sum(process.cpu_times()[:4])
    return total_s
