import asyncio
import sys
import time
from unittest.mock import Mock

import aiohttp
import numpy as np
import pytest
from yarl import URL

from callguard import CallguardError, Cue, FaceReport, FrameChecked, GuardStatus, State, WarningChanged
from callguard.analysis.events import HealthCode
from callguard.analysis.stream_state import StreamState
from callguard.faces.tracker import FaceTracker
from callguard.media.capture.source import Source
from callguard.media.frame import Frame
from callguard.watch.browser_view import open_browser_view
from callguard.watch.terminal_view import open_terminal_view
from callguard.watch.virtual_camera import open_virtual_camera
from callguard.watch.watched_source import WatchedSource, annotate_image
from tests.analysis.synthetic_media import create_portrait, create_scene

BOX = (0.4, 0.4, 0.2, 0.2)


def create_source(name="Webcam", address="/dev/video0", gray_level=200):
    """Return a source with one captured frame and no analysis behind it."""
    source = WatchedSource(Source("camera", name, address), Mock(), False, print)
    source.capture.latest_frame = Frame(np.full((90, 90, 3), gray_level, np.uint8), 0)
    return source


@pytest.mark.parametrize("face_px", [100, 250, 450, 650])
def test_a_pixelated_image_has_no_detectable_face(face_px):
    image, status = create_scene((create_portrait(), 640, 360, face_px), size=(1280, 720)), StreamState().get_status(0)
    with FaceTracker() as tracker:
        for pixelate, expected_count in [(False, 1), (True, 0)]:
            tracker.reset()
            assert len(tracker.update(annotate_image(image, status, pixelate=pixelate), 0)) == expected_count


def test_the_terminal_logs_a_notice_once_and_withdraws_a_stale_result(capsys, monkeypatch):
    first, second = sources = [create_source("Ada"), create_source("Bob")]
    still_face = FaceReport(1, BOX, State.CANNOT_TELL, 0.1, cues=(Cue.STILL_PICTURE,))
    with open_terminal_view(sources) as update_view:
        for source, face in [(first, still_face), (first, still_face), (second, FaceReport(1, BOX, State.NO_SIGNS, 0))]:
            event = FrameChecked(source.name, 0, (face,), ("small", "large"))
            source.state.handle_event(event, time.monotonic())
            update_view(event)
        monkeypatch.setattr(time, "monotonic", Mock(return_value=time.monotonic() + 4))
        update_view(None)
    lines = [line[10:] for line in capsys.readouterr().out.splitlines() if line]
    assert lines[0].startswith("Ada: Notice: face 1 (centre): the face does not move")
    assert lines[1:] == [
        "Ada: face 1: Cannot tell [small + large]",
        "Bob: face 1: No signs [small + large]",
        "Ada: Not checked",
        "Bob: Not checked",
    ]


async def test_the_browser_view_withdraws_no_signs_during_a_stall_but_keeps_a_warning():
    source = create_source()
    async with open_browser_view(source) as link, aiohttp.ClientSession() as session:

        async def get_state_after(event):
            source.state.handle_event(event, time.monotonic())
            url = URL(link)
            async with session.get(url / "state", headers={"Authorization": f"Bearer {url.fragment}"}) as response:
                return await response.json()

        state = await get_state_after(FrameChecked("", 0, (FaceReport(1, BOX, State.NO_SIGNS, 0.1),), ("small",)))
        assert (state["label"], state["source"]) == ("No signs", "Webcam · small")
        state = await get_state_after(GuardStatus.from_code("", HealthCode.STALLED))
        assert (state["label"], state["note"]) == ("Not checked", "Not being checked: no video is arriving")
        await get_state_after(WarningChanged("", 1, FaceReport(1, BOX, State.SUSPECT, 0.9), "raised"))
        state = await get_state_after(GuardStatus.from_code("", HealthCode.STALLED))
        assert state["label"] == "SUSPECT"
        assert "not proof" in state["note"] and "no video is arriving" in state["note"]
        assert [face.state for face in source.get_status().faces] == [State.SUSPECT]


async def test_the_browser_view_needs_its_token_and_its_own_host():
    async with open_browser_view(create_source()) as link, aiohttp.ClientSession() as session:
        url = URL(link)
        assert url.host == "127.0.0.1"
        authorization = {"Authorization": f"Bearer {url.fragment}"}
        for path in ("/state", "/image", "/verification"):
            for headers, expected_status in [
                (authorization, 200),
                ({}, 403),
                ({"Authorization": "Bearer é"}, 403),
                (authorization | {"Host": f"elsewhere.test:{url.port}"}, 421),
            ]:
                async with session.get(url.with_path(path), headers=headers) as response:
                    assert response.status == expected_status


async def test_the_virtual_camera_tiles_its_sources_and_never_watches_itself(monkeypatch):
    pyvirtualcam = pytest.importorskip("pyvirtualcam")
    # Replaces v4l2loopback, a kernel module that tests cannot load. The rest of pyvirtualcam is real.
    driver = Mock(spec=["device", "send", "close"], device=lambda: "/dev/video9")
    monkeypatch.setattr(pyvirtualcam.camera, "BACKENDS", {"test": lambda **_: driver})
    for sources, row, expected in [
        ([create_source()], 360, [0, 200, 200]),
        ([create_source(), create_source(gray_level=100)], 180, [0, 200, 100]),
    ]:
        async with open_virtual_camera(sources, print):
            await asyncio.sleep(0)
        assert driver.send.call_args[0][0].reshape(720, 1280, 3)[row, [0, 400, 900], 0].tolist() == expected
    with pytest.raises(CallguardError, match="both a source and"):
        await open_virtual_camera([create_source(), create_source("Loop", "/dev/video9")], print).__aenter__()
    monkeypatch.setattr(pyvirtualcam.camera, "BACKENDS", {})
    with pytest.raises(CallguardError, match="v4l2loopback"):
        await open_virtual_camera([], print).__aenter__()
    monkeypatch.setitem(sys.modules, "pyvirtualcam", None)
    with pytest.raises(CallguardError, match="needs an extra"):
        await open_virtual_camera([], print).__aenter__()
