"""A real Ray cluster of two nodes on one machine. Call it only inside a network namespace made for the purpose.

The head is in the caller's namespace. The far node has its own, connected by a veth pair.
"""

import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

from callguard.errors import CallguardError

HEAD, FAR = "10.78.0.1", "10.78.0.2"
ADDRESS = f"{HEAD}:6379"
_HIDE_DIRECTORY_SCRIPT = '[ -z "$0" ] || mount -t tmpfs none "$0"; exec "$@"'
_CONNECT_NETWORK_SCRIPT = f"""
ip link set lo up
ip link add head type veth peer name node netns {{}}
ip address add {FAR}/24 dev head
ip link set head up
echo plugged
read joined
exec "$@"
"""


@dataclass(frozen=True)
class TwoNodes:
    head: subprocess.Popen[str]
    far: subprocess.Popen[str]

    def kill_far_node(self) -> None:
        """Kill the node as a power failure would, without closing its connections."""
        _run_ip("link set node down")
        self.far.kill()


@contextmanager
def two_nodes(cores: int = 1, far_options: Sequence[str] = (), hidden: Path | None = None) -> Iterator[TwoNodes]:
    """Each node offers `cores`, and neither can see into `hidden`. Meanwhile the environment holds their token."""
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32)))
        directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True))

        def start_node(command_prefix: list[str], host: str, *options: str) -> subprocess.Popen[str]:
            command = [*command_prefix, "unshare", "--mount", "sh", "-ec", _HIDE_DIRECTORY_SCRIPT, str(hidden or "")]
            command += [sys.executable, "-um", "callguard.cluster", "start", "--block", f"--node-ip-address={host}"]
            command += [f"--num-cpus={cores}", f"--object-store-memory={2**28}", *options]
            environment = {"XDG_CACHE_HOME": f"{directory}/{host}", "TMPDIR": directory, "RAY_TMPDIR": directory}
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            return stack.enter_context(subprocess.Popen(command, text=True, env=os.environ | environment, **pipes))

        network_prefix = ["unshare", "--net", "sh", "-ec", _CONNECT_NETWORK_SCRIPT.format(os.getpid()), "sh"]
        far = start_node(
            [*network_prefix, "unshare", "--pid", "--kill-child", "--mount-proc"],
            FAR,
            "--address",
            ADDRESS,
            *far_options,
        )
        stack.callback(far.kill)
        _wait_for_output(far, "plugged")
        stack.callback(subprocess.run, ["ip", "link", "delete", "node"], capture_output=True)  # It may be gone by then.
        _run_ip(f"address add {HEAD}/24 dev node")
        _run_ip("link set node up")
        head = start_node([], HEAD, "--head")
        stack.callback(head.terminate)
        _wait_for_output(head, "Ray runtime started")
        print(file=far.stdin, flush=True)
        _wait_for_output(far, "Ray runtime started")
        yield TwoNodes(head, far)


def _run_ip(arguments: str) -> None:
    subprocess.run(["ip", *arguments.split()], check=True)


def _wait_for_output(node: subprocess.Popen[str], text: str) -> None:
    output = ""
    for line in node.stdout or ():
        if text in (output := output + line):
            return
    raise CallguardError(f"A Ray node did not start:\n{output}")
