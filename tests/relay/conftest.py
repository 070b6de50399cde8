"""Real relays, in this process on loopback or as subprocesses in an isolated network namespace."""

import asyncio
import contextlib
import json
import os
import queue
import re
import shutil
import subprocess
import sys
import threading
import time

import pytest
import pytest_asyncio

from tests.analysis.conftest import green_model  # noqa: F401

OPERATOR_KEY = "an operator key for the tests alone"
# Browsers use no loopback for WebRTC unless another interface is up, and gather nothing without a default route.
# The route leads to the other end of a veth pair inside the namespace, where nothing listens.
NETWORK_SETUP = """
ip link set lo up
ip link add near type veth peer name far
ip address add 10.77.0.1/24 dev near
ip link set near up
ip link set far up
ip route add default via 10.77.0.2
echo ready
exec cat
"""


@pytest.fixture(scope="session")
def namespace():
    """The command prefix that runs a program in the namespace."""
    if missing := [tool for tool in ("unshare", "nsenter", "ip") if not shutil.which(tool)]:
        pytest.skip(f"needs {', '.join(missing)} to make a network namespace")
    as_root = os.geteuid() == 0
    command = ["unshare", "--net", *([] if as_root else ["--map-root-user"]), "sh", "-ec", NETWORK_SETUP]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as holder:
        if holder.stdout.readline() != "ready\n":
            pytest.skip("this system does not allow a network namespace to be made")
        yield ["nsenter", f"--target={holder.pid}", "--net", *([] if as_root else ["--user", "--preserve-credentials"])]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def relay(request, green_model):  # noqa: F811
    """A relay in this process, on loopback, with the module's `SETTINGS`. None of its callbacks may raise."""
    from callguard.relay.server import Settings, serve

    errors = []
    asyncio.get_running_loop().set_exception_handler(lambda _, context: errors.append(context))
    settings = Settings(model=green_model, workers=1, operator_key=OPERATOR_KEY, **request.module.SETTINGS)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("callguard.api.GuardPool.has_capacity", True)  # It depends on the machine's load.
        async with serve(settings, lambda name, event: None) as relay:
            yield relay
    assert errors == []


@pytest.fixture
def links(relay):
    """The host's and the guests' link to a new room."""
    from callguard.relay.auth.tokens import Role

    room = relay.rooms.create_room()
    return relay.create_link(room, Role.HOST), relay.create_link(room, Role.GUEST)


class Subprocess:
    """A running `callguard` command, and its output."""

    def __init__(self, command):
        environment = {name: value for name, value in os.environ.items() if name != "CI"}
        self.process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=environment
        )
        self.output = ""
        self._lines = queue.Queue()
        self._reader = threading.Thread(target=self._read_output)
        self._reader.start()

    def _read_output(self):
        with self.process.stdout as lines:
            for line in lines:
                self.output += line
                self._lines.put(line)
        self._lines.put(None)

    def expect(self, pattern, timeout_s=60):
        """Wait for the next line that matches, and return the match."""
        deadline_s = time.monotonic() + timeout_s
        with contextlib.suppress(queue.Empty):
            while line := self._lines.get(timeout=max(0, deadline_s - time.monotonic())):
                if match := re.search(pattern, line):
                    return match[0]
        pytest.fail(f"never printed {pattern!r}:\n{self.output}")

    def link(self):
        return self.expect(r"https?://\S+")

    def stop(self):
        self.process.terminate()
        try:
            return self.process.wait(20)
        finally:
            self.process.kill()
            self._reader.join(10)


@pytest.fixture
def callguard(namespace):
    """Starts `callguard ARGUMENTS` in the namespace, with CI unset. It must end without a traceback."""
    programs = []

    def start(*arguments, under=()):
        programs.append(Subprocess([*namespace, *under, sys.executable, "-m", "callguard", *map(str, arguments)]))
        return programs[-1]

    yield start
    for program in programs:
        program.stop()
    for program in programs:
        assert "Traceback" not in program.output, program.output


def create_room(namespace, url):
    """Return the reply to `POST /rooms` at `url`, sent from `namespace`."""
    code = """import sys, urllib.request as web
request = web.Request(sys.argv[1] + "rooms", b"", {"Authorization": "Bearer " + sys.argv[2]})
print(web.build_opener(web.ProxyHandler({})).open(request).read().decode())"""
    return json.loads(subprocess.check_output([*namespace, sys.executable, "-c", code, url, OPERATOR_KEY]))
