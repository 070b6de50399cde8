"""The browser extension, as a zip archive."""

import io
import zipfile
from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parents[2]
WEB_DIRECTORY = _PACKAGE / "web"
EXTENSION_DIRECTORY = _PACKAGE / "extension" if (_PACKAGE / "extension").is_dir() else _PACKAGE.parent / "extension"
"""Inside an installed package, and beside it in a checkout."""


@cache
def build_archive() -> bytes:
    """Return the archive. The extension's `web` is a symbolic link, so the shared modules are copied in."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for path in sorted(EXTENSION_DIRECTORY.glob("*.*")):
            archive.write(path, path.name)
        for path in sorted(WEB_DIRECTORY.glob("shared/*.*")):
            archive.write(path, f"web/shared/{path.name}")
    return buffer.getvalue()
