"""Slower faults, which `CALLGUARD_SLOW=1 pytest tests/cluster` adds. The last test stops the cluster."""

from functools import partial

import pytest
from PIL import Image

from callguard import CallguardError, GuardPool, scan
from callguard.analysis.events import HealthCode
from callguard.api.file_scan import create_scan_pool
from callguard.workers.scan_pool import CRASH_MESSAGE, ScanJob
from tests.analysis.synthetic_media import create_camera_image, create_timed_frames, write_video
from tests.cluster.netns_two_nodes import ADDRESS, FAR
from tests.cluster.scan_stubs import crash_on_bitmap, scan_with_node_info
from tests.waiting import wait_until
from tests.workers.stub_worker import KEYFRAME


def test_a_wrong_token_gives_a_one_line_error(nodes, model, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "0" * 64)
    with pytest.raises(CallguardError, match=r"^Ray at .* cannot be used: .*token.*$"):
        list(scan(["any.mp4"], model, ray=ADDRESS))


def test_a_file_that_crashes_its_worker_affects_no_other(nodes, model, private_directory):
    sources = [str(private_directory / name) for name in ("face.bmp", "face.png")]
    for source in sources:
        Image.fromarray(create_camera_image()).save(source)
    bad, good = create_scan_pool(model, "openvino", None, ADDRESS).map(
        ScanJob(each, crash_on_bitmap) for each in sources
    )
    assert (str(bad), good.verdict) == (f"{sources[0]} {CRASH_MESSAGE}.", "no_signs")


async def test_a_driver_that_dies_is_replaced(nodes, model):
    async with GuardPool(model, "openvino", 1, ray=ADDRESS) as pool:
        pool._cluster._driver.kill()
        await wait_until(lambda: pool.worker_failures, 120)
        await wait_until(lambda: pool.workers == 2, 240)


def test_a_file_whose_node_dies_is_scanned_on_another(nodes, model, private_directory):
    video = str(write_video(private_directory / "long.mp4", create_timed_frames((60, create_camera_image(fake=True)))))

    def kill_node_after_start(progress):
        if progress and nodes.far.poll() is None:
            nodes.kill_far_node()

    job = ScanJob(video, partial(scan_with_node_info, video))
    ((result, (node, *_)),) = create_scan_pool(model, "auto", 1, ADDRESS).map([job], kill_node_after_start)
    assert result.verdict == "suspect" and node != FAR


async def test_the_caller_outlives_the_cluster(nodes, model):
    async with GuardPool(model, "openvino", 1, ray=ADDRESS) as pool:
        feed, driver = pool.encoded("Ada", "vp8", lambda: None), pool._cluster._driver
        nodes.head.terminate()
        await wait_until(lambda: not pool.workers, 120)
        await wait_until(lambda: driver.poll() is not None, 240)
        feed.feed(KEYFRAME, 0.0)
        await wait_until(lambda: feed.problem == HealthCode.RESTARTING.message)
