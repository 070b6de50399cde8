import csv
import itertools
from unittest.mock import patch

import cv2
import numpy as np
import pytest

from callguard.faces.crop import CropSpec, crop_face, get_bounding_square
from callguard.faces.detector import FaceDetector
from callguard.faces.mesh import FaceMesh
from callguard.faces.tile_search import get_tiles
from callguard.faces.tracker import FaceTracker
from callguard.media.file_reader import open_recording
from callguard.media.sampler import sample_frames
from tests.analysis.synthetic_media import create_camera_image, create_portrait, create_scene

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def shared_tracker():
    with FaceTracker() as tracker:
        yield tracker


@pytest.fixture
def tracker(shared_tracker):
    shared_tracker.reset()
    return shared_tracker


def track_ids(tracker, *images):
    """Return the face ids in each of `images`, from left to right."""
    return [
        [face.id for face in sorted(tracker.update(image, index / 5), key=lambda face: face.points[:, 0].mean())]
        for index, image in enumerate(images)
    ]


def test_the_mesh_lies_on_the_face(tracker):
    (face,) = tracker.update(create_portrait(), 0)
    assert face.points.shape == (468, 3)
    # The pupils and the mouth of the portrait.
    for corners, position in [((33, 133), (224, 191)), ((362, 263), (305, 188)), ((13, 14), (267, 276))]:
        assert face.points[list(corners), :2].mean(axis=0) == pytest.approx(position, abs=8)


def test_a_face_that_fills_the_image_is_found(tracker):
    assert len(tracker.update(create_portrait()[115:335, 155:375], 0)) == 1


@pytest.mark.parametrize("shape", [(360, 640), (1, 1), (2, 3000), (3000, 2)])
def test_noise_of_any_shape_has_no_face(tracker, shape):
    assert tracker.update(np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8), 0) == []


def test_ids_follow_moving_faces(tracker):
    images = [
        create_scene((create_portrait(), 120 + 12 * n, 150, 90), (create_portrait(person=1), 500, 120 + 12 * n, 90))
        for n in range(8)
    ]
    first, *rest = track_ids(tracker, *images)
    assert len(set(first)) == 2
    assert all(each == first for each in rest)


def test_an_id_survives_an_occlusion(tracker):
    covered = cv2.circle(create_camera_image().copy(), (320, 180), 110, (200, 160, 140), -1)
    assert track_ids(tracker, create_camera_image(), *[covered] * 8, create_camera_image()) == [[1], *[[]] * 8, [1]]


def test_an_id_survives_tilt_exposure_resolution_and_a_forgery(tracker):
    tilted = [
        cv2.warpAffine(create_camera_image(), cv2.getRotationMatrix2D((320, 180), a, 1), (640, 360))
        for a in (15, 30, 15)
    ]
    images = [
        create_camera_image(),
        *tilted,
        (create_camera_image() * 0.7).astype(np.uint8),
        cv2.resize(create_camera_image(), (1280, 720)),
        create_camera_image(),
    ]
    assert track_ids(tracker, *images, create_camera_image(fake=True)) == [[1]] * 8


def test_another_speaker_in_the_same_position_gets_another_id(tracker):
    assert track_ids(
        tracker,
        create_camera_image(),
        create_camera_image(person=1),
        create_camera_image(person=3),
        create_camera_image(),
    ) == [[1], [2], [3], [1]]


def test_an_id_survives_a_flickering_forgery_and_a_lamp(tracker):
    side_lit = np.uint8(np.minimum(create_camera_image() * np.linspace(1, 1.5, 640)[:, None] * (1.1, 1, 0.9), 255))
    assert (
        track_ids(
            tracker, *[create_camera_image(), create_camera_image(fake=True)] * 2, side_lit, create_camera_image()
        )
        == [[1]] * 6
    )


def test_ids_follow_people_who_change_tiles(tracker):
    one, other = create_portrait(), create_portrait(person=2)
    before, after = (create_scene((a, 160, 180, 100), (b, 480, 180, 100)) for a, b in [(one, other), (other, one)])
    first, second = track_ids(tracker, before, after)
    assert len(first) == 2
    assert second == first[::-1]


def get_tile_centres():
    return [(256 + 512 * column + 23 * row, 144 + 288 * row) for row in range(5) for column in range(5)]


def test_a_small_newcomer_to_a_large_screen_is_found(tracker):
    alone = [(create_portrait(), 400, 400, 200)]
    before, after = (
        create_scene(*faces, size=(2560, 1440)) for faces in (alone, [*alone, (create_portrait(), 2300, 1250, 48)])
    )
    assert track_ids(tracker, before, *[after] * 16)[-1] == [1, 2]


def test_a_close_up_is_searched_a_quarter_as_often_and_still_everywhere(tracker, monkeypatch):
    def get_searched_tiles(face_px, length_s):
        image, tiles = create_scene((create_portrait(), 700, 500, face_px), size=(1920, 1080)), []
        monkeypatch.setattr("callguard.faces.tracker.detect_in_tile", lambda _, __, tile: tiles.append(tile) or [])
        monkeypatch.setattr("callguard.faces.change_gate.TILE_TIMEOUT_S", 0)
        tracker.reset()
        tracker.update(image, 0)
        tiles.clear()
        assert all(tracker.update(image, length_s * part) for part in (0.5, 1))
        return tuple(tiles)

    assert get_searched_tiles(400, 12) == get_searched_tiles(200, 3) == get_tiles(1920, 1080)


