"""A real cluster of two nodes that cannot see the caller's files. The last test kills one node."""

import asyncio
from functools import partial

from callguard import CallguardError, FrameChecked, GuardPool, GuardStatus, State, WarningChanged, scan
from callguard.analysis.events import HealthCode
from callguard.api.file_scan import create_scan_pool
from callguard.workers.scan_pool import ScanJob
from tests.analysis.synthetic_media import create_camera_image, create_timed_frames, write_video
from tests.cluster.scan_stubs import scan_with_node_info
from tests.waiting import wait_until
from tests.workers.test_pool import FAKE, REAL, Sender

ADDRESS, HEAD, FAR = "10.78.0.1:6379", "10.78.0.1", "10.78.0.2"


def test_a_remote_scan_matches_a_local_one_and_prefers_the_gpu_node(nodes, model, private_directory):
    paths = [private_directory / f"{name}.mp4" for name in ("fake", "real", "corrupt", "empty", "missing")]
    for path, is_fake in zip(paths, (True, False), strict=False):
        write_video(path, create_timed_frames((5, create_camera_image(is_fake)), rate=10))
    paths[2].write_bytes(b"no video" * 300_000)
    paths[3].touch()
    jobs, progress = [ScanJob(str(path), partial(scan_with_node_info, str(path))) for path in paths], []
    remote, local = (
        list(create_scan_pool(model, "auto", 1, ADDRESS).map(jobs, progress.append)),
        list(scan(paths, model)),
    )
    assert [result.verdict for result in local] == ["suspect", "no_signs", "error", "error", "error"]
    assert remote[:2] == [(result, (FAR, "0", False)) for result in local[:2]]
    assert [(type(error), str(error)) for error in remote[2:]] == [(CallguardError, each.error) for each in local[2:]]
    assert 0.5 in progress


async def test_a_stream_keeps_its_warning_when_its_node_dies(nodes, model):
    async with GuardPool(model, "openvino", 2, ray=ADDRESS) as pool:
        await wait_until(lambda: pool.workers == 2, 120)
        senders = {(sender := Sender(pool, name=name)).feed.assignment.worker.node: sender for name in ("Ada", "Bob")}
        moved, unaffected = senders[FAR], senders[HEAD]
        warning, _ = await asyncio.gather(*(sender.send_until(WarningChanged, FAKE) for sender in (moved, unaffected)))
        key = unaffected.feed.assignment.key

        nodes.kill_far_node()
        await moved.send_until(GuardStatus, REAL, lambda event: event.code is HealthCode.RESTARTING)
        (face,) = (await moved.send_until(FrameChecked, REAL)).faces

        assert (face.id, face.state) == (warning.face.id, State.SUSPECT)
        assert moved.feed.assignment.worker.node == HEAD and unaffected.feed.assignment.key == key
