import av
import numpy as np
import pytest
from PIL import Image

from callguard.analysis.events import Cue
from callguard.analysis.fusion import Fusion
from callguard.analysis.scanner import INCOMPLETE_FILE_REASON, Scanner
from callguard.analysis.smoother import INSUFFICIENT_COVERAGE_REASON, Smoother
from callguard.errors import CallguardError
from callguard.media.frame import Frame
from tests.analysis.synthetic_media import (
    create_camera_image,
    create_moving_scenes,
    create_portrait,
    create_scene,
    create_timed_frames,
    write_video,
)

pytestmark = pytest.mark.slow

REAL, FAKE = create_camera_image(), create_camera_image(fake=True)


def test_no_face(scanner):
    result = scanner.scan_frames(create_timed_frames((1, create_scene())))
    assert (result.verdict, result.score, result.faces, result.scored_s) == ("no_face", None, (), 0)


def test_a_clip_too_short_to_warn_is_cannot_tell(scanner):
    result = scanner.scan_frames(create_timed_frames((1, FAKE)))
    assert (result.verdict, result.reasons) == ("cannot_tell", (INSUFFICIENT_COVERAGE_REASON,))
    assert result.score > 0.9


def test_a_face_that_cannot_be_judged_still_has_a_score(scanner):
    result = scanner.scan_frames(create_timed_frames((3, create_scene((create_portrait(fake=True), 320, 180, 50)))))
    assert (result.verdict, result.scored_s, result.first_warning_s) == ("cannot_tell", 0, None)
    assert result.score > 0.9


