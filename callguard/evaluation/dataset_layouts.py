"""The published layouts of FaceForensics++, Celeb-DF, DFDC and WildDeepfake, with their official splits.

Each reader yields nothing for a directory with another layout.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError

from callguard.errors import CallguardError
from callguard.evaluation.directory_dataset import find_media, list_children
from callguard.evaluation.item import SPLITS, Item, Split
from callguard.evaluation.manifest import LABELS, parse_choice, read_table
from callguard.media.file_discovery import IMAGE_SUFFIXES, VIDEO_SUFFIXES

Content = TypeVar("Content")

_FACEFORENSICS_FAMILIES = {
    "Deepfakes": "swap",
    "FaceSwap": "swap",
    "FaceShifter": "swap",
    "DeepFakeDetection": "swap",
    "Face2Face": "reenactment",
    "NeuralTextures": "reenactment",
}
_CELEB_DF_DIRECTORIES = {"celeb-real": False, "youtube-real": False, "celeb-synthesis": True}
_CELEB_DF_LIST = "List_of_testing_videos.txt"


def read_faceforensics(root: Path) -> Iterator[Item]:
    """Yield the items in `root`/`*_sequences/METHOD/QUALITY/videos/`. Each quality is a source, as in `ffpp-c23`.

    Google's DeepFakeDetection videos share the tree. They have no split, and by convention are all test data.
    """
    splits: dict[str, Split] = {}
    for directory in sorted(root.glob("*_sequences/*/*/videos")):
        category, method, quality = directory.parts[-4:-1]
        if quality not in ("raw", "c0", "c23", "c40"):  # The masks are videos too.
            continue
        for path in find_media(directory, VIDEO_SUFFIXES):
            name = "dfd" if method in ("actors", "DeepFakeDetection") else "ffpp"
            target = path.stem.split("_")[0]
            if name == "ffpp" and target not in (splits := splits or _read_faceforensics_splits(root)):
                raise CallguardError(f"{path} is in none of the official splits of FaceForensics++.")
            split: Split = splits[target] if name == "ffpp" else "test"
            group, source = f"{name}/{target}", f"{name}-{quality}"
            if category == "original_sequences":
                yield Item(path, False, group, split, source=source)
            else:
                yield Item(path, True, group, split, _FACEFORENSICS_FAMILIES.get(method, "unknown"), method, source)


def _read_faceforensics_splits(root: Path) -> dict[str, Split]:
    splits: dict[str, Split] = {}
    for name in ("train", "val", "test"):
        path = next((path for path in (root / "splits" / f"{name}.json", root / f"{name}.json") if path.exists()), None)
        if path is None:
            raise CallguardError(
                f"{root} has no splits/{name}.json: copy dataset/splits from the FaceForensics repository here."
            )
        splits |= {video: SPLITS[name] for pair in _read_json(path, list[list[str]]) for video in pair}
    return splits


def read_celeb_df(root: Path) -> Iterator[Item]:
    """Yield the items in `Celeb-real/`, `YouTube-real/` and `Celeb-synthesis/` under `root`."""
    directories = {name: directory for name, directory in list_children(root).items() if name in _CELEB_DF_DIRECTORIES}
    if not directories:
        return
    if not (list_path := root / _CELEB_DF_LIST).exists():
        raise CallguardError(f"{root} has no {_CELEB_DF_LIST}, which holds the official split of Celeb-DF.")
    # The list's own labels are the reverse of most data sets', so the directory decides.
    test_videos = set(list_path.read_text(encoding="utf-8-sig", errors="replace").lower().split())
    for name, directory in directories.items():
        for path in find_media(directory, VIDEO_SUFFIXES):
            split: Split = "test" if f"{name}/{path.name.lower()}" in test_videos else "train"
            yield _create_item(path, _CELEB_DF_DIRECTORIES[name], path.stem.split("_")[0], split, "Celeb-DF")


class _DfdcEntry(BaseModel):
    label: Literal["REAL", "FAKE"]
    original: str | None = None


def read_dfdc(root: Path) -> Iterator[Item]:
    """Yield the items under `root`: training parts with `metadata.json`, and other splits with `labels.csv`."""
    directories = sorted({path.parent for depth in ("", "*/", "*/*/") for path in root.glob(f"{depth}metadata.json")})
    tables = sorted([*root.glob("labels.csv"), *root.glob("*/labels.csv")])
    for directory in (
        directory for directory in directories if not any(directory.is_relative_to(table.parent) for table in tables)
    ):
        entries = _read_json(directory / "metadata.json", dict[str, _DfdcEntry])
        for path in find_media(directory, VIDEO_SUFFIXES):
            if entry := entries.get(path.name):
                yield _create_item(path, entry.label == "FAKE", Path(entry.original or path).stem, "train", "DFDC")
    for table in tables:
        paths = {path.name: path for path in find_media(table.parent, VIDEO_SUFFIXES)}
        split = SPLITS.get(table.resolve().parent.name.lower(), "test")
        for line, row in read_table(table, ("filename", "label"), required=2):
            try:
                if row["filename"] not in paths:
                    raise ValueError(f"there is no video {row['filename']!r} under {table.parent}")
                fake = parse_choice("label", row["label"], {"0": False, "1": True})
            except ValueError as error:
                raise CallguardError(f"{table}, line {line}: {error}.") from error
            yield _create_item(paths[row["filename"]], fake, Path(row["filename"]).stem, split, "DFDC")


def read_wild_deepfake(root: Path) -> Iterator[Item]:
    """Yield an item for each `{real,fake}_{train,test}/VIDEO/{real,fake}/SEQUENCE/` under `root`."""
    for name, directory in list_children(root).items():
        label, _, split = name.partition("_")
        if label not in LABELS or split not in SPLITS or not directory.is_dir():
            continue
        sequences = dict.fromkeys(path.parent for path in find_media(directory, IMAGE_SUFFIXES))
        if not sequences and (archive := next(directory.glob("*.tar*"), None)):
            raise CallguardError(
                f"{directory} is still packed: unpack {archive.name} and the rest there, with `tar -xf`."
            )
        for sequence in sequences:
            video = sequence.parent.parent if sequence.parent.name == label else sequence.parent
            yield _create_item(sequence, LABELS[label], f"{name}/{video.name}", SPLITS[split], "WildDeepfake")


def _create_item(path: Path, fake: bool, group: str, split: Split, name: str) -> Item:
    source = name.lower().replace("-", "")
    family, method = ("swap", name) if fake else ("none", "none")
    return Item(path, fake, f"{source}/{group}", split, family, method, source)


def _read_json(path: Path, content_type: type[Content]) -> Content:
    try:
        return TypeAdapter(content_type).validate_json(path.read_text(encoding="utf-8-sig", errors="replace"))
    except ValidationError as error:
        detail = error.errors()[0]
        location = "".join(f"{part}: " for part in detail["loc"])
        raise CallguardError(f"{path} is not in its published form: {location}{detail['msg']}.") from error
