"""Installs callguard as a user does, and runs it away from the checkout, with no network and no PyTorch."""

import json
import os
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.install

CHECKOUT = Path(__file__).resolve().parents[1]
NO_NETWORK = ["unshare", "--net", "--map-root-user"]


def run_command(*command, cwd=None):
    environment = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "CI")}
    result = subprocess.run(list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def bin_directory(tmp_path_factory):
    """The `bin` directory of a new virtual environment."""
    if sys.platform != "linux" or subprocess.run([*NO_NETWORK, "true"]).returncode:
        pytest.skip("needs network namespaces")
    directory = tmp_path_factory.mktemp("venv")
    venv.create(directory, with_pip=True, symlinks=True)
    return directory / "bin"


def install_and_check(bin_directory, source, working_directory):
    run_command(bin_directory / "pip", "uninstall", "--yes", "callguard")
    run_command(bin_directory / "pip", "install", "--no-compile", source)
    assert "torch" not in run_command(bin_directory / "pip", "list").split()

    def run_callguard(*arguments):
        return run_command(*NO_NETWORK, bin_directory / "callguard", *arguments, cwd=working_directory)

    findings = {finding["name"]: finding for finding in map(json.loads, run_callguard("doctor", "--json").splitlines())}
    assert str(bin_directory.parent) in findings["Model"]["detail"]
    assert findings["Training"]["state"] == "absent"
    assert "0." in run_callguard("--version")
    assert "relay" in run_callguard("--help")

    script = "import PIL.Image; PIL.Image.new('RGB', (320, 240)).save('blank.png')"
    run_command(bin_directory / "python", "-c", script, cwd=working_directory)
    assert json.loads(run_callguard("scan", "--json", "blank.png"))["verdict"] == "no_face"


def test_the_wheel_is_complete_and_runs(bin_directory, tmp_path):
    run_command(bin_directory / "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, CHECKOUT)
    (wheel,) = tmp_path.glob("callguard-*-py3-none-any.whl")
    with zipfile.ZipFile(wheel) as archive:
        packaged_files = set(archive.namelist())
    assert set(run_command("git", "ls-files", "callguard", cwd=CHECKOUT).splitlines()) <= packaged_files
    assert {name for name in packaged_files if name.endswith(".onnx")} == {
        f"callguard/{name}" for name in run_command("git", "ls-files", "engines/*.onnx", cwd=CHECKOUT).splitlines()
    }
    assert {"callguard/faces/models/LICENSE", "callguard/extension/manifest.json"} <= packaged_files
    install_and_check(bin_directory, wheel, tmp_path)


def test_a_git_url_installs_and_runs(bin_directory, tmp_path):
    install_and_check(bin_directory, f"git+{CHECKOUT.as_uri()}", tmp_path)
