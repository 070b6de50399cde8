"""The user's cache directory: files that are slow to create and safe to delete."""

import hashlib
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import platformdirs

from callguard.atomic_file import write_atomically

_MAGIC = b"callguard cache 1\n"
_HEADER_BYTES = len(_MAGIC) + hashlib.sha256().digest_size


def get_cache_directory() -> Path:
    """Return callguard's cache directory, which may not exist yet."""
    return platformdirs.user_cache_path("callguard")


def hash_file(path: Path) -> str:
    """Return the SHA-256 of the file at `path`, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def lock_path(path: Path, cancel: threading.Event | None = None) -> Iterator[None]:
    """Hold an inter-process lock for `path`, so that one process creates the file while the others wait.

    The block runs without the lock if `cancel` is set, or if the cache is read-only.
    """
    from filelock import FileLock, Timeout

    with ExitStack() as stack:
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            while not (cancel and cancel.is_set()):
                with suppress(Timeout):
                    stack.enter_context(FileLock(path.with_name(f"{path.name}.lock"), timeout=0.2))
                    break
        yield


@dataclass(frozen=True)
class CacheEntry:
    """A cached file with a checksum header, since the runtimes do not validate the compiled models that they load."""

    path: Path

    @classmethod
    def from_key(cls, key: str, suffix: str, directory: Path | None = None) -> Self:
        """Return the entry for `key` in `directory`, by default the top of the cache."""
        name = hashlib.sha256(key.encode()).hexdigest()[:32]
        return cls((directory or get_cache_directory()) / f"{name}{suffix}")

    def read(self) -> bytes | None:
        """Return the content, or None if the file is missing or corrupt."""
        try:
            with self.path.open("rb", buffering=0) as file:
                header, content = file.read(_HEADER_BYTES), file.readall()
        except OSError:
            return None
        return content if header == _create_header(content) else None

    def write(self, content: bytes) -> None:
        """Store `content` atomically."""
        with write_atomically(self.path, create_parents=True) as temporary_path, temporary_path.open("wb") as file:
            file.writelines([_create_header(content), content])


def _create_header(content: bytes) -> bytes:
    return _MAGIC + hashlib.sha256(content).digest()
