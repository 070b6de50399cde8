"""The local user's pairing token. It survives restarts, and authorises video analysis but no access to a room."""

import secrets
from pathlib import Path
from typing import Annotated, Literal

import platformdirs
from pydantic import BaseModel, StringConstraints, ValidationError

from callguard.errors import CallguardError
from callguard.relay.auth.secret_store import get_or_create_secret

TOKEN_PATTERN = r"^[A-Za-z0-9_-]{43}$"


class _PairingFile(BaseModel):
    format_version: Literal[1]
    token: Annotated[str, StringConstraints(pattern=TOKEN_PATTERN)]


def get_pairing_path() -> Path:
    return platformdirs.user_config_path("callguard") / "pairing.json"


def get_pairing_token() -> str:
    """Return the stored token, which is created on first use."""
    path, content = get_pairing_path(), _PairingFile(format_version=1, token=secrets.token_urlsafe(32))
    try:
        return _PairingFile.model_validate_json(get_or_create_secret(path, content.model_dump_json().encode())).token
    except ValidationError as error:
        raise CallguardError(f"{path} is damaged: delete it, restart the relay and pair again.") from error


def is_paired(token: str) -> bool:
    """Return whether `token` is the stored one. Each call reads the file, so deleting it revokes the token."""
    try:
        expected = _PairingFile.model_validate_json(get_pairing_path().read_bytes()).token
    except (OSError, ValidationError):
        return False
    return token.isascii() and secrets.compare_digest(token, expected)
