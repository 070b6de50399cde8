"""Real Ray, always inside a network namespace."""

import ipaddress
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

pytestmark = pytest.mark.slow
opt_in = pytest.mark.skipif("CALLGUARD_SLOW" not in os.environ, reason="takes minutes: set CALLGUARD_SLOW=1")


@pytest.mark.parametrize("name", ["two_nodes", pytest.param("faults", marks=opt_in)])
def test_a_cluster(namespace, tmp_path, name):
    mark_namespace = ["sh", "-c", 'CALLGUARD_TEST_NAMESPACE=$(readlink /proc/self/ns/net) exec "$@"', "sh"]
    tests = ["-m", "pytest", "--durations=8", "--basetemp", tmp_path, Path(__file__).with_name(f"netns_{name}.py")]
    with subprocess.Popen([*namespace, *mark_namespace, sys.executable, *tests], process_group=0) as process:
        try:
            assert process.wait(900) == 0
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_local_stays_on_loopback_and_leaves_nothing(callguard, namespace, model, tmp_path):
    trace = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-qq",
        "-e",
        "trace=connect,sendto,sendmsg",
        "-o",
        tmp_path / "trace",
    ]
    program = callguard("relay", "--ray", "local", "--port", 0, "--workers", 1, "--model", model, under=trace)
    try:
        program.expect("Ctrl-C", timeout_s=240)
        relay, *others = psutil.Process(program.process.pid).children(recursive=True)
        sockets = subprocess.check_output([*namespace, "ss", "-Hlntup"], text=True).splitlines()
        ray_sockets = [line for line in sockets if any(f"pid={each.pid}," in line for each in others)]
        assert ray_sockets and all(
            is_loopback(line.split()[4].rpartition(":")[0].strip("[]")) for line in ray_sockets
        ), ray_sockets
        (raylet,) = (each for each in others if each.name() == "raylet")
        directory = Path(re.search(r"--temp_dir=(\S+)", " ".join(raylet.cmdline()))[1]).parent
        assert raylet.environ()["RAY_AUTH_MODE"] == "token" and directory.stat().st_mode & 0o077 == 0
        assert raylet.environ()["RAY_AUTH_TOKEN"] not in " ".join(raylet.cmdline())
        assert not [each.path for each in relay.memory_maps() if "_raylet" in each.path]
    finally:
        for traced in psutil.Process(program.process.pid).children():  # strace passes no signal on.
            traced.terminate()
    assert program.process.wait(60) == 0  # strace ends only when every process has.
    assert not directory.exists()
    calls = (tmp_path / "trace").read_text()
    addresses = set(re.findall(r'(?:connect|send\w+)\(.*?(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', calls))
    assert addresses and all(map(is_loopback, addresses)), addresses
    assert "htons(53)" not in calls


def is_loopback(address):
    return ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback


def test_an_address_where_nobody_listens_gives_a_one_line_error(callguard, model):
    relay = callguard("relay", "--ray", "127.0.0.1:6379", "--port", 0, "--model", model)
    relay.expect(r"^callguard: No Ray cluster answers at 127\.0\.0\.1:6379: Connection refused\.$")
    assert relay.process.wait(20) == 2


def test_scan_accepts_the_ray_option(callguard, model, tmp_path):
    scan = callguard("scan", "--ray", "127.0.0.1:6379", "--model", model, tmp_path / "any.mp4")
    scan.expect("^callguard: No Ray cluster answers")
    assert scan.process.wait(20) == 2
