"""Manifests and label directories."""

import csv
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from callguard.errors import CallguardError
from callguard.evaluation.corpus import Item, read_items

MANIFEST = """path,label,split,family,method,group,people,notes
clips/a.mp4,fake,test,swap,InSwapper,g1,,first
clips/é.mp4,real,train,none,none,José,"Female, Black",
"""


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (MANIFEST, "utf-8"),
        (MANIFEST.replace("\n", "\r\n"), "utf-8-sig"),
        (MANIFEST.replace(",", "\t").replace("\t Black", ", Black"), "utf-16"),
        ("sep=;\n" + MANIFEST.replace(",", ";").replace("; Black", ", Black").replace('"', ""), "utf-8"),
        ("My clips\n\n" + MANIFEST.replace("\n", "\n,,,\n\n"), "utf-8"),
        (MANIFEST.replace("path,label", " Path , LABEL").replace("fake,test,swap", "FAKE ,Test,Swap"), "utf-8"),
        (MANIFEST.replace("/", "\\").replace("\n", "\r"), "utf-8"),
        (MANIFEST.replace("é", "e\u0301"), "utf-8"),
    ],
    ids=["plain", "bom-crlf", "utf16-tabs", "semicolons", "blank-rows", "case", "backslashes", "decomposed"],
)
def test_a_manifest_reads_the_same_however_it_was_saved(tmp_path, create_files, text, encoding):
    create_files("clips/a.mp4", "clips/é.mp4")
    (tmp_path / "Manifest.csv").write_bytes(text.encode(encoding))
    assert read_items(tmp_path) == [
        Item(tmp_path / "clips/a.mp4", True, "g1", "test", "swap", "InSwapper"),
        Item(tmp_path / "clips/é.mp4", False, "José", people="Female, Black"),
    ]


@pytest.mark.parametrize("name", ["Иван.mp4", "语.mp4", "é.mp4"])
def test_a_single_non_ascii_name_is_read_as_utf_8(tmp_path, create_files, name):
    create_files(name)
    (tmp_path / "manifest.csv").write_text(f"path,label\n{name},real\n", encoding="utf-8")
    assert [item.path.name for item in read_items(tmp_path)] == [name]


def test_another_encoding_is_rejected_with_its_line(tmp_path):
    (tmp_path / "manifest.csv").write_text(MANIFEST, encoding="cp1252")
    with pytest.raises(CallguardError, match="line 3: the byte 0xe9 is not valid UTF-8"):
        read_items(tmp_path)


def test_only_path_and_label_are_needed(tmp_path, create_files):
    create_files("a.mp4", "b.png")
    (tmp_path / "list.csv").write_text("label,path\nfake,a.mp4\nreal,b.png\n")
    assert read_items(tmp_path / "list.csv") == [
        Item(tmp_path / "a.mp4", True, "a.mp4", family="unknown", method="unknown"),
        Item(tmp_path / "b.png", False, "b.png"),
    ]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=50)
@given(st.text("ab ,;\t\"'\né语", min_size=1).map(str.strip), st.sampled_from(",;\t"))
def test_any_cell_round_trips(tmp_path, create_files, source, delimiter):
    create_files("a.mp4")
    with (tmp_path / "manifest.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows([("source", "path", "label"), (source, "a.mp4", "real")])
    assert [item.source for item in read_items(tmp_path)] == [source]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,label\n\na.mp4,1\n", "line 3: the label is '1', and must be one of: real, fake"),
        ("path,label,split\na.mp4,real,dev\n", "line 2: the split is 'dev'"),
        ("path,label,family\na.mp4,fake,morph\n", "line 2: the family is 'morph'"),
        ("path,label\nb.mp4,real\n", "line 2: there is no file 'b.mp4'"),
        ("path,label\n,real\n", "line 2: the path is empty"),
        ("path,label\na.mp4,real\n./a.mp4,fake\n", "line 3: './a.mp4' is already on line 2"),
        ("path,label,people\na.mp4,real,Male, White\n", "line 2: 'White' is under no column"),
        ('path,label,people\na.mp4,real,"Male\nb.mp4,real,\n', "line 2: a quotation mark is never closed"),
        ("path,label,label\na.mp4,real,fake\n", "two columns named label"),
        ("file,class\na.mp4,real\n", "names the columns path and label"),
        ("path,label\n", "lists no files"),
    ],
)
def test_an_error_names_its_line(tmp_path, create_files, text, message):
    create_files("a.mp4")
    (tmp_path / "manifest.csv").write_text(text)
    with pytest.raises(CallguardError, match=message):
        read_items(tmp_path)


def test_what_is_not_data_is_rejected(tmp_path):
    with pytest.raises(CallguardError, match="holds no manifest"):
        read_items(tmp_path)
    with pytest.raises(CallguardError, match="cannot be read: No such file"):
        read_items(tmp_path / "absent.csv")
    (tmp_path / "sheet.xlsx").write_bytes(bytes(range(128)) * 9)
    with pytest.raises(CallguardError, match="is not a CSV file"):
        read_items(tmp_path / "sheet.xlsx")


def test_plain_directories(tmp_path, create_files):
    create_files(
        "Real/ann/day/1.MP4", "Real/1.jpg", "Real/._1.jpg", "Real/notes.txt", "fake/ann/2.mov", "test/fake/1.png"
    )
    (tmp_path / "fake/ann/loop").symlink_to(tmp_path / "fake")
    assert [(item.path.name, item.fake, item.group, item.split) for item in read_items(tmp_path)] == [
        ("2.mov", True, "ann", "train"),
        ("1.jpg", False, "train/1", "train"),
        ("1.MP4", False, "ann", "train"),
        ("1.png", True, "test/1", "test"),
    ]


def test_it_needs_no_heavy_library():
    check = "import sys, callguard.evaluation.corpus; sys.exit(any(map(sys.modules.get, sys.argv[1:])))"
    assert subprocess.run([sys.executable, "-c", check, "torch", "mediapipe", "openvino"]).returncode == 0
