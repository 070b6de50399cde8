"""An isolated network namespace, and the child processes that a benchmark runs in it. Linux only."""

import asyncio
import os
import shutil
import signal
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import psutil

from callguard.errors import CallguardError

ADDRESS = "10.77.0.1"
# Janus and Chromium need a non-loopback interface, and Chromium a default route. The veth peer has no address.
_NETWORK = f"""
ip link set lo up
ip link add near type veth peer name far
ip address add {ADDRESS}/24 dev near
ip link set near up
ip link set far up
ip route add default via 10.77.0.2
exec "$@"
"""
_NAMESPACE_VARIABLE = "CALLGUARD_BENCH_NAMESPACE"
STOP_TIMEOUT_S = 5


def require_programs(*programs: str) -> None:
    if missing := [program for program in programs if not shutil.which(program)]:
        raise CallguardError(f"This benchmark needs {', '.join(missing)}.")


def isolate() -> None:
    """Re-execute this script in a new network namespace, unless it is already in one."""
    if os.environ.get(_NAMESPACE_VARIABLE) == str(os.getpid()):
        return
    require_programs("unshare", "ip")
    os.environ[_NAMESPACE_VARIABLE] = str(os.getpid())
    user = ["--map-root-user"] if os.geteuid() else []
    os.execvp("unshare", ["unshare", "--net", *user, "sh", "-ec", _NETWORK, "sh", sys.executable, *sys.argv])


class ChildProcess:
    """A running child process."""

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self._process = process

    async def wait_for_line(self, text: str) -> str:
        """Return the next line of standard output that contains `text`."""
        assert self._process.stdout
        async for line in self._process.stdout:
            if text in line.decode():
                return line.decode().strip()
        raise CallguardError(f"A server ended with status {await self._process.wait()} before it was ready.")

    def get_cpu_times_s(self) -> tuple[float, float]:
        """Return the CPU time of the process, and that of its running children."""
        pid = self._process.pid
        return get_cpu_time_s(pid), sum(get_cpu_time_s(child.pid) for child in psutil.Process(pid).children())


def get_cpu_time_s(pid: int) -> float:
    return time.clock_gettime(~pid << 3 | 2)  # The clock of clock_getcpuclockid(3). /proc counts only whole ticks.


@asynccontextmanager
async def run_process(*command: object) -> AsyncIterator[ChildProcess]:
    process = await asyncio.create_subprocess_exec(*map(str, command), stdout=asyncio.subprocess.PIPE)
    try:
        yield ChildProcess(process)
    finally:
        with suppress(ProcessLookupError):
            if process.returncode is None:  # `terminate` could reap an exiting child, which asyncio logs as an error.
                os.kill(process.pid, signal.SIGTERM)
            try:
                await asyncio.wait_for(process.communicate(), STOP_TIMEOUT_S)
            except TimeoutError:
                process.kill()
                await process.wait()
