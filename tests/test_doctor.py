import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from matplotlib import cbook

from callguard.errors import format_error

pytestmark = pytest.mark.slow


def run_doctor(*arguments, prefix=()):
    command = [*prefix, sys.executable, "-m", "callguard", "doctor", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def parse_results(result):
    return {check["name"]: check for check in map(json.loads, result.stdout.splitlines())}


def test_a_working_machine_is_ready_with_or_without_a_gpu():
    result = run_doctor()
    assert (result.returncode, result.stderr) == (0, "")
    assert "scores a face in" in result.stdout
    assert result.stdout.endswith("Ready to guard calls.\n")


def test_a_bad_model_is_named_and_the_other_checks_still_run(tmp_path):
    result = run_doctor("--json", "--model", tmp_path)
    checks = parse_results(result)
    assert result.returncode == 2
    assert "not a model directory" in checks["Model"]["detail"]
    assert (checks["Model"]["state"], checks["Faces"]["state"]) == ("broken", "ok")


@pytest.mark.skipif(
    sys.platform != "linux" or os.geteuid() != 0, reason="hides a library in a mount namespace, as root"
)
@pytest.mark.slow
@pytest.mark.parametrize(("library", "package"), [("libGL.so.1", "libgl1"), ("libEGL.so.1", "libegl1")])
def test_a_missing_system_library_gets_its_remedy_and_no_traceback(library, package):
    path = next(Path("/usr/lib").glob(f"*/{library}")).resolve()
    mount_prefix = ["unshare", "--mount", "sh", "-c", f'mount --bind /dev/null {path} && exec "$@"', "sh"]
    image = cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)
    for command in ["scan", image], ["relay", "--port", "0"]:
        failed = subprocess.run(
            [*mount_prefix, sys.executable, "-m", "callguard", *command], capture_output=True, text=True, timeout=60
        )
        assert failed.returncode == 2
        (message,) = [line for line in failed.stderr.splitlines() if "models pull" not in line]
        assert f"apt-get install {package}`" in message
    result = run_doctor("--json", prefix=mount_prefix)
    assert result.returncode == 2
    assert f"apt-get install {package}`" in parse_results(result)["System libraries"]["detail"]
    assert "Traceback" not in result.stderr


def test_a_loader_error_is_explained():
    error = ImportError("libGL.so.1: cannot open shared object file: No such file or directory")
    assert "`sudo apt-get install libgl1`" in format_error(error)
