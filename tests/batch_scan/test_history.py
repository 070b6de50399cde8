import numpy as np
import pytest

from callguard.analysis.events import FaceReport, FrameChecked, State
from callguard.analysis.face_state import FaceMeasurement
from callguard.batch_scan.history import MAX_FACES, MAX_OVERVIEWS, ScanHistory
from callguard.faces.crop import CropSpec
from callguard.inference.card import Card, NetworkSpec
from callguard.media.frame import Frame


@pytest.fixture
def history():
    return ScanHistory(Card(name="test", network=NetworkSpec(), crop=CropSpec()))


def add_check(history, face_ids, time_s, logit=-2, state=State.NO_SIGNS):
    for face_id in face_ids:
        history.add_measurement(FaceMeasurement(face_id, time_s, logit, None, None, None, None))
    event = FrameChecked("", time_s, tuple(FaceReport(face_id, (0, 0, 1, 1), state, 0.5) for face_id in face_ids))
    history.add_frame(Frame(np.zeros((8, 8, 3), np.uint8), time_s), event)
    history.handle_event(event)


def test_the_crops_are_the_most_suspect_and_are_spread_in_time(history):
    for index in range(100):
        add_check(history, [1], index / 5, logit=4 if 50 <= index < 53 else -index)
    assert [crop.time_s for crop in history.faces[1].crops] == [10, 0, 1]


def test_of_many_faces_the_most_suspect_are_kept(history):
    for index in range(3 * MAX_FACES):
        add_check(history, [index], index, *((4, State.SUSPECT) if index == 50 else ()))
    assert len(history.faces) == MAX_FACES and 50 in history.faces
    assert [[*overview.boxes] for overview in history.overviews] == [[index] for index in (*range(MAX_OVERVIEWS), 50)]


def test_an_overview_replaces_those_whose_faces_it_includes(history):
    for time_s, face_ids in enumerate(([1], [1, 2], [2], [3], [1, 2])):
        add_check(history, face_ids, time_s)
    assert [(overview.time_s, [*overview.boxes]) for overview in history.overviews] == [(1, [1, 2]), (3, [3])]
