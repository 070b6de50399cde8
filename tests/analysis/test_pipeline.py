from collections import Counter
from dataclasses import replace

import cv2
import numpy as np
import pytest

from callguard.analysis.events import Cue, FaceReport, State, WarningChanged
from callguard.analysis.face_state import FORGERY_REASON, KIND_REASONS, NOT_VISIBLE_REASON
from callguard.analysis.pipeline import FACES_PER_FRAME, Pipeline, process_batch, take_large_requests
from callguard.faces.quality import QualityIssue
from callguard.media.frame import Frame
from tests.analysis.synthetic_media import (
    create_camera_image,
    create_moving_scenes,
    create_portrait,
    create_scene,
    create_timed_frames,
)

pytestmark = pytest.mark.slow

REAL, FAKE, EMPTY = create_camera_image(), create_camera_image(fake=True), create_scene()
SPEAKER, POSTER = (create_portrait(), 160, 180, 110), (create_portrait(True, 1), 480, 180, 110)


def run_pipeline(scorer, frames, **options):
    """Return the `WarningChanged` events of `frames`, and the last frame's faces."""
    with Pipeline("test", scorer.model.card, **options) as pipeline:
        events = [event for frame in frames for event in pipeline.process_frame(frame, scorer)]
    return [event for event in events if isinstance(event, WarningChanged)], events[-1].faces


def test_a_real_face_shows_no_signs(scorer):
    changes, (face,) = run_pipeline(scorer, create_timed_frames((3, REAL)))
    assert (changes, face.state, face.reasons) == ([], State.NO_SIGNS, ())
    left, top, width, height = face.box
    assert (left + width / 2, top + height / 2, height) == pytest.approx((0.5, 0.5, 150 / 360), abs=0.05)


def test_a_fake_switched_on_and_off_raises_and_clears_one_warning(scorer):
    (raised, cleared), _ = run_pipeline(scorer, create_timed_frames((3, REAL), (3, FAKE), (8, REAL)))
    assert (raised.change, cleared.change) == ("raised", "cleared")
    assert 4.7 <= raised.time_s <= 5.6
    assert raised.face.reasons == (FORGERY_REASON, KIND_REASONS[0])


def test_on_a_camera_hiding_does_not_clear_a_warning(scorer):
    _, (hidden,) = run_pipeline(scorer, create_timed_frames((6, FAKE), (40, EMPTY), rate=0.5))
    assert (hidden.state, hidden.in_sight, hidden.reasons[-1]) == (State.SUSPECT, False, NOT_VISIBLE_REASON)
    _, (back,) = run_pipeline(
        scorer, create_timed_frames((6, FAKE), (40, EMPTY), (2, create_camera_image(person=1)), rate=0.5)
    )
    assert (back.id, back.state, back.in_sight) == (1, State.SUSPECT, True)


def test_on_a_camera_a_changing_light_does_not_reset_the_evidence(scorer):
    (raised,), _ = run_pipeline(
        scorer, create_timed_frames(*[(0.8, create_camera_image(True, person)) for person in range(4)])
    )
    assert raised.time_s == pytest.approx(2)


def test_in_a_gallery_a_warning_stays_with_its_person(scorer):
    _, (other, gone) = run_pipeline(
        scorer, create_timed_frames((3, FAKE), (0.2, create_camera_image(person=1))), gallery=True
    )
    assert (other.id, other.state) == (2, State.CHECKING)
    assert (gone.id, gone.state, gone.in_sight) == (1, State.SUSPECT, False)
    _, (back,) = run_pipeline(
        scorer, create_timed_frames((3, FAKE), (4, create_camera_image(person=1)), (0.2, FAKE)), gallery=True
    )
    assert (back.id, back.state) == (1, State.SUSPECT)


def test_a_resumed_gallery_keeps_a_warning_on_its_tile(scorer):
    pair = create_scene((create_portrait(), 160, 180, 100), (create_portrait(person=1), 480, 180, 100))
    warned = [FaceReport(7, (0.68, 0.36, 0.14, 0.28), State.SUSPECT, 0.99)]
    _, faces = run_pipeline(scorer, create_timed_frames((0.2, pair)), gallery=True, warned=warned, first_id=8)
    assert {(face.id, face.state, face.box[0] > 0.5) for face in faces} == {
        (7, State.SUSPECT, True),
        (8, State.CHECKING, False),
    }


