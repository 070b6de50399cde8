"""Real worker processes, fed by real encoders in real time."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import pytest_asyncio

from callguard import CallguardError, FrameChecked, GuardPool, GuardStatus, State, WarningChanged
from callguard.analysis.events import HealthCode
from callguard.workers.stream_assignment import MAX_FRAMES_IN_FLIGHT
from tests.analysis.synthetic_media import Encoder, create_camera_image

pytestmark = [pytest.mark.slow, pytest.mark.asyncio(loop_scope="module")]

REAL, FAKE = create_camera_image(), create_camera_image(fake=True)


class Sender:
    """An encoder connected to a feed of `pool`."""

    def __init__(self, pool, codec="vp8", name="guest", **options):
        self.encoder = Encoder(codec)
        self.feed = pool.encoded(name, codec, self.encoder.request_keyframe, **options)

    async def send_until(self, event_type, image, predicate=lambda event: True, *, get_time=None, rotation_deg=0):
        """Send `image` (an array, bytes or None) until an `event_type` satisfies `predicate`, and return the event."""

        async def send_frames():
            while image is not None:
                data = image if isinstance(image, bytes) else self.encoder.encode(image)
                self.feed.feed(data, (get_time or time.monotonic)(), rotation_deg)
                await asyncio.sleep(1 / 10)

        task = asyncio.create_task(send_frames())
        try:
            async with asyncio.timeout(90):
                async for event in self.feed:
                    if isinstance(event, event_type) and predicate(event):
                        return event
        finally:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task

    @property
    def worker_pid(self):
        return self.feed.assignment.worker._process.pid


@pytest.fixture
def pool(shared_pool):
    yield shared_pool
    for feed in list(shared_pool.feeds.values()):
        feed.close()


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shared_pool(green_model):
    async with GuardPool(green_model, "openvino", workers=1) as pool:
        yield pool


async def test_events_are_named_and_end_when_the_feed_is_closed(pool, green_model):
    with pytest.raises(CallguardError, match="not open"):
        Sender(GuardPool(green_model))
    sender = Sender(pool, name="Ada")
    for name, codec, message in (("Ada", "vp8", "already open"), ("Bo", "av1", "vp8 or h264")):
        with pytest.raises(CallguardError, match=message):
            pool.encoded(name, codec, print)
    event = await sender.send_until(FrameChecked, REAL)
    assert (event.stream, len(event.faces), sender.feed.models) == ("Ada", 1, ("green",))
    sender.feed.close()
    assert {event.stream async for event in sender.feed} <= {"Ada"}
    assert not pool.feeds and sender.feed.model.startswith("green@")


async def test_only_the_fake_stream_warns_even_if_it_is_rotated_and_its_timestamps_are_frozen(pool):
    real, fake = Sender(pool, "vp8", "real"), Sender(pool, "h264", "fake")
    checked, warning = await asyncio.gather(
        real.send_until(FrameChecked, REAL, lambda event: event.faces[0].state is State.NO_SIGNS),
        fake.send_until(WarningChanged, np.ascontiguousarray(np.rot90(FAKE)), get_time=lambda: 5.0, rotation_deg=90),
    )
    assert not real.feed.warned_faces
    assert warning.face.box == pytest.approx(checked.faces[0].box, abs=0.03)


async def test_a_new_feed_resumes_a_warning_and_can_clear_it(pool):
    first = Sender(pool)
    warning = await first.send_until(WarningChanged, FAKE)
    first.feed.close()
    second = Sender(pool, warned_faces=first.feed.warned_faces)
    (face,) = (await second.send_until(FrameChecked, REAL)).faces
    assert (face.id, face.state) == (warning.face.id, State.SUSPECT)
    cleared = await second.send_until(WarningChanged, REAL)
    assert (cleared.change, cleared.face.id) == ("cleared", warning.face.id)


async def test_video_that_cannot_be_analysed_is_reported_until_it_recovers(pool):
    async def check_recovery(sender, image, code):
        await sender.send_until(FrameChecked, REAL)
        await sender.send_until(GuardStatus, image, lambda event: event.code is code)
        sender.encoder.request_keyframe()
        await sender.send_until(GuardStatus, REAL, lambda event: event.code in (None, HealthCode.SLOWED))

    oversized = Encoder("h264").encode(np.zeros((2400, 4400, 3), np.uint8))
    corrupt = b"\x10\x00\x00\x9d\x01\x2a" + bytes(200)
    await asyncio.gather(
        check_recovery(Sender(pool, "h264", "oversized"), oversized, HealthCode.UNDECODABLE),
        check_recovery(Sender(pool, "vp8", "corrupt"), corrupt, HealthCode.UNDECODABLE),
        check_recovery(Sender(pool, "vp8", "stalled"), None, HealthCode.STALLED),
    )


async def test_a_burst_is_dropped_and_counted_and_a_keyframe_resumes_decoding(pool):
    sender = Sender(pool)
    for index in range(MAX_FRAMES_IN_FLIGHT + 20):
        sender.feed.feed(sender.encoder.encode(REAL), index / 30)
    assert sender.feed.dropped_frames == 20
    await sender.send_until(FrameChecked, REAL, lambda _: sender.encoder.keyframe_request_count)
    sender.encoder.encode(REAL)
    sender.feed.lost()
    await sender.send_until(FrameChecked, REAL, lambda _: sender.encoder.keyframe_request_count > 1)


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGSTOP])
async def test_a_failed_worker_is_reported_and_its_warning_is_kept(pool, signal_number):
    sender = Sender(pool)
    warning = await sender.send_until(WarningChanged, FAKE)
    os.kill(pid := sender.worker_pid, signal_number)
    await sender.send_until(GuardStatus, FAKE, lambda event: event.code is HealthCode.RESTARTING)
    (face,) = (await sender.send_until(FrameChecked, REAL)).faces
    assert (face.id, face.state) == (warning.face.id, State.SUSPECT)
    assert sender.feed.problem != HealthCode.RESTARTING.message
    assert sender.worker_pid != pid


async def test_a_worker_that_cannot_load_raises_its_error(green_model):
    with pytest.raises(CallguardError, match="quantum"):
        async with GuardPool(green_model, "quantum"):
            pass


PARENT_SCRIPT = """
import asyncio, sys
from callguard import GuardPool

async def main():
    async with GuardPool(sys.argv[1], "openvino") as pool:
        print(sorted({"av", "mediapipe", "openvino"} & set(sys.modules)), flush=True)
        print(pool._pool._handles[0].worker._process.pid, flush=True)
        await asyncio.sleep(600)

asyncio.run(main())
"""


async def test_the_parent_loads_no_model_and_workers_exit_with_it(green_model):
    pipe = subprocess.PIPE
    parent = await asyncio.create_subprocess_exec(
        sys.executable, "-c", PARENT_SCRIPT, green_model, stdout=pipe, stderr=pipe
    )
    imported, worker_pid = await parent.stdout.readline(), int(await parent.stdout.readline())
    worker_stdin = await asyncio.to_thread(Path(f"/proc/{worker_pid}/fd/0").readlink)
    parent.kill()
    # The workers inherit its standard error, which therefore closes only when they have all exited.
    assert (await asyncio.wait_for(parent.communicate(), 60))[1] == b""
    assert imported == b"[]\n"
    assert str(worker_stdin) == os.devnull, "on Windows, NumPy's import deadlocks if a thread is reading descriptor 0"