def test_a_mostly_dark_recording_cannot_be_classified(scanner):
    assert scanner.scan_frames(create_timed_frames((3, REAL), (8, FAKE // 24))).verdict == "cannot_tell"


def test_a_passerby_does_not_decide_the_score(scanner):
    main = (create_portrait(), 160, 180, 100)
    both = create_scene(main, (create_portrait(True, 1), 480, 180, 100))
    result = scanner.scan_frames(create_timed_frames((0.4, both), (3, create_scene(main))))
    assert max(face.score for face in result.faces) > 0.9
    assert result.verdict == "no_signs"
    assert result.score < 0.1


def test_every_face_of_a_image_is_judged_on_its_one_score(scanner):
    faces = [(create_portrait(index == 7), 160 + index % 4 * 320, 180 + index // 4 * 360, 110) for index in range(8)]
    result = scanner.scan_frames(create_timed_frames((0.2, create_scene(*faces, size=(1280, 720)))), is_image=True)
    assert sorted(face.verdict for face in result.faces) == ["no_signs"] * 7 + ["suspect"]
    assert (result.verdict, result.first_warning_s) == ("suspect", 0)


def test_replaying_the_measurements_gives_the_result(scanner):
    measurements = []
    result = scanner.scan_frames(create_timed_frames((2, REAL), (3, FAKE), rate=30), on_measurement=measurements.append)
    smoother = Smoother(scanner.card.calibration)
    for measurement in measurements:
        smoother.observe(measurement.time_s, measurement.logit, measurement.quality_issue)
    assert len(measurements) == pytest.approx(25, abs=2)
    assert result.verdict == "suspect"
    assert (smoother.first_warning_s, smoother.overall_score) == (result.first_warning_s, result.score)


def test_a_real_face_does_not_mask_one_that_is_too_small(scanner):
    result = scanner.scan_frames(
        create_timed_frames(
            (3, create_scene((create_portrait(), 160, 180, 120), (create_portrait(True, 1), 480, 180, 56)))
        )
    )
    assert (result.verdict, sorted(face.verdict for face in result.faces)) == (
        "cannot_tell",
        ["cannot_tell", "no_signs"],
    )
    assert result.score > 0.9


def test_a_real_face_does_not_mask_a_looped_one(scanner):
    live = create_moving_scenes(9, (create_portrait(), 160, 180, 110))
    looped = create_moving_scenes(3, (create_portrait(person=1), 480, 180, 110)) * 3
    frames = [
        Frame(np.hstack([left.image[:, :320], right.image[:, 320:]]), left.time_s)
        for left, right in zip(live, looped, strict=True)
    ]
    result = scanner.scan_frames(frames, sample=False)
    assert (result.verdict, result.cues) == ("cannot_tell", (Cue.LOOPED,))
    assert "no_signs" in [face.verdict for face in result.faces]


def test_a_poster_sets_neither_the_verdict_nor_the_score(scanner):
    frames = create_moving_scenes(4, (create_portrait(), 160, 180, 110), (create_portrait(True, 1), 480, 180, 110))
    result = scanner.scan_frames(frames)
    assert (result.verdict, sorted(face.background for face in result.faces)) == ("no_signs", [False, True])
    assert result.score < 0.1


def write_tracks(path, *tracks):
    """Write a Matroska file with a video track at 5 frames a second for each (codec, images) of `tracks`."""
    with av.open(str(path), "w") as output:
        streams = [
            output.add_stream(codec, 5, {"preset": "ultrafast"} if codec == "libx264" else {}) for codec, _ in tracks
        ]
        for stream, (codec, images) in zip(streams, tracks, strict=True):
            stream.height, stream.width = images[0].shape[:2]
            stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for stream, (_, images) in zip(streams, tracks, strict=True):
            for image in images:
                output.mux(stream.encode(av.VideoFrame.from_ndarray(image)))
            output.mux(stream.encode(None))
    return path


def test_a_fake_in_a_second_video_track_is_detected(scanner, tmp_path):
    result = scanner.scan_file(write_tracks(tmp_path / "two.mkv", ("libx264", [REAL] * 15), ("libx264", [FAKE] * 15)))
    assert (result.verdict, [face.id for face in result.faces]) == ("suspect", [1, 2])


@pytest.mark.parametrize(("image", "expected"), [(FAKE, "suspect"), (REAL, "no_signs")], ids=["fake", "real"])
def test_cover_art_in_a_plain_track_does_not_decide_the_verdict(scanner, tmp_path, image, expected):
    cover = create_scene((create_portrait(), 400, 400, 200), size=(800, 800))
    path = write_tracks(tmp_path / "cover.mkv", ("mjpeg", [cover]), ("libx264", [image] * 15))
    assert scanner.scan_file(path).verdict == expected


def test_a_truncated_file_without_a_warning_is_cannot_tell(scanner, tmp_path):
    path = write_video(tmp_path / "cut.mkv", create_moving_scenes(6, (create_portrait(), 320, 180, 150), rate=10))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    result = scanner.scan_file(path)
    assert (result.verdict, result.reasons) == ("cannot_tell", (INCOMPLETE_FILE_REASON,))
    assert result.faces[0].verdict == "no_signs" and "cut short" in result.damage


def test_an_image_too_wide_for_opencv_is_refused(scanner, tmp_path):
    Image.new("RGB", (40_000, 200)).save(tmp_path / "wide.png")
    with pytest.raises(CallguardError, match="32000 pixels a side: 40000 x 200"):
        scanner.scan_file(tmp_path / "wide.png")


def test_a_fake_that_only_the_large_model_detects_is_scored_once_a_second_and_replays(scanner, scorer, large_scorer):
    frames, measurements = create_timed_frames((2, REAL), (4, create_camera_image(person=2)), rate=10), []
    assert scanner.scan_frames(frames[20:]).verdict == "no_signs"
    with Scanner(scanner.card, scorer, large_scorer) as both:
        result = both.scan_frames(frames, on_measurement=measurements.append)
        assert both.scan_frames(frames[-1:], is_image=True).verdict == "suspect"
    assert result.verdict == "suspect" and 2 < result.first_warning_s < 6
    assert [round(each.time_s) for each in measurements if each.large_logit is not None] == list(range(6))
    face = result.faces[-1]
    smoother = Smoother(scanner.card.calibration, Fusion.from_card(large_scorer.model.card))
    for each in (each for each in measurements if each.face_id == face.id):
        smoother.observe(each.time_s, each.logit, each.quality_issue, each.large_logit, each.after_absence)
    assert (smoother.first_warning_s, smoother.overall_score) == (face.first_warning_s, face.score)


def test_a_settled_face_is_scored_half_as_often_and_covers_the_whole_recording(scorer):
    measurements, frames = [], create_moving_scenes(20, (create_portrait(), 320, 180, 150))
    with Scanner(scorer.model.card, scorer) as scanner:
        result = scanner.scan_frames(frames, sample=False, on_measurement=measurements.append)
    assert (result.verdict, result.scored_s) == ("no_signs", pytest.approx(19.8))
    assert len(measurements) == pytest.approx(75, abs=1)
