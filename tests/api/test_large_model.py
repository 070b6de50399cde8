"""Both models on each surface. The large model scores every face as forged, and the small one scores this one real."""

import asyncio
import os

import psutil
import pytest

from callguard import FrameChecked, Guard, GuardPool, State, WarningChanged, scan
from tests.analysis.synthetic_media import create_camera_image, create_timed_frames, write_video
from tests.api.test_guard import put_repeatedly, wait_for_event
from tests.inference.large_model import write_large_model
from tests.waiting import wait_until
from tests.workers.test_pool import REAL, Sender

pytestmark = pytest.mark.slow


@pytest.fixture
def large_model(green_model, tmp_path, monkeypatch):
    for module in ("guard", "guard_pool"):  # At the lowest priority, the other tests would starve the model.
        monkeypatch.setattr(f"callguard.api.{module}.LARGE_NICENESS", 1)
    return write_large_model(tmp_path / "large", green_model, weight=0, fc_weight=(0, 0, 0), fc_bias=4)


def find_worker_processes():
    return [child for child in psutil.Process().children() if child.cmdline()[-1:] == ["callguard.workers"]]


async def test_a_guard_warns_of_a_feed_and_matches_scan_on_a_file(large_model, tmp_path):
    video = write_video(tmp_path / "real.mp4", create_timed_frames((5, create_camera_image()), rate=10))
    async with Guard(large_model, "openvino") as guard:
        warnings = [event async for event in guard.file(video) if isinstance(event, WarningChanged)]
        assert not find_worker_processes(), "only a feed needs the large model's process"
        feed = guard.feed()
        assert feed.models == ("green",)
        putting = asyncio.create_task(put_repeatedly(feed, create_camera_image()))
        await wait_for_event(feed, lambda event: isinstance(event, WarningChanged))
        putting.cancel()
        assert (feed.models, feed.model) == (("green", "large"), guard.model_set.version)
    assert not find_worker_processes()
    (result,) = await asyncio.to_thread(list, scan([video], large_model, "openvino"))
    assert [warning.time_s for warning in warnings] == [result.first_warning_s]


async def test_a_pool_has_one_large_worker_and_continues_without_it(large_model, caplog):
    async with GuardPool(large_model, "openvino", workers=2) as pool:
        senders = [Sender(pool, name=name) for name in ("Ada", "Bob")]
        await asyncio.gather(*(sender.send_until(WarningChanged, REAL) for sender in senders))
        assert [sender.feed.models for sender in senders] == [pool.models] * 2 == [("green", "large")] * 2

        (large_worker,) = [process for process in find_worker_processes() if process.nice() == min(os.nice(0) + 1, 19)]
        large_worker.kill()
        checked = await senders[0].send_until(FrameChecked, REAL, lambda _: "is not running" in caplog.text)
        assert checked.faces[0].state is State.SUSPECT
        await wait_until(lambda: pool.workers == 2)
        assert pool.worker_failures == 0
