"""Runs the relay with a scripted caller in its room."""

import asyncio
import time
from collections.abc import Callable, Iterator
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
from aiortc import MediaStreamTrack
from yarl import URL

from callguard.display.event_log import EventLog
from callguard.relay.auth.tokens import Role
from callguard.relay.demo.client import send_video
from callguard.relay.demo.video_source import DemoFrame, generate_file_frames, generate_portrait_frames
from callguard.relay.server import Settings, serve, wait_for_sigterm
from callguard.rtc.frame_assembler import CLOCK_HZ

CALLER_NAME = "Demo caller"


class DemoTrack(MediaStreamTrack):
    """Plays `frames` in real time, and calls `on_caption` when the caption changes."""

    kind = "video"

    def __init__(self, frames: Iterator[DemoFrame], on_caption: Callable[[str], None]) -> None:
        super().__init__()
        self._frames, self._on_caption = frames, on_caption
        self._caption = ""
        self._started_s: float | None = None

    async def recv(self) -> av.VideoFrame:
        demo_frame = await asyncio.to_thread(next, self._frames)
        self._started_s = self._started_s or time.monotonic()
        await asyncio.sleep(self._started_s + demo_frame.time_s - time.monotonic())
        if demo_frame.caption != self._caption:
            self._caption = demo_frame.caption
            self._on_caption(demo_frame.caption)
        frame = av.VideoFrame.from_ndarray(demo_frame.image, format="rgb24")
        frame.pts, frame.time_base = round(demo_frame.time_s * CLOCK_HZ), Fraction(1, CLOCK_HZ)
        return frame


async def run_demo(
    settings: Settings, video: Path | None, event_log: EventLog, on_ready: Callable[[URL], None]
) -> None:
    """Run until SIGTERM. `on_ready` receives the host's link."""
    frames = generate_file_frames(video) if video else generate_portrait_frames()
    first = next(frames)  # An unreadable file is reported before anything starts.
    async with serve(settings, event_log) as relay:
        name = relay.rooms.create_room()
        room = relay.rooms[name]
        room.set_demo_caption(first.caption)

        def on_caption(caption: str) -> None:
            room.set_demo_caption(caption)
            event_log.print_line(f"Drill: {caption}")

        if hint := relay.rooms.context.pool.model_set.hint:
            event_log.print_line(hint)
        on_ready(relay.create_link(name, Role.HOST))
        camera = DemoTrack(chain([first], frames), on_caption)
        tasks = [
            asyncio.create_task(job)
            for job in (send_video(relay.create_link(name, Role.GUEST), CALLER_NAME, camera), wait_for_sigterm())
        ]
        try:
            finished, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            finished.pop().result()
            if tasks[0].done():
                event_log.print_line(
                    "The demo has ended, because its caller is no longer in the call. Run it again to restart."
                )
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
