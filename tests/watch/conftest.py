import json
import shutil
import subprocess
import sys

import pytest

from tests.analysis.conftest import green_model
from tests.api.conftest import partly_forged_video
from tests.relay.conftest import Subprocess, namespace

__all__ = ["green_model", "namespace", "partly_forged_video"]


class WatchProcess(Subprocess):
    def wait_for_event(self, predicate=lambda event: True):
        """Return the next JSON event that satisfies `predicate`."""
        for _ in range(300):
            if predicate(event := json.loads(self.expect(r"^\{.*"))):
                return event
        pytest.fail(f"no event matched:\n{self.output[-3000:]}")


@pytest.fixture
def start_watch(green_model, monkeypatch, tmp_path):
    """Starts `callguard watch`, isolated from the user's desktop. It must exit without a traceback."""
    monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", f"unix:path={tmp_path}/bus")
    processes = []

    def start(*arguments, command_prefix=()):
        command = [*command_prefix, sys.executable, "-m", "callguard", "watch", *arguments, "--model", green_model]
        processes.append(WatchProcess(list(map(str, command))))
        return processes[-1]

    yield start
    for process in processes:
        process.stop()
    for process in processes:
        assert "Traceback" not in process.output, process.output


@pytest.fixture
def spawn():
    """Starts a subprocess, and terminates it after the test."""
    processes = []

    def start(*command, command_prefix=(), **options):
        if not shutil.which(command[0]):
            pytest.skip(f"needs {command[0]}")
        arguments = [*command_prefix, *map(str, command)]
        processes.append(subprocess.Popen(arguments, stdin=subprocess.DEVNULL, text=True, **options))
        return processes[-1]

    yield start
    for process in reversed(processes):
        with process:
            process.terminate()
