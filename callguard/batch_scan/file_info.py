"""Identifies a scanned file in a report."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from callguard.media.file_reader import open_container


@dataclass(frozen=True)
class FileInfo:
    sha256: str
    size_bytes: int
    format: str | None
    """The container, codec and resolution, or None if the file could not be decoded."""


def read_file_info(path: Path, media_format: str | None) -> FileInfo | None:
    """Return the hash and size of `path`, or None if it is not a readable regular file."""
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            return FileInfo(hashlib.file_digest(file, "sha256").hexdigest(), file.tell(), media_format)
    except OSError:
        return None


def read_media_format(path: Path) -> str:
    """Return the format of the image at `path`, or the container and each track's codec. It must be decodable."""
    try:
        with Image.open(path) as image:
            if image.format != "MPEG":  # Pillow identifies this video format too.
                return f"{image.format} image, {image.width} x {image.height}"
    except OSError:
        pass
    with open_container(path) as container:
        codecs = [stream.codec_context for stream in container.streams.video if stream.codec_context]
        tracks = [f"{codec.codec.canonical_name}, {codec.width} x {codec.height}" for codec in codecs]
        return "; ".join([container.format.long_name, *tracks])
