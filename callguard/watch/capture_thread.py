"""Reads a source into a feed on a dedicated thread, and reopens a live source after a failure."""

import threading
from contextlib import closing
from typing import Self

from callguard.api import Feed
from callguard.errors import CallguardError
from callguard.media.capture.reader import SourceReader
from callguard.media.capture.source import Source
from callguard.media.frame import Frame

REOPEN_DELAY_S = 1.0


class CaptureThread:
    """Closes `feed` when `source` ends. A file, or a source that fails before its first frame, is not reopened."""

    def __init__(self, source: Source, feed: Feed) -> None:
        self.latest_frame: Frame | None = None
        self.error: Exception | None = None
        """The failure that closed the feed."""
        self.has_live_stream_ended = False
        self._source, self._feed, self._reader = source, feed, SourceReader(source)
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)  # A driver may never return from a read.

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_event.set()
        self._thread.join(1)

    def _run(self) -> None:
        try:
            while not self._stop_event.is_set():
                try:
                    return self._forward_frames()
                except CallguardError as error:
                    if self._source.kind == "file" or self.latest_frame is None:
                        raise
                    self._feed.interrupt(f"{str(error).removesuffix('.')}; reopening it")
                    self._stop_event.wait(REOPEN_DELAY_S)
        except Exception as error:
            self.error = error
        finally:
            self._feed.close()

    def _forward_frames(self) -> None:
        with closing(self._reader.read_frames()) as frames:
            for frame in frames:
                if self._stop_event.is_set():
                    return
                self._feed.put(frame, frame.time_s if self._source.kind == "file" else None)
                self.latest_frame = frame
        self.has_live_stream_ended = self._reader.is_live
