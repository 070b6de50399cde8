"""Decodes a file on a second thread, ahead of its analysis. FFmpeg's own threads run only a frame or two ahead."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import av

CHUNK_COUNT = 3
MAX_CHUNK_FRAMES = 6
MAX_CHUNK_PIXELS = 3840 * 2160
"""A chunk ends with the frame that reaches either limit, so memory is bounded even if the frame size changes."""


@contextmanager
def prefetch_frames(frames: Iterator[av.VideoFrame]) -> Iterator[Iterator[av.VideoFrame]]:
    """Yield an iterator over `frames`, which a thread reads ahead. That thread has ended when the context exits."""
    executor = ThreadPoolExecutor(1, "decoder")

    def iterate_frames() -> Iterator[av.VideoFrame]:
        pending = deque(executor.submit(_read_chunk, frames) for _ in range(CHUNK_COUNT))
        while chunk := pending.popleft().result():
            pending.append(executor.submit(_read_chunk, frames))
            yield from chunk

    try:
        yield iterate_frames()
    finally:
        executor.shutdown(cancel_futures=True)


def _read_chunk(frames: Iterator[av.VideoFrame]) -> list[av.VideoFrame]:
    chunk, pixel_count = [], 0
    for frame in frames:
        chunk.append(frame)
        pixel_count += frame.width * frame.height
        if len(chunk) == MAX_CHUNK_FRAMES or pixel_count >= MAX_CHUNK_PIXELS:
            break
    return chunk
