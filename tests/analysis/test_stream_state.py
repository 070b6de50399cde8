import json
from dataclasses import asdict

import pytest

from callguard.analysis.events import Cue, FaceReport, FrameChecked, GuardStatus, HealthCode, State, WarningChanged
from callguard.analysis.stream_state import NOT_CHECKED, StatusCause, StreamState


def create_face(state, face_id=1, score=0.5, **fields):
    return FaceReport(face_id, (0, 0, 1, 1), state, score, **fields)


def create_state(*faces):
    state = StreamState()
    state.start_video(0)
    state.handle_event(FrameChecked("a", 0, faces, ("small",)), 0)
    return state


def get_summary(state, now_s):
    status = state.get_status(now_s)
    return status.state, status.cause


CLEAN, SUSPECT = create_face(State.NO_SIGNS), create_face(State.SUSPECT, 2, reasons=("forged",))


def test_the_worst_face_sets_the_state_and_its_reasons():
    looped = create_face(State.CANNOT_TELL, 3, reasons=("loop",), cues=(Cue.LOOPED,))
    status = create_state(CLEAN, create_face(State.CANNOT_TELL, 4), looped).get_status(1)
    assert (status.state, status.reasons, status.cues) == (State.CANNOT_TELL, ("loop",), (Cue.LOOPED,))
    assert [face.id for face in status.faces] == [3, 4, 1]
    assert create_state(CLEAN, looped, SUSPECT).get_status(1).state is State.SUSPECT
    assert json.loads(json.dumps(asdict(status)))["models"] == ["small"]


def test_a_background_face_sets_neither_the_state_nor_the_score():
    poster = create_face(State.CANNOT_TELL, 2, 0.99, background=True)
    status = create_state(CLEAN, poster).get_status(1)
    assert (status.state, status.score, len(status.faces)) == (State.NO_SIGNS, 0.5, 2)
    assert get_summary(create_state(poster), 1) == (State.CANNOT_TELL, StatusCause.NO_FACE)


def test_a_stale_result_is_not_displayed():
    state = create_state(CLEAN)
    assert get_summary(state, 2.9) == (State.NO_SIGNS, StatusCause.FACE)
    assert get_summary(state, 3) == (NOT_CHECKED, StatusCause.NO_RESULTS)
    assert state.get_status(3).faces == ()


def test_a_new_video_is_checking_until_the_startup_timeout():
    state = StreamState()
    assert get_summary(state, 0) == (NOT_CHECKED, StatusCause.NO_VIDEO)
    state.start_video(1)
    assert get_summary(state, 8) == (State.CHECKING, StatusCause.STARTING)
    assert get_summary(state, 9) == (NOT_CHECKED, StatusCause.NO_RESULTS)


@pytest.mark.parametrize("code", HealthCode)
def test_a_health_issue_withdraws_no_signs_and_keeps_a_warning(code):
    clean, suspect = create_state(CLEAN), create_state(SUSPECT)
    for state in (clean, suspect):
        state.handle_event(GuardStatus.from_code("a", code), 1)
    status = clean.get_status(1)
    assert status.state == (NOT_CHECKED if code.is_unchecked else State.CANNOT_TELL)
    assert (status.health, status.reasons) == (code, (code.message,))
    assert (suspect.get_status(1).state, suspect.get_status(1).reasons) == (State.SUSPECT, ("forged", code.message))
    clean.handle_event(GuardStatus.from_code("a", None), 2)
    assert clean.get_status(2).state is State.NO_SIGNS


def test_restarting_the_video_does_not_keep_a_caller_at_checking():
    state, states = StreamState(), []
    for now_s in range(25):
        state.stop_video()
        state.start_video(now_s)
        states.append(state.get_status(now_s).state)
    assert states == [State.CHECKING] * 20 + [State.CANNOT_TELL] * 5
    state.handle_event(FrameChecked("a", 0, (CLEAN,)), 25)
    state.start_video(26)
    assert state.get_status(26).state is State.CHECKING


def test_a_warning_stays_open_across_streams_until_it_is_cleared():
    state = create_state()
    state.handle_event(WarningChanged("a", 0, SUSPECT, "raised"), 1)
    state.stop_video(camera_off=True)
    assert get_summary(state, 2) == (NOT_CHECKED, StatusCause.CAMERA_OFF)
    assert state.get_status(2).warned and state.open_warnings == (SUSPECT,)
    state.start_video(3)
    state.handle_event(WarningChanged("b", 0, create_face(State.NO_SIGNS, 2), "cleared"), 4)
    assert (state.get_status(4).warned, state.warning_count) == (False, 1)


def test_a_face_stays_inconclusive_after_ten_seconds():
    state, face = create_state(), create_face(State.CANNOT_TELL, inconclusive=True)
    flags = []
    for now_s in range(12):
        state.handle_event(FrameChecked("a", now_s, (face,)), now_s)
        flags.append(state.get_status(now_s).stays_inconclusive)
    assert flags == [False] * 10 + [True] * 2
