"""Atomic file writes: a reader sees the old content or the new content, also after a crash."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from callguard.errors import CallguardError


@contextmanager
def write_atomically(
    path: Path, *, create_parents: bool = False, private: bool = False, overwrite: bool = True
) -> Iterator[Path]:
    """Yield an empty temporary file with the suffix of `path`, and move it to `path` when the block ends.

    `path` is unchanged if the block raises or deletes the temporary file. A symbolic link is followed, and an existing
    file keeps its permissions. With `private`, only the owner can read the file and a parent that `create_parents`
    creates. Without `overwrite` an existing file is kept, so the first of several concurrent writers wins.

    Raises `CallguardError` for an `OSError`, or if `path` exists and is not a regular file.
    """
    target = Path(os.path.realpath(path))
    temporary_path = target.with_name(f".callguard-{secrets.token_hex(8)}{path.suffix}")
    try:
        if path.exists() and not path.is_file():
            raise CallguardError(f"{path} cannot be written: it is not a regular file.")
        if create_parents:
            target.parent.mkdir(0o700 if private else 0o777, parents=True, exist_ok=True)
        temporary_path.touch(0o600 if private else 0o666, exist_ok=False)
        try:
            if target.exists() and not private:
                shutil.copymode(target, temporary_path)
            yield temporary_path
            if temporary_path.exists():
                _commit_file(temporary_path, target, overwrite)
        finally:
            temporary_path.unlink(missing_ok=True)
    except BrokenPipeError:  # A regular file cannot raise this: it comes from standard output.
        raise
    except OSError as error:
        raise CallguardError(f"{path} cannot be written: {error.strerror or error}.") from error


def _commit_file(temporary_path: Path, target: Path, overwrite: bool) -> None:
    with temporary_path.open("r+b") as file:  # Windows flushes only a handle that is open for writing.
        os.fsync(file.fileno())
    if overwrite:
        temporary_path.replace(target)
    else:
        with suppress(FileExistsError):
            target.hardlink_to(temporary_path)
