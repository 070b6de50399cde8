"""Named operator keys. Each is one file, named by the key's hash, so creating and revoking need no lock or restart."""

import hashlib
import secrets
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import platformdirs
from pydantic import BaseModel, ValidationError

from callguard.atomic_file import write_atomically
from callguard.errors import CallguardError

ID_BYTES = 16


@dataclass(frozen=True)
class Operator:
    id: str
    name: str
    created_at_s: float = 0


ROOT_OPERATOR = Operator("00" * ID_BYTES, "operator")
"""The holder of the `operator_key` setting."""


class _KeyFile(BaseModel):
    format_version: Literal[1]
    name: str
    created_at_s: float


def get_default_operators_directory() -> Path:
    return platformdirs.user_state_path("callguard") / "operators"


def get_operator_id(key: str) -> str:
    return hashlib.sha256(key.encode(errors="replace")).digest()[:ID_BYTES].hex()


class OperatorKeyStore:
    """`directory` holds no secret: a key cannot be recovered from its hash."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def create_key(self, name: str) -> str:
        """Return a new key for the operator `name`, which must be unused."""
        if name.casefold() in (each.name.casefold() for each in (ROOT_OPERATOR, *self.list_operators())):
            raise CallguardError(f"There is already an operator called {name}.")
        key = secrets.token_hex(32)
        with write_atomically(self._get_path(get_operator_id(key)), create_parents=True) as temporary_path:
            content = _KeyFile(format_version=1, name=name, created_at_s=time.time())
            temporary_path.write_text(content.model_dump_json(), "utf-8")
        return key

    def revoke_key(self, name: str) -> None:
        """Delete the key of the operator `name`, in any letter case."""
        operators = [each for each in self.list_operators() if each.name.casefold() == name.casefold()]
        if not operators:
            raise CallguardError(f"There is no operator called {name} in {self._directory}.")
        for operator in operators:
            try:
                self._get_path(operator.id).unlink(missing_ok=True)
            except OSError as error:
                raise CallguardError(f"{error.filename} cannot be deleted: {error.strerror}.") from error

    def list_operators(self) -> list[Operator]:
        """Return the operators, oldest first."""
        operators = (self.find_operator(path.stem) for path in self._directory.glob("[!.]*.json"))
        return sorted(filter(None, operators), key=lambda operator: operator.created_at_s)

    def find_operator(self, operator_id: str) -> Operator | None:
        """Return the operator with the hexadecimal `operator_id`, or None if its file is absent or unreadable."""
        try:
            content = _KeyFile.model_validate_json(self._get_path(operator_id).read_bytes())
        except (OSError, ValidationError):
            return None
        return Operator(operator_id, content.name, content.created_at_s)

    def _get_path(self, operator_id: str) -> Path:
        return self._directory / f"{operator_id}.json"
