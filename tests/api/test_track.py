import asyncio
import threading

import av
import numpy as np
import pytest
from aiortc import AudioStreamTrack, VideoStreamTrack
from aiortc.contrib.media import MediaBlackhole, MediaPlayer

from callguard import WarningChanged
from callguard.analysis.engine import Engine
from callguard.media.image_input import copy_frame, to_frame
from tests.analysis.synthetic_media import create_camera_image


class Camera(VideoStreamTrack):
    async def recv(self):
        self.last = av.VideoFrame.from_ndarray(create_camera_image()).reformat(format="yuv420p")
        self.last.pts, self.last.time_base = await self.next_timestamp()
        self.pixels = self.last.to_ndarray().copy()
        return self.last


async def test_a_track_warns_and_its_events_end_with_it(guard, partly_forged_video):
    track, sink = guard.track(MediaPlayer(str(partly_forged_video)).video, "Ada"), MediaBlackhole()
    sink.addTrack(track)
    await sink.start()
    async with asyncio.timeout(60):
        warnings = [event async for event in track.events if isinstance(event, WarningChanged)]
    assert [(event.stream, event.change) for event in warnings] == [("Ada", "raised")]
    assert track.readyState == "ended"


async def test_the_same_frames_pass_while_the_analysis_hangs_and_after_it_fails(guard, monkeypatch):
    entered, released = threading.Event(), threading.Event()

    def hang_then_fail(*_):
        entered.set()
        released.wait(60)
        raise RuntimeError("broken")

    async def pass_frames():
        for _ in range(10):
            assert await track.recv() is source.last
            assert np.array_equal(source.last.to_ndarray(), source.pixels)

    monkeypatch.setattr(Engine, "process_batch", hang_then_fail)
    source = Camera()
    track = guard.track(source)
    assert (track.id, track.kind) == (source.id, "video")
    await track.recv()
    assert await asyncio.to_thread(entered.wait, 60)
    await asyncio.wait_for(pass_frames(), 30)
    released.set()
    with pytest.raises(RuntimeError, match="broken"):
        [event async for event in track.events]
    await pass_frames()
    track.stop()
    assert source.readyState == "ended"


async def test_audio_passes_with_no_events(guard):
    track = guard.track(AudioStreamTrack())
    assert isinstance(await track.recv(), av.AudioFrame)
    assert [event async for event in track.events] == []


async def test_encoded_packets_pass_and_are_reported_unchecked(guard, partly_forged_video):
    track = guard.track(MediaPlayer(str(partly_forged_video), decode=False).video)
    assert isinstance(await track.recv(), av.Packet)
    assert "encoded packets" in (await anext(track.events)).problem
    track.stop()


@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuvj422p", "nv12", "yuyv422", "bgra", "yuv420p10le", "gray"])
def test_a_copied_frame_has_the_same_pixels_in_its_own_memory(pixel_format):
    source = av.VideoFrame.from_ndarray(create_camera_image()).reformat(322, 182, pixel_format)
    expected, copy = source.to_ndarray(format="rgb24").copy(), copy_frame(to_frame(source, 0))
    source.planes[0].update(bytes(source.planes[0].buffer_size))
    assert np.array_equal(copy.image, expected)
