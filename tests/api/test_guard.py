import asyncio
import subprocess
import sys
import threading

import numpy as np
import psutil
import pytest
from PIL import Image

import callguard
from callguard import CallguardError, FrameChecked, Guard, GuardStatus, State, WarningChanged, api
from callguard.analysis.engine import Engine
from callguard.analysis.events import HealthCode
from callguard.api.event_queue import MAX_QUEUED_EVENTS, EventQueue
from tests.analysis.synthetic_media import create_camera_image, create_timed_frames, write_video


async def put_repeatedly(feed, image):
    while True:
        feed.put(image)
        await asyncio.sleep(0.05)


async def wait_for_event(feed, predicate):
    async with asyncio.timeout(60):
        async for event in feed:
            if predicate(event):
                return event
    pytest.fail("the events ended")


def test_the_package_exports_the_api_lazily():
    assert callguard.__all__ == api.__all__
    assert all(getattr(callguard, name) is getattr(api, name) for name in api.__all__)
    code = "import sys, callguard.cli.watch; print({'av', 'numpy', 'callguard.api'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_scan_gives_each_files_verdict_in_order(green_model, partly_forged_video, tmp_path):
    missing, forged = callguard.scan([tmp_path / "missing.mp4", partly_forged_video], green_model, "openvino")
    assert (missing.verdict, forged.verdict, forged.source) == ("error", "suspect", str(partly_forged_video))
    with pytest.raises(CallguardError, match="list of paths"):
        callguard.scan(partly_forged_video)


async def test_a_file_warns_when_a_scan_does(guard, scanner, partly_forged_video):
    events = [event async for event in guard.file(partly_forged_video)]
    [warning] = [event for event in events if isinstance(event, WarningChanged)]
    assert warning.time_s == scanner.scan_file(partly_forged_video).first_warning_s > 2
    assert events[-1].faces[0].state is State.SUSPECT


async def test_a_truncated_file_ends_with_a_status(guard, tmp_path):
    video = write_video(
        tmp_path / "cut.mkv",
        create_timed_frames(*[(0.5, create_camera_image()), (0.5, create_camera_image(person=1))] * 3, rate=10),
    )
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    assert "cut short" in [event async for event in guard.file(video)][-1].problem


async def test_bad_input_raises_an_error_that_names_the_cause(guard, tmp_path):
    Image.fromarray(create_camera_image()).save(tmp_path / "still.png")
    for events, cause in [
        (guard.file(tmp_path / "none.mp4"), "does not exist"),
        (guard.file(tmp_path / "still.png"), "callguard scan"),
        (guard.frames([(create_camera_image() / 255, 0)]), "RGB array of uint8"),
        (guard.frames([(create_camera_image()[:0], 0)]), "some pixels"),
        (guard.frames([(create_camera_image(), 1), (create_camera_image(), 1)]), "later than the last"),
    ]:
        with pytest.raises(CallguardError, match=cause):
            [event async for event in events]
    with pytest.raises(CallguardError, match="not open"):
        Guard().feed()
    with pytest.raises(CallguardError, match="nowhere"):
        await Guard(tmp_path / "nowhere").__aenter__()


async def test_concurrent_streams_keep_separate_evidence_even_with_a_reused_buffer(guard):
    def generate_frames(fake):
        buffer = np.empty_like(create_camera_image())
        for frame in create_timed_frames((4, create_camera_image(fake))):
            buffer[:] = frame.image
            yield buffer, frame.time_s

    async def get_final_state(fake):
        return [event async for event in guard.frames(generate_frames(fake))][-1].faces[0].state

    assert await asyncio.gather(get_final_state(True), get_final_state(False)) == [State.SUSPECT, State.NO_SIGNS]


async def test_exiting_the_guard_closes_its_streams(green_model, partly_forged_video):
    async with Guard(green_model) as guard:
        unfinished, feed = guard.file(partly_forged_video), guard.feed()
        await anext(unfinished)
        image = create_camera_image().copy()
        feed.put(image)
        image[:] = 0
    assert [len(event.faces) async for event in feed] == [1]
    with pytest.raises(CallguardError, match="closed"):
        await anext(unfinished)


async def test_feeds_share_the_models_and_start_no_threads(guard):
    async def analyse_in_new_feeds(feed_count):
        feeds = [guard.feed() for _ in range(feed_count)]
        for feed in feeds:
            feed.put(create_camera_image())
        for feed in feeds:
            await wait_for_event(feed, lambda event: isinstance(event, FrameChecked))
            feed.close()
        return psutil.Process().num_threads(), psutil.Process().memory_info().rss / 2**20

    threads_before, memory_before_mb = await analyse_in_new_feeds(1)
    threads_after, memory_after_mb = await analyse_in_new_feeds(12)
    assert threads_after <= threads_before and memory_after_mb - memory_before_mb < 12 * 5


async def test_a_blocked_analysis_is_reported_and_resumes_with_the_newest_frame(guard, monkeypatch):
    released, process_batch = threading.Event(), Engine.process_batch
    monkeypatch.setattr(Engine, "process_batch", lambda *arguments: released.wait(60) and process_batch(*arguments))
    feed = guard.feed("Ada")
    putting = asyncio.create_task(put_repeatedly(feed, create_camera_image()))
    await wait_for_event(feed, lambda event: event == GuardStatus.from_code("Ada", HealthCode.SLOWED))
    released.set()
    first, second = [await wait_for_event(feed, lambda event: isinstance(event, FrameChecked)) for _ in range(2)]
    putting.cancel()
    assert second.time_s - first.time_s > 1
    assert feed.dropped_frames > 0


async def test_an_interruption_lasts_until_a_frame_is_analysed(guard):
    feed = guard.feed("Ada")
    feed.interrupt("the cable is out")
    assert await anext(feed) == GuardStatus("Ada", "not being checked: the cable is out", HealthCode.INTERRUPTED)
    await asyncio.to_thread(feed.put, create_camera_image())
    assert await anext(feed) == GuardStatus("Ada", None)


async def test_a_slow_reader_loses_frames_before_warnings():
    queue, status = EventQueue(), GuardStatus("Ada", "a health issue")
    queue.put(status)
    for count in range(2 * MAX_QUEUED_EVENTS):
        queue.put(FrameChecked("Ada", count, ()))
    assert queue.dropped_count == MAX_QUEUED_EVENTS + 1
    assert [await queue.get(), (await queue.get()).time_s] == [status, MAX_QUEUED_EVENTS + 1]
