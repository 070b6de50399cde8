"""Reads lists of labelled videos and images."""

from pathlib import Path

from callguard.errors import CallguardError
from callguard.evaluation.dataset_layouts import read_celeb_df, read_dfdc, read_faceforensics, read_wild_deepfake
from callguard.evaluation.directory_dataset import list_children, read_label_directories
from callguard.evaluation.item import Item
from callguard.evaluation.manifest import read_manifest

__all__ = ["Item", "read_items"]


def read_items(path: Path) -> list[Item]:
    """Return the items at `path`: a manifest, a directory with one or with `real/` and `fake/`, or a data set."""
    try:
        items = _read_directory(path) if path.is_dir() else read_manifest(path)
    except OSError as error:
        raise CallguardError(f"{error.filename or path} cannot be read: {error.strerror or error}.") from error
    if not items:
        raise CallguardError(f"{path} lists no files.")
    return items


def _read_directory(directory: Path) -> list[Item]:
    if manifest := list_children(directory).get("manifest.csv"):
        return read_manifest(manifest)
    for reader in (read_faceforensics, read_celeb_df, read_wild_deepfake, read_label_directories, read_dfdc):
        if items := list(reader(directory)):
            return items
    raise CallguardError(
        f"{directory} holds no manifest.csv and no real/ or fake/ directory of videos or images, "
        "and is not laid out as FaceForensics++, Celeb-DF, DFDC or WildDeepfake."
    )
