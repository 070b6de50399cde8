"""An aiortc track that is analysed as it is read."""

import av
from aiortc import MediaStreamTrack
from aiortc.mediastreams import MediaStreamError
from av.frame import Frame

from callguard.api.feed import Feed
from callguard.errors import CallguardError


class GuardedTrack(MediaStreamTrack):
    """Created by `Guard.track` as a drop-in replacement for `source`. It returns the same frames, without delay."""

    def __init__(self, source: MediaStreamTrack, events: Feed) -> None:
        super().__init__()
        self.kind, self._id, self.contentHint = source.kind, source.id, source.contentHint
        self.events = events
        """An async iterator, which ends when the track does."""
        self._source = source
        source.on("ended", self._close_track)
        if source.kind != "video":
            events.close()
        if source.readyState == "ended":
            self._close_track()

    async def recv(self) -> "Frame | av.Packet[av.stream.Stream]":
        """Return the source's next frame."""
        try:
            frame = await self._source.recv()
        except MediaStreamError:
            self._close_track()
            raise
        if isinstance(frame, av.VideoFrame):
            try:
                self.events.put(frame, frame.time if frame.time_base else None)
            except CallguardError as error:
                self.events.interrupt(str(error))
        elif isinstance(frame, av.Packet):
            self.events.interrupt("the track carries encoded packets, not frames")
        return frame

    def stop(self) -> None:
        """Stop the source too."""
        self._source.stop()
        self._close_track()

    def _close_track(self) -> None:
        self.events.close()
        super().stop()
