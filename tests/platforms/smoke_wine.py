"""Runs the checkout on Windows Python and Windows wheels under Wine, in a network namespace: `make test-wine`."""

import json
import subprocess

import pytest

from tests.analysis.conftest import green_model
from tests.api.conftest import partly_forged_video
from tests.platforms.wheels import CHECKOUT, WINDOWS, run_uv
from tests.relay.conftest import Subprocess, namespace

__all__ = ["green_model", "namespace", "partly_forged_video"]

# Rust's standard library imports ProcessPrng, which Wine 8 lacks. RtlGenRandom has a compatible signature.
PRNG_FORWARDER = "LIBRARY bcryptprimitives.dll\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n"


@pytest.fixture(scope="module")
def callguard_command(tmp_path_factory, namespace):
    """The command line that runs `callguard` under Wine."""
    directory = tmp_path_factory.mktemp("wine")
    python = directory / "python"
    conda_arguments = ["--platform", "win-64", "--channel", "conda-forge", "python=3.11"]
    subprocess.run(["micromamba", "create", "-qy", "--prefix", python, *conda_arguments], check=True)
    run_uv(WINDOWS, "3.11", "install", "-r", CHECKOUT / "pyproject.toml", "--target", python / "Lib" / "site-packages")
    (definition := directory / "prng.def").write_text(PRNG_FORWARDER)
    linker = ["ld", "-m", "i386pep", "--shared", "--entry", "0"]
    subprocess.run([*linker, "-o", python / "bcryptprimitives.dll", definition], check=True)
    environment = {
        "WINEPREFIX": directory / "prefix",
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "mscoree,mshtml,winealsa.drv,winepulse.drv=;ucrtbase=n,b",
        "WINEPATH": f"Z:{python}/Library/bin",
        "PYTHONPATH": f"Z:{CHECKOUT}",
    }
    prefix = [*namespace, "env", *(f"{name}={value}" for name, value in environment.items())]
    subprocess.run([*prefix, "wine", "winecfg", "-v", "win10"], check=True)
    yield [*prefix, "wine", str(python / "python.exe"), "-m", "callguard"]
    subprocess.run([*prefix, "wineserver", "--kill"])  # It serves this prefix alone.


@pytest.mark.parametrize(("command", "expected"), [("scan", {"verdict": "suspect"}), ("watch", {"change": "raised"})])
def test_a_forged_video_is_suspect(callguard_command, green_model, partly_forged_video, command, expected):
    arguments = [command, "--json", partly_forged_video, "--model", green_model]
    result = subprocess.run([*callguard_command, *arguments], input="", capture_output=True, text=True, timeout=180)
    assert result.returncode == 1, result.stderr
    assert any(expected.items() <= json.loads(line).items() for line in result.stdout.splitlines())


@pytest.mark.parametrize(("command", "expected"), [("relay", "Press Ctrl-C"), ("demo", "Demo caller: no signs")])
def test_the_relay_starts_and_analyses_a_call(callguard_command, green_model, command, expected):
    process = Subprocess([*callguard_command, command, "--port", "0", "--model", str(green_model)])
    try:
        process.expect(expected, timeout_s=120)
    finally:
        process.process.kill()
