"""Every common container, codec and metadata variant gives the verdict of the reference file."""

import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image

from callguard.errors import CallguardError
from callguard.media.file_reader import open_recording
from tests.analysis.synthetic_media import create_camera_image, create_timed_frames, write_video

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg command")]
X264 = "-c:v libx264 -preset ultrafast -crf 18"


def run_ffmpeg(*arguments):
    tokens = [token for each in arguments for token in (each.split() if isinstance(each, str) else [each])]
    return subprocess.run(["ffmpeg", "-v", "error", "-y", *tokens], check=True, stdout=subprocess.PIPE).stdout


@pytest.fixture(scope="module")
def reference_path(tmp_path_factory):
    return write_video(
        tmp_path_factory.mktemp("reference") / "a.mp4",
        create_timed_frames((2, create_camera_image()), (4, create_camera_image(True)), rate=10),
    )


@pytest.fixture(scope="module")
def assert_matches_reference(scanner, reference_path):
    expected = scanner.scan_file(reference_path)

    def check_file(path):
        measurements = []
        result = scanner.scan_file(path, on_measurement=measurements.append)
        assert (result.verdict, len(result.faces), result.damage) == ("suspect", 1, None)
        assert result.first_warning_s == pytest.approx(expected.first_warning_s, abs=0.6)
        assert result.score == pytest.approx(expected.score, abs=0.1)
        eye_vector = measurements[0].points[263, :2] - measurements[0].points[33, :2]
        assert eye_vector / np.ptp(measurements[0].points[:, 1]) == pytest.approx(
            (0.57, 0), abs=0.07
        )  # Upright, square pixels.

    return check_file


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("variable.mkv", f"-vf select=lt(mod(n\\,7)\\,4) -vsync vfr {X264}"),
        ("ten-bit.mp4", "-c:v libx265 -pix_fmt yuv420p10le -preset ultrafast -x265-params log-level=none"),
        ("motion.avi", "-c:v mjpeg -q:v 3"),
        ("bare.mjpeg", "-r 25 -q:v 3"),
        ("bare.h264", X264),
        ("late.ts", "-c copy -output_ts_offset 50000"),
        ("late.mkv", "-c copy -output_ts_offset 50000"),
        ("late.mp4", "-c copy -output_ts_offset 500"),
        ("anamorphic.mp4", f"-vf scale=426:360,setsar=3/2 {X264}"),
        ("long-sound.mkv", "-f lavfi -i sine=d=9 -c:v copy"),
        ("latin-1-title.mkv", "-c copy -metadata title=caf\udce9"),
        ("moving.gif", "-vf fps=5"),
    ],
)
def test_video(reference_path, assert_matches_reference, tmp_path, name, options):
    run_ffmpeg("-i", reference_path, options, tmp_path / name)
    assert_matches_reference(tmp_path / name)


@pytest.mark.parametrize("name", ["面接 é.MP4", "http:a %d.mp4", "no suffix", "wrong.jpg"])
def test_any_file_name(reference_path, assert_matches_reference, tmp_path, name):
    assert_matches_reference(shutil.copy(reference_path, tmp_path / name))


@pytest.mark.parametrize(("video_filter", "matrix"), [("transpose=2", (0, 1, -1, 0)), ("hflip,vflip", (-1, 0, 0, -1))])
def test_a_mov_with_a_rotation_matrix(reference_path, assert_matches_reference, tmp_path, video_filter, matrix):
    run_ffmpeg("-i", reference_path, f"-vf {video_filter} {X264}", path := tmp_path / "phone.MOV")
    data = bytearray(path.read_bytes())
    start = data.rindex(b"tkhd") + 44
    data[start : start + 20] = (np.array([*matrix[:2], 0, *matrix[2:]]) * 65536).astype(">i4").tobytes()
    path.write_bytes(data)
    assert_matches_reference(path)


def test_a_live_webm_with_no_duration(reference_path, assert_matches_reference, tmp_path):
    (path := tmp_path / "a.webm").write_bytes(
        run_ffmpeg("-i", reference_path, "-c:v libvpx -b:v 1M -deadline realtime -cpu-used 8 -live 1 -f webm -")
    )
    with open_recording(path) as recording:
        assert recording.duration_s is None
    assert_matches_reference(path)