def test_25_faces_share_the_budget_and_only_the_fake_is_warned_of(scorer):
    tiles = [
        (create_portrait(fake=index == 17), 256 + index % 5 * 512, 144 + index // 5 * 288, 48 if index < 3 else 120)
        for index in range(25)
    ]
    measurements = []
    frames = create_timed_frames((4, create_scene(*tiles, size=(2560, 1440))))
    (raised,), faces = run_pipeline(scorer, frames, gallery=True, on_measurement=measurements.append)
    assert (int(raised.face.box[0] * 5), int(raised.face.box[1] * 5)) == (2, 3)
    assert Counter(face.state for face in faces) == {State.NO_SIGNS: 21, State.CANNOT_TELL: 3, State.SUSPECT: 1}
    assert all(face.too_small for face in faces if face.state is State.CANNOT_TELL)
    assert max(Counter(each.time_s for each in measurements if each.logit is not None).values()) == FACES_PER_FRAME
    turns = Counter(each.face_id for each in measurements).values()
    assert max(turns) - min(turns) <= 1


def test_a_batch_gives_each_stream_its_own_scores(scorer):
    card = scorer.model.card
    with Pipeline("a", card) as a, Pipeline("b", card) as b, Pipeline("c", card) as c:
        events = process_batch(
            list(zip((a, b, c), create_timed_frames((1, FAKE), (1, EMPTY), (1, REAL), rate=1), strict=True)), scorer
        )
    assert {event.stream: [round(face.score) for face in event.faces] for event in events} == {
        "a": [1],
        "b": [],
        "c": [0],
    }


def test_a_gallery_face_that_expires_has_its_warning_cleared(scorer):
    frames = [*create_timed_frames((3, FAKE), rate=1), Frame(EMPTY, 20), Frame(EMPTY, 40)]
    (raised, cleared), faces = run_pipeline(scorer, frames, gallery=True)
    assert (cleared.change, cleared.face.id, cleared.time_s, faces) == ("cleared", raised.face.id, 40, ())
    assert (cleared.face.state, cleared.face.in_sight) == (State.CANNOT_TELL, False)


def test_a_resumed_warning_stays_open_and_then_clears(scorer):
    warned = [FaceReport(7, (0, 0, 0.1, 0.1), State.SUSPECT, 0.99)]
    (cleared,), (face,) = run_pipeline(scorer, create_moving_scenes(12, SPEAKER, rate=1), warned=warned)
    assert (cleared.change, cleared.face.id, cleared.time_s, face.state) == ("cleared", 7, 10, State.NO_SIGNS)


def test_a_resumed_gallery_warning_whose_face_is_gone_expires(scorer):
    warned = [FaceReport(7, (0.4, 0.3, 0.2, 0.4), State.SUSPECT, 0.99, in_sight=False)]
    _, faces = run_pipeline(scorer, [Frame(REAL, 100)], gallery=True, warned=warned)
    assert [(face.id, face.state) for face in faces] == [(8, State.CHECKING), (7, State.SUSPECT)]
    (cleared,), _ = run_pipeline(scorer, [Frame(REAL, 100), Frame(REAL, 131)], gallery=True, warned=warned)
    assert (cleared.change, cleared.face.id) == ("cleared", 7)


def test_evidence_follows_arrival_times_and_events_keep_media_times(scorer):
    frames = [replace(frame, arrival_s=500 + 10 * frame.time_s) for frame in create_timed_frames((0.4, FAKE), rate=10)]
    (raised,), _ = run_pipeline(scorer, frames)
    assert raised.time_s == 0.2


def test_a_poster_beside_a_speaker_gets_a_notice_and_no_warning(scorer):
    changes, faces = run_pipeline(scorer, create_moving_scenes(9, SPEAKER, POSTER, rate=3))
    speaker, poster = sorted(faces, key=lambda face: face.box)
    assert (changes, speaker.state, speaker.background) == ([], State.NO_SIGNS, False)
    assert (poster.state, poster.cues, poster.background) == (State.CANNOT_TELL, (Cue.STILL_PICTURE,), True)


def test_a_poster_that_was_in_view_before_the_speaker_has_its_warning_cleared(scorer):
    with_speaker = [replace(frame, time_s=frame.time_s + 3) for frame in create_moving_scenes(2, SPEAKER, POSTER)]
    changes, _ = run_pipeline(
        scorer, create_timed_frames((3, create_scene(POSTER)), rate=1) + with_speaker, gallery=True
    )
    assert [event.change for event in changes] == ["raised", "cleared"]


def test_a_small_moving_face_does_not_put_a_large_photograph_in_the_background(scorer):
    frames = create_moving_scenes(3, (create_portrait(), 90, 180, 75), (create_portrait(True, 1), 430, 180, 160))
    changes, faces = run_pipeline(scorer, frames)
    photograph = max(faces, key=lambda face: face.box)
    assert (changes, photograph.state, photograph.background) == ([], State.CANNOT_TELL, False)


def test_a_covered_face_is_cannot_tell(scorer):
    masked = cv2.rectangle(REAL.copy(), (262, 186), (378, 255), (158, 201, 226), -1)
    measurements = []
    _, (face,) = run_pipeline(scorer, create_timed_frames((0.2, REAL), (1, masked)), on_measurement=measurements.append)
    assert [each.quality_issue for each in measurements] == [None] + [QualityIssue.OCCLUDED] * 5
    assert (face.state, face.reasons) == (State.CANNOT_TELL, (QualityIssue.OCCLUDED,))


def test_an_interlaced_face_is_cropped_from_one_field(scorer):
    combed = REAL.copy()
    combed[1::2] = np.roll(REAL, 5, axis=1)[1::2]
    measurements = []
    run_pipeline(scorer, [Frame(REAL, 0), Frame(combed, 1)], on_measurement=measurements.append)
    progressive, deinterlaced = (np.abs(np.diff(each.crop.astype(int), 2, axis=0)).mean() for each in measurements)
    assert deinterlaced < progressive


def test_large_requests_go_to_new_faces_first_and_then_to_the_longest_wait(scanner, scorer, large_scorer):
    pipelines = {
        name: Pipeline(name, scorer.model.card, large_card=large_scorer.model.card, tracker=scanner.tracker.clone())
        for name in "abc"
    }
    order = []
    for time_s in range(8):
        for name in "ab" if time_s < 3 else "abc":
            pipelines[name].process_frame(Frame(REAL, time_s), scorer)
        (request,) = take_large_requests(pipelines.values())
        assert request.crop.shape == (64, 64, 3)
        order += [name for name in "ab" + "c" * (time_s >= 3) if pipelines[name].get_large_priority() is None]
    assert "".join(order) == "abacbacb"


def test_an_undecided_face_waits_less_than_a_decided_one(scorer, large_scorer):
    priorities = []
    for large_logit in (-9, 1.2):
        with Pipeline("a", scorer.model.card, large_card=large_scorer.model.card) as pipeline:
            (first,) = pipeline.process_frame(Frame(REAL, 0), scorer)
            pipeline.take_large_request().set_result(large_logit)
            assert pipeline.take_large_request() is None
            *_, (last,) = (pipeline.process_frame(Frame(REAL, time_s), scorer) for time_s in range(1, 7))
            priorities.append((last.faces[0].inconclusive, pipeline.get_large_priority()))
        assert (first.models, last.models) == (("green",), ("green", "large"))
    assert priorities == [(False, 6), (True, 18)]


def test_a_settled_face_needs_every_frame_again_when_it_turns_or_leaves(scorer, monkeypatch):
    *settling, turned, frontal, absent = create_timed_frames((11, REAL), (0.2, EMPTY))
    with Pipeline("test", scorer.model.card) as pipeline:

        def needs_every_frame_after(*frames, yaw_deg=0):
            monkeypatch.setattr("callguard.analysis.pipeline.get_yaw_deg", lambda points: yaw_deg)
            for frame in frames:
                pipeline.process_frame(frame, scorer)
            return pipeline.needs_every_frame

        assert not needs_every_frame_after(*settling)
        assert needs_every_frame_after(turned, yaw_deg=-30)
        assert not needs_every_frame_after(frontal)
        assert needs_every_frame_after(absent)
