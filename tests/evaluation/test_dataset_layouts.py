"""Miniatures of the published data sets."""

import json

import numpy as np
import pytest
from PIL import Image

from callguard.errors import CallguardError
from callguard.evaluation.corpus import read_items
from callguard.evaluation.media_loader import open_media


def read_fields(root, *fields):
    return {item.path.stem: tuple(getattr(item, field) for field in fields) for item in read_items(root)}


def test_faceforensics(tmp_path, create_files):
    create_files(
        "original_sequences/youtube/c23/videos/000.mp4",
        "original_sequences/youtube/c40/videos/720.mp4",
        "original_sequences/actors/c23/videos/01__kitchen_pan.mp4",
        "manipulated_sequences/Face2Face/c23/videos/000_003.mp4",
        "manipulated_sequences/Deepfakes/raw/videos/071_054.mp4",
        "manipulated_sequences/Deepfakes/masks/videos/054_071.mp4",
        "manipulated_sequences/DeepFakeDetection/c23/videos/01_02__kitchen_pan__YVGY8LOK.mp4",
    )
    with pytest.raises(CallguardError, match=r"has no splits/train\.json"):
        read_items(tmp_path)
    (tmp_path / "splits").mkdir()
    for name, pair in {"train": ["071", "054"], "val": ["720", "672"], "test": ["000", "003"]}.items():
        (tmp_path / "splits" / f"{name}.json").write_text(json.dumps([pair]))
    assert read_fields(tmp_path, "fake", "split", "family", "source", "group") == {
        "000": (False, "test", "none", "ffpp-c23", "ffpp/000"),
        "720": (False, "val", "none", "ffpp-c40", "ffpp/720"),
        "000_003": (True, "test", "reenactment", "ffpp-c23", "ffpp/000"),
        "071_054": (True, "train", "swap", "ffpp-raw", "ffpp/071"),
        "01__kitchen_pan": (False, "test", "none", "dfd-c23", "dfd/01"),
        "01_02__kitchen_pan__YVGY8LOK": (True, "test", "swap", "dfd-c23", "dfd/01"),
    }


def test_celeb_df(tmp_path, create_files):
    create_files("Celeb-real/id0_0000.mp4", "YouTube-real/00170.mp4", "Celeb-synthesis/id0_id1_0000.mp4")
    with pytest.raises(CallguardError, match="List_of_testing_videos"):
        read_items(tmp_path)
    listing = b"1 YouTube-real/00170.mp4\r\n0 Celeb-synthesis/id0_id1_0000.mp4\r\n"
    (tmp_path / "List_of_testing_videos.txt").write_bytes(listing)
    assert read_fields(tmp_path, "fake", "split", "group") == {
        "id0_0000": (False, "train", "celebdf/id0"),
        "00170": (False, "test", "celebdf/00170"),
        "id0_id1_0000": (True, "test", "celebdf/id0"),
    }


def test_dfdc(tmp_path, create_files):
    part = tmp_path / "train/dfdc_train_part_0"
    create_files(part / "aaa.mp4", part / "bbb.mp4", "test/ccc.mp4", "validation/ddd.mp4", "test/metadata.json")
    entries = {"aaa.mp4": {"label": "FAKE", "original": "bbb.mp4"}, "bbb.mp4": {"label": "REAL", "split": "train"}}
    (part / "metadata.json").write_text(json.dumps(entries))
    (tmp_path / "test/labels.csv").write_text("filename,label\nccc.mp4,1\n")
    (tmp_path / "validation/labels.csv").write_text("filename,label\nddd.mp4,0\n")
    assert read_fields(tmp_path, "fake", "split", "group") == {
        "aaa": (True, "train", "dfdc/bbb"),
        "bbb": (False, "train", "dfdc/bbb"),
        "ccc": (True, "test", "dfdc/ccc"),
        "ddd": (False, "val", "dfdc/ddd"),
    }
    assert read_fields(tmp_path / "test", "split") == {"ccc": ("test",)}
    (part / "metadata.json").write_text('{"aaa.mp4": {"label": "MAYBE"}}')
    with pytest.raises(CallguardError, match=r"aaa\.mp4: label"):
        read_items(tmp_path)


def test_wild_deepfake(tmp_path, create_files):
    create_files("fake_test/33.tar.gz")
    with pytest.raises(CallguardError, match="still packed"):
        read_items(tmp_path)
    create_files("fake_test/33/fake/0/9.png", "real_train/33/real/180/1.png", "real_train/33/real/181/1.png")
    assert read_fields(tmp_path, "fake", "split", "group") == {
        "0": (True, "test", "wilddeepfake/fake_test/33"),
        "180": (False, "train", "wilddeepfake/real_train/33"),
        "181": (False, "train", "wilddeepfake/real_train/33"),
    }


def test_a_directory_of_frames_plays_in_numeric_order(tmp_path):
    for index in (9, 10, 100):
        Image.fromarray(np.full((4, 4, 3), index, np.uint8)).save(tmp_path / f"{index}.png")
    with open_media(tmp_path) as recording:
        frames = [(frame.image[0, 0, 0], frame.time_s) for frame in recording.frames()]
    assert frames == [(9, 0), (10, 0.04), (100, 0.08)]
