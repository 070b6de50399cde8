"""The rules for the files that a scan writes."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from callguard.atomic_file import write_atomically
from callguard.errors import CallguardError

SIGNATURE = "Made by callguard scan"
"""Occurs within the first `_HEADER_BYTES` of every file that a scan writes."""
_HEADER_BYTES = 4096


@contextmanager
def write_output(path: Path, suffixes: tuple[str, ...]) -> Iterator[Path]:
    """Yield a temporary file that replaces `path` unless it stays empty. `path` must end in one of `suffixes`.

    Only an earlier output is ever replaced, so that `--annotate *.mp4` cannot destroy the first recording.
    """
    if path.suffix.lower() not in suffixes:
        raise CallguardError(f"The name {path} must end in {' or '.join(suffixes)}.")
    with write_atomically(path) as temporary_path:
        if path.exists() and not _is_scan_output(path):
            raise CallguardError(f"{path} exists and was not made by callguard: choose another name.")
        yield temporary_path
        if not temporary_path.stat().st_size:
            temporary_path.unlink()


def _is_scan_output(path: Path) -> bool:
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
    return not header or SIGNATURE.encode() in header
