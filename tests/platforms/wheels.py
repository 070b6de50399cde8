"""Resolves and installs the plain install's wheels for another platform. Unlike pip, uv evaluates its markers."""

import os
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
WINDOWS = "x86_64-pc-windows-msvc"


def run_uv(platform, python_version, *arguments):
    """Return the output of `uv pip` with `arguments` for `platform`, allowing only wheels."""
    target = ["--python-platform", platform, "--python-version", python_version, "--only-binary", ":all:"]
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"}
    command = [sys.executable, "-m", "uv", "pip", *arguments, *target]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout
