"""Secrets that persist between runs, in a directory that only the relay's user can read."""

import logging
import secrets
from pathlib import Path

import platformdirs

from callguard.atomic_file import write_atomically
from callguard.errors import CallguardError

logger = logging.getLogger(__name__)


def get_secret_directory() -> Path:
    return platformdirs.user_state_path("callguard") / "relay-v1"


def get_or_create_secret(path: Path, content: bytes) -> bytes:
    """Return the content of `path`, after writing `content` to it if it does not exist. The first writer wins."""
    try:
        if not path.exists():
            with write_atomically(path, create_parents=True, private=True, overwrite=False) as temporary_path:
                temporary_path.write_bytes(content)
        return path.read_bytes()
    except OSError as error:
        raise CallguardError(f"{path} cannot be read: {error.strerror}.") from error


def get_default_operator_key() -> str:
    """Return the key of a relay with no `operator_key` setting. It is stored, so that links survive a restart."""
    new_key = secrets.token_hex(32)
    try:
        key = get_or_create_secret(get_secret_directory() / "operator.key", new_key.encode()).decode("latin-1").strip()
    except CallguardError as error:
        logger.warning("%s Links will stop working when the relay stops.", error)
        return new_key
    return key if len(key) >= len(new_key) else new_key  # A truncated file must not become the key.