def test_a_change_of_resolution_and_timestamps_mid_stream(reference_path, assert_matches_reference, tmp_path):
    segments = [run_ffmpeg("-i", reference_path, part, X264, "-f mpegts -") for part in ("-t 3", "-ss 3 -s 960x540")]
    (path := tmp_path / "joined.ts").write_bytes(b"".join(segments))
    with open_recording(path) as recording:
        assert {frame.image.shape[0] for frame in recording.frames()} == {360, 540}
    assert_matches_reference(path)


@pytest.mark.parametrize(("name", "orientation"), [("a.JPG", 3), ("a.JPG", 6), ("a.JPG", 8), ("a.HEIC", 6)])
def test_a_photo_with_exif_rotation(tmp_path, name, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    rotated = Image.fromarray(np.rot90(create_camera_image(), {3: 2, 6: 1, 8: 3}[orientation]))
    rotated.save(tmp_path / name, exif=exif.tobytes(), tile_size=256)  # An iPhone's HEIC is a grid of tiles.
    with open_recording(tmp_path / name) as recording:
        (frame,) = recording.frames()
    assert recording.is_image
    assert abs(frame.image - create_camera_image().astype(int)).mean() < 4


@pytest.mark.parametrize(("name", "options"), [("a.mp4", "-movflags faststart"), ("a.mkv", ""), ("a.avi", "")])
def test_a_truncated_file_is_scanned_up_to_the_truncation(scanner, reference_path, tmp_path, name, options):
    run_ffmpeg("-i", reference_path, X264, "-g 1", options, path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 85 // 100])
    result = scanner.scan_file(path)
    assert result.verdict == "suspect"
    assert "cut short" in result.damage


def test_unreadable_files_name_their_cause(scanner, reference_path, tmp_path):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "notes.txt").write_text("Some notes.\n" * 500)
    (tmp_path / "no-index.mp4").write_bytes(reference_path.read_bytes()[:9000])
    Image.fromarray(create_camera_image()).save(tmp_path / "whole.jpg")
    (tmp_path / "half.jpg").write_bytes((tmp_path / "whole.jpg").read_bytes()[:4000])
    Image.fromarray(create_camera_image()).save(tmp_path / "whole.heic")
    (tmp_path / "half.heic").write_bytes((tmp_path / "whole.heic").read_bytes()[:2000])
    run_ffmpeg("-f lavfi -i sine=d=1", tmp_path / "sound.m4a")
    run_ffmpeg("-f lavfi -i sine=d=1 -i", tmp_path / "whole.jpg", "-map 0 -map 1 -c:v copy", tmp_path / "cover.mp3")
    Image.new("1", (9000, 9000)).save(tmp_path / "huge.png")
    (tmp_path / "huge.y4m").write_bytes(b"YUV4MPEG2 W9000 H9000 F25:1 Ip C420\nFRAME\n" + bytes(100))
    for name, cause in {
        "missing.mp4": "does not exist",
        "empty.mp4": "is empty",
        "notes.txt": "not a video",
        "no-index.mp4": "cut short",
        "half.jpg": "damaged image",
        "half.heic": "damaged image",
        "sound.m4a": "only sound",
        "cover.mp3": "only sound",
        "huge.png": "larger than the limit",
        "huge.y4m": "larger than the limit",
    }.items():
        with pytest.raises(CallguardError, match=f"{name}.*{cause}"):
            scanner.scan_file(tmp_path / name)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts", ".png", ".gif"])
def test_corrupt_bytes_give_frames_or_a_clear_error(reference_path, tmp_path, suffix):
    run_ffmpeg(
        "-i", reference_path, "-s 64x36", "-frames 1" if suffix == ".png" else "", path := tmp_path / f"a{suffix}"
    )
    original, rng = np.fromfile(path, np.uint8), np.random.default_rng(0)
    for _ in range(40):
        data = original.copy()
        data[rng.integers(len(data), size=12)] = rng.integers(256, size=12)
        data.tofile(path)
        try:
            with open_recording(path) as recording:
                times_s = [frame.time_s for frame in recording.frames() if frame.image.size]
        except CallguardError as error:
            assert path.name in str(error)
        else:
            assert times_s == sorted(times_s)
