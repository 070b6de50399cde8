"""A cue reaches the user as a notice, and never as a warning."""

import json

import av
import pytest

from callguard.analysis.events import Cue, FrameChecked, State
from callguard.analysis.notice_filter import NoticeFilter
from callguard.analysis.pipeline import Pipeline
from callguard.media.frame import Frame
from tests.analysis.cues.cue_fixtures import (
    add_motion,
    create_face_image,
    create_frames,
    create_live_images,
    create_swapped_image,
    repeat_image,
)

pytestmark = pytest.mark.slow


def test_a_scan_reports_a_loop_as_cannot_tell(scanner):
    result = scanner.scan_frames(create_frames(create_live_images(3) * 3))
    output = json.loads(json.dumps(result.as_json()))
    assert (output["verdict"], output["first_warning_s"]) == ("cannot_tell", None)
    assert output["cues"] == output["faces"][0]["cues"] == ["looped"]
    assert output["reasons"] == [Cue.LOOPED.reason]


def test_a_single_image_has_no_still_picture_cue(scanner):
    result = scanner.scan_frames(create_frames([create_face_image()]), is_image=True)
    assert (result.verdict, result.as_json()["cues"]) == ("no_signs", ())


def test_a_cue_does_not_hide_a_warning(scanner):
    result = scanner.scan_frames(create_frames(repeat_image(create_face_image(fake=True), 9)))
    assert (result.verdict, result.cues) == ("suspect", (Cue.STILL_PICTURE,))
    assert result.reasons[-1] == Cue.STILL_PICTURE.reason


def test_a_live_notice_is_new_once_and_ends_when_the_face_moves(scorer):
    frames = create_frames(repeat_image(create_face_image(), 9) + create_live_images(1))[::3]
    with Pipeline("camera", scorer.model.card) as pipeline:
        events = [event for frame in frames for event in pipeline.process_frame(frame, scorer)]
    assert all(isinstance(event, FrameChecked) for event in events)
    (still,), (moved,) = events[44].faces, events[-1].faces
    assert (still.state, still.cues) == (State.CANNOT_TELL, (Cue.STILL_PICTURE,))
    assert (moved.state, moved.cues) == (State.NO_SIGNS, ())
    notice_filter = NoticeFilter()
    assert [cue for event in events for _, cue in notice_filter.get_new_notices(event)] == [Cue.STILL_PICTURE]


def test_a_flicker_between_samples_is_detected_in_decoded_frames(scanner):
    images = repeat_image(create_swapped_image(), 2)
    images[15] = create_face_image()
    frames = create_frames(add_motion(images, amplitude_px=1))
    decoded = [Frame(av.VideoFrame.from_ndarray(frame.image), frame.time_s) for frame in frames]
    assert scanner.scan_frames(decoded).cues == (Cue.FLICKER,)
