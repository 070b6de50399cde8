"""Parses the `--ray` address."""

import re

from callguard.errors import CallguardError

LOCAL = "local"


def parse_address(address: str) -> tuple[str, int] | None:
    """Return the host and port of the head node in `address`, or None for `local`."""
    if address == LOCAL:
        return None
    match = re.fullmatch(r"(\w[\w.-]*|\[[\da-fA-F:]+\]):(\d{1,5})", address, re.ASCII)
    if not (match and 0 < int(match[2]) <= 65535):
        raise CallguardError(f"A Ray address is `{LOCAL}`, or the head's HOST:PORT, such as 10.0.0.5:6379.")
    return match[1].strip("[]"), int(match[2])
