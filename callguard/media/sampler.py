"""Selects the frames to analyse. Pure logic on each frame's `display_time_s`."""

from __future__ import annotations

import math
import random
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from callguard.media.frame import Frame

SAMPLES_PER_S = 5.0
MAX_BUFFERED_FRAMES = 18
MAX_BUFFERED_PIXELS = 10 * 3840 * 2160
"""Limits on a sample's `preceding_frames`. They allow for 60 frames a second, or 30 at 4K."""
SKIP_PROBABILITY = 0.8
"""The other skippable frames are decoded at random, so that a sender cannot time a fake to be skipped."""


class Sampler:
    """Selects the frames that are on screen at random instants, `samples_per_s` times a second.

    The instants are random so that a sender cannot synchronise real frames to them. Give a `seed` only for a
    recording, whose result must be reproducible.
    """

    def __init__(self, seed: int | None = None, samples_per_s: float = SAMPLES_PER_S) -> None:
        self._random = random.SystemRandom() if seed is None else random.Random(seed)
        self._period_s = 1 / samples_per_s
        self._due_s = 0.0
        self._previous: Frame | None = None
        self._selected: Frame | None = None
        self._gaps_s: deque[float] = deque(maxlen=32)
        self._buffer: deque[Frame] = deque(maxlen=MAX_BUFFERED_FRAMES)

    def may_skip(self, time_s: float) -> bool:
        """Return whether the next frame, to be displayed at `time_s`, need not be offered. The answer is random."""
        return self._previous is not None and time_s < self._due_s and self._random.random() < SKIP_PROBABILITY

    def offer(self, frame: Frame) -> Frame | None:
        """Add the next `frame`, and return it or its predecessor if a sample is due."""
        previous, self._previous, time_s = self._previous, frame, frame.display_time_s
        self._buffer.append(frame)
        while len(self._buffer) > max(2, MAX_BUFFERED_PIXELS // math.prod(frame.size_px)):
            self._buffer.popleft()
        if previous is None:
            self._due_s, selected = time_s, frame
        else:
            self._gaps_s.append(time_s - previous.display_time_s)
            if time_s < self._due_s:
                return None
            # At a constant frame rate the new frame is as unbiased a sample as the one that was on screen, and more
            # recent. At a variable rate it could be a decoy, displayed for an instant after each long frame.
            is_variable_rate = min(self._gaps_s) < 0.6 * self._gaps_s[-1]
            selected = previous if is_variable_rate and previous is not self._selected else frame
        is_late = time_s - self._due_s > self._period_s / 2
        self._due_s = (time_s if is_late else self._due_s) + self._period_s * self._random.uniform(0.7, 1.3)
        self._selected = selected
        preceding_frames = tuple(self._buffer.popleft() for _ in range(self._buffer.index(selected)))
        return replace(selected, preceding_frames=preceding_frames)


def sample_frames(frames: Iterable[Frame]) -> Iterator[Frame]:
    """Return the `frames` of a recording that a scan analyses."""
    sampler = Sampler(seed=0)
    return (sample for frame in frames if (sample := sampler.offer(frame)))
