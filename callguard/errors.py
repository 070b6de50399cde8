"""The user-facing exception, and messages for a broken installation."""

import re

LIBRARIES = {
    "libGL.so.1": ("libgl1", "mesa-libGL"),
    "libglib-2.0.so.0": ("libglib2.0-0", "glib2"),
    "libEGL.so.1": ("libegl1", "mesa-libEGL"),
    "libGLESv2.so.2": ("libgles2", "libglvnd-gles"),
}
"""The shared libraries that OpenCV and MediaPipe need on Linux, with their Debian and Fedora packages."""


class CallguardError(Exception):
    """A failure that the user can fix. Its message is one sentence that names the cause."""


def format_error(error: Exception) -> str:
    """Return a one-line message for `error`, with the fix if a shared library or a package is missing."""
    if isinstance(error, CallguardError):
        return str(error)
    if isinstance(error, ModuleNotFoundError):
        return f"The Python package {error.name} is missing: install callguard again."
    if missing := re.search(r"(lib[\w.+-]+): (cannot open shared object file|file too short)", str(error)):
        return format_missing_libraries([missing[1]])
    return f"{type(error).__name__}: {' '.join(str(error).split())}"


def format_missing_libraries(libraries: list[str]) -> str:
    """Return a one-line message with the commands that install `libraries`."""
    packages = [LIBRARIES[library] for library in libraries if library in LIBRARIES] or LIBRARIES.values()
    debian, fedora = (" ".join(names) for names in zip(*packages, strict=True))
    return (
        f"The system lacks {', '.join(libraries)}: run `sudo apt-get install {debian}` on Debian or Ubuntu, "
        f"or `sudo dnf install {fedora}` on Fedora."
    )