def test_a_reused_mesh_follows_the_face_and_is_refitted_every_second(tracker):
    fitting, fit_times_s = tracker.clone(), []
    for index in range(11):
        matrix = cv2.getRotationMatrix2D((320, 180), index, 1) + np.array([[0, 0, 3 * index], [0, 0, -2 * index]])
        image = cv2.warpAffine(create_camera_image(), matrix, (640, 360))
        (expected,) = fitting.update(image, index / 5)
        with patch.object(FaceMesh, "fit", autospec=True, side_effect=FaceMesh.fit) as fit:
            (actual,) = tracker.update(image, index / 5, reuse_meshes=True)
        fit_times_s += [index / 5] * fit.called
        assert actual.id == 1
        assert np.abs(actual.points - expected.points)[:, :2].mean() < 2
    assert fit_times_s == [0, 1, 2]


def test_a_mesh_is_not_reused_for_a_face_that_was_covered(tracker):
    image = create_camera_image().copy()
    tracker.update(image, 0, reuse_meshes=True)
    image[190:260, 250:390] = image[190:260, 250:390].mean(axis=(0, 1))
    with patch.object(FaceMesh, "fit", autospec=True, side_effect=FaceMesh.fit) as fit:
        tracker.update(image, 0.2, reuse_meshes=True)
    assert fit.called


@pytest.mark.parametrize("faces", [[], [(create_portrait(), 160, 180, 110)]], ids=["empty", "one face"])
def test_an_unchanged_image_is_seldom_searched_and_a_newcomer_is_found_at_the_next_search(tracker, faces):
    before, after = create_scene(*faces), create_scene(*faces, (create_portrait(), 480, 180, 110))
    tracker.update(before, 0)
    with patch.object(FaceDetector, "detect", autospec=True, side_effect=FaceDetector.detect) as detect:
        for index in range(1, 11):
            tracker.update(before, index / 5)
    assert not detect.called
    assert len(tracker.update(after, 3)) == len(faces) + 1


def test_25_faces_of_48_px_are_followed(tracker):
    screen = create_scene(*[(create_portrait(), x, y, 48) for x, y in get_tile_centres()], size=(2560, 1440))
    first, second = track_ids(tracker, screen, screen)
    assert len(set(first)) == 25
    assert second == first


def test_a_speaker_in_real_video_keeps_one_id(tracker, corpus):
    with open_recording(corpus / "calls" / "real-720p.mp4") as recording:
        actual = [[face.id for face in tracker.update(f.image, f.time_s)] for f in sample_frames(recording.frames())]
    assert actual == [[1]] * len(actual)


@pytest.fixture(scope="module")
def people(shared_tracker, corpus):
    """Fifty real people, each with a face of 100 px, and its mesh."""
    with (corpus / "manifest.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if (row["split"], row["label"]) == ("train", "real")]
    # The people of `crema-d` share a studio, its light and their clothes, which the tracker cannot tell apart.
    clips = {row["group"]: row["path"] for row in rows if row["seconds"] and row["source"] != "crema-d"}
    people = []
    for path in list(clips.values())[::2]:
        shared_tracker.reset()
        with open_recording(corpus / path) as recording:
            image = next(recording.frames()).image
        if len(faces := shared_tracker.update(image, 0)) == 1:
            scale = 100 / get_bounding_square(faces[0].points).side_px
            small = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            people.append((small[:280, :280], faces[0].points[:, :2] * scale))
        if len(people) == 50:
            break
    return people


def test_no_id_passes_between_speakers_who_share_a_position_and_a_background(people, tracker):
    images = []
    for person, points in people:
        face = get_bounding_square(points)
        move = np.array([[1, 0, 160 - face.x_px], [0, 1, 120 - face.y_px]])
        tile = cv2.warpAffine(person, move, (320, 240), borderMode=cv2.BORDER_REPLICATE)
        head = cv2.ellipse(np.zeros((240, 320), np.uint8), ((160, 115), (95, 135), 0), 1, -1)
        body = cv2.ellipse(head, ((160, 250), (220, 170), 0), 1, -1)
        images.append(np.where(body[..., None], tile, np.uint8((70, 110, 160))))
    actual = track_ids(tracker, *images)
    assert sum(map(len, actual)) >= 48
    assert not any(set(one) & set(other) for one, other in itertools.pairwise(actual))


def test_no_id_passes_on_when_a_gallery_of_real_people_turns_its_page(people, tracker):
    pages = np.full((2, 1440, 2560, 3), 30, np.uint8)
    for (person, _), (page, (x, y)) in zip(people, itertools.product(pages, get_tile_centres()), strict=True):
        page[y - 140 :, x - 140 :][: person.shape[0], : person.shape[1]] = person
    tracker.reset()
    first, second = track_ids(tracker, *pages)
    assert min(len(first), len(second)) >= 24
    assert not set(first) & set(second)


def test_clones_track_their_streams_as_if_alone(tracker):
    streams = [
        [create_scene((create_portrait(person=person), x + 9 * step, 180, 120)) for step in range(4)]
        for person, x in ((0, 150), (1, 450))
    ]
    clones = [tracker.clone(), tracker.clone()]
    together = [
        [clone.update(image, step / 5) for clone, image in zip(clones, images, strict=True)]
        for step, images in enumerate(zip(*streams, strict=True))
    ]
    for index, images in enumerate(streams):
        tracker.reset()
        for step, image in enumerate(images):
            (alone,), (beside,) = tracker.update(image, step / 5), together[step][index]
            assert alone.id == beside.id
            assert np.array_equal(alone.points, beside.points)


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_a_rotated_face_gives_the_upright_crop(tracker, quarter_turns):
    crops = []
    for image in (create_camera_image(), np.ascontiguousarray(np.rot90(create_camera_image(), quarter_turns))):
        tracker.reset()
        (face,) = tracker.update(image, 0)
        crops.append(crop_face(image, face.points, CropSpec(64)).ravel())
        assert [each.id for each in tracker.update(image, 1)] == [face.id]
    assert np.corrcoef(crops)[0, 1] > 0.9
