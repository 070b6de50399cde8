import shutil
import subprocess
import threading
import zlib

import numpy as np
import pytest
from PIL import Image

from callguard.media.file_reader import open_recording
from callguard.media.image_input import copy_frame
from callguard.media.prefetch import CHUNK_COUNT, MAX_CHUNK_FRAMES
from tests.analysis.synthetic_media import create_camera_image, create_timed_frames, write_video


def read_frames(path):
    with open_recording(path) as recording:
        return list(recording.frames())


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs FFmpeg with zscale, as an independent HDR encoder")
@pytest.mark.parametrize("transfer", ["smpte2084", "arib-std-b67"])
def test_hdr_video_is_tone_mapped_to_its_sdr_source(tmp_path, transfer):
    sdr, hdr = (
        write_video(tmp_path / "sdr.mp4", create_timed_frames((0.2, create_camera_image()))),
        tmp_path / "hdr.mp4",
    )
    tags = "setparams=colorspace=smpte170m:color_primaries=bt709:color_trc=bt709:range=tv"
    conversion = f"zscale=p=bt2020:t={transfer}:m=bt2020nc:npl=203,format=yuv420p10le"
    subprocess.run(["ffmpeg", "-v", "error", "-i", sdr, "-vf", f"{tags},{conversion}", "-crf", "5", hdr], check=True)
    (expected,), (actual,) = read_frames(sdr), read_frames(hdr)
    assert np.abs(copy_frame(actual).image - expected.image.astype(int)).mean() < 3
    assert np.abs(actual.source.to_ndarray(format="rgb24") - expected.image.astype(int)).mean() > 3


def test_a_last_frame_that_is_held_is_repeated_at_its_end(tmp_path):
    first, last = (Image.new("RGB", (8, 8), colour) for colour in ("red", "blue"))
    first.save(tmp_path / "held.gif", append_images=[last], save_all=True, duration=[100, 5000])
    assert [frame.time_s for frame in read_frames(tmp_path / "held.gif")] == pytest.approx([0, 0.1, 5.1])


@pytest.mark.parametrize("kept_fraction", [1, 0.6])
def test_decoding_ahead_gives_the_same_frames_and_damage(tmp_path, kept_fraction):
    path = write_video(tmp_path / "clip.mkv", create_timed_frames((5, create_camera_image())))
    path.write_bytes(path.read_bytes()[: round(kept_fraction * path.stat().st_size)])
    outputs = []
    for threads in (1, 2):
        with open_recording(path, threads=threads) as recording:
            frames = [(frame.time_s, zlib.crc32(frame.image)) for frame in recording.frames()]
        outputs.append((frames, recording.damage))
    assert outputs[0] == outputs[1]
    assert len(frames) > CHUNK_COUNT * MAX_CHUNK_FRAMES or kept_fraction < 1
    assert (recording.damage is None) == (kept_fraction == 1)


def test_an_unfinished_read_ends_the_decoding_thread_before_the_file_is_closed(tmp_path):
    path = write_video(tmp_path / "clip.mp4", create_timed_frames((5, create_camera_image())))
    threads_before = set(threading.enumerate())
    with open_recording(path, threads=2) as recording:
        next(frames := recording.frames())
        (thread,) = set(threading.enumerate()) - threads_before
    assert not thread.is_alive()
    frames.close()
