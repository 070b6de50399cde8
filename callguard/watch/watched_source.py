"""One source of `callguard watch`: its capture, analysis, state and challenge."""

import time
from collections.abc import AsyncGenerator, Callable
from dataclasses import replace

import cv2
import numpy as np

from callguard.analysis.events import HealthCode
from callguard.analysis.stream_state import StreamState, StreamStatus
from callguard.api import Event, Guard, GuardStatus
from callguard.challenge.challenge_session import VIDEO_ENDED, ChallengeSession, ChallengeStatus
from callguard.display.labels import format_stream_reasons
from callguard.display.overlay import draw_overlay
from callguard.faces.crop import RgbImage
from callguard.media.capture.source import Source
from callguard.watch.capture_thread import CaptureThread

MAX_SIDE_PX = 1280
MOSAIC_BLOCK_COUNT = 16


class WatchedSource:
    """`gallery` says that a camera or stream shows a screen. `on_challenge` receives each change of the challenge."""

    def __init__(
        self, source: Source, guard: Guard, gallery: bool, on_challenge: Callable[[str, ChallengeStatus], None]
    ) -> None:
        self.source, self.name = source, source.name
        self.time_s = 0.0
        """The media time of the latest result."""
        self.challenge_revision = 0
        self._shows_screen = source.kind == "screen" or (gallery and source.kind != "file")
        self._on_challenge = on_challenge
        self.feed = guard.feed(source.name, gallery=self._shows_screen or source.kind == "file")
        self.capture = CaptureThread(source, self.feed)
        self.challenge = ChallengeSession(self.feed, self._handle_challenge_status, spoken=True)
        self.state = StreamState()
        self.state.start_video(time.monotonic())

    def get_status(self) -> StreamStatus:
        """Return the current status, with the open warnings as its faces if it has none. Call it on the event loop."""
        status = self.state.get_status(time.monotonic())
        warned_faces = tuple(replace(face, in_sight=False) for face in self.state.open_warnings)
        return replace(status, faces=status.faces or warned_faces)

    async def read_events(self) -> AsyncGenerator[Event, None]:
        """Yield each event after applying it to `state`, until the source ends or the feed is closed."""
        with self.capture:
            async for event in self.feed:
                self.state.handle_event(event, time.monotonic())
                self.time_s = getattr(event, "time_s", self.time_s)
                yield event
        self.challenge.stop(VIDEO_ENDED)
        self.state.stop_video()
        if self.capture.has_live_stream_ended:
            event = GuardStatus.from_code(self.name, HealthCode.INTERRUPTED, f"{self.name} has ended")
            self.state.handle_event(event, time.monotonic())
            yield event

    def render_image(self, status: StreamStatus) -> RgbImage | None:
        """Return the latest frame annotated with `status`, or None before the first frame. It is thread-safe."""
        frame = self.capture.latest_frame
        return annotate_image(frame.image, status, pixelate=self._shows_screen) if frame else None

    def _handle_challenge_status(self, status: ChallengeStatus) -> None:
        self.challenge_revision += 1
        self._on_challenge(self.name, status)


def annotate_image(image: RgbImage, status: StreamStatus, *, pixelate: bool) -> RgbImage:
    """Return `image`, at most `MAX_SIDE_PX` wide and high, with the overlay for `status`.

    With `pixelate` the result contains no detectable face, so it can be shown on the watched screen. Excluding
    callguard's own window from analysis instead would let a caller hide by imitating that window.
    """
    size = _fit_size(image, min(MAX_SIDE_PX, max(image.shape)))
    if pixelate:
        blocks = cv2.resize(image, _fit_size(image, MOSAIC_BLOCK_COUNT), interpolation=cv2.INTER_AREA)
        background = cv2.resize(blocks // 3, size, interpolation=cv2.INTER_NEAREST)
    else:
        background = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    return draw_overlay(np.asarray(background, np.uint8), status.faces, format_stream_reasons(status))


def _fit_size(image: RgbImage, side_px: int) -> tuple[int, int]:
    height, width = image.shape[:2]
    scale = side_px / max(height, width)
    return max(1, round(width * scale)), max(1, round(height * scale))
