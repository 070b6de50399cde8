"""The Ray driver. It is a child process because Ray terminates a driver whose cluster is lost."""

import asyncio
import os
import secrets
import shutil
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from callguard.cluster.actor import WorkerActor, get_package_version
from callguard.cluster.address import LOCAL, parse_address
from callguard.cluster.connection import CONNECT_TIMEOUT_S
from callguard.cluster.gpu_allocation import get_gpu_fraction
from callguard.cluster.protocol import CoreCountRequest, DriverReply, JoinRequest, StartActorRequest, StopActorRequest
from callguard.cluster.ray_config import disable_telemetry
from callguard.errors import CallguardError, format_error
from callguard.workers.protocol import read_message, serialize_message

SCHEDULING_TIMEOUT_S = 60.0
OBJECT_STORE_BYTES = 2**27
"""The object store is unused, and by default Ray would reserve a third of the memory for it."""


def _join_cluster(address: str, temporary_directory: Path, stack: ExitStack) -> None:
    # With this off, Ray uses loopback as its own address, and does not connect a socket to 8.8.8.8 to find one. A
    # local cluster then listens only on loopback. For any other, the driver uses the address of this machine's node.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    options: dict[str, Any] = {}
    if head := parse_address(address):
        try:
            socket.create_connection(head, CONNECT_TIMEOUT_S).close()  # Ray would retry for minutes.
        except OSError as error:
            raise CallguardError(f"No Ray cluster answers at {address}: {error.strerror or error}.") from error
    else:  # The token and the private directory exclude this machine's other users.
        os.environ.pop("RAY_REDIS_ADDRESS", None)
        os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
        temporary_directory.mkdir(0o700)
        stack.callback(shutil.rmtree, temporary_directory, ignore_errors=True)
        subdirectory = str(temporary_directory / "r")  # Ray makes the directory that it is given world-writable.
        options = {"_temp_dir": subdirectory, "object_store_memory": OBJECT_STORE_BYTES, "include_dashboard": False}
    disable_telemetry()
    import ray
    from ray._private.services import find_node_ids

    if head and not find_node_ids():  # type: ignore[no-untyped-call]
        raise CallguardError(
            f"This machine is not a node of the Ray cluster: join it with `python -m callguard.cluster start "
            f"--address {address} --num-cpus 0`."
        )
    stack.callback(ray.shutdown)
    ray.init(address, log_to_driver=False, **options)


class _Driver:
    def __init__(self, join: JoinRequest, send_reply: Callable[[DriverReply], None]) -> None:
        import ray

        self._ray: Any = ray
        self._join, self._send_reply = join, send_reply
        self._actor_class = self._ray.remote(WorkerActor)
        self._actors: dict[int, tuple[Any, float, asyncio.Task[None]]] = {}

    async def handle_requests(self) -> None:
        """Serve until standard input closes, as it does when the parent exits."""
        while request := await asyncio.to_thread(_read_request):
            match request:
                case CoreCountRequest(key):
                    self._send_reply(DriverReply(key, int(self._ray.available_resources().get("CPU", 0))))
                case StartActorRequest(key, reserves_core):
                    self._start_actor(key, reserves_core)
                case StopActorRequest(key) if key in self._actors:
                    actor, _, task = self._actors.pop(key)
                    task.cancel()
                    self._ray.kill(actor)

    def _start_actor(self, key: int, reserves_core: bool) -> None:
        nodes = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
        gpu_actor_count = sum(bool(fraction) for _, fraction, _ in self._actors.values())
        free_gpus = self._ray.available_resources().get("GPU", 0)
        fraction = get_gpu_fraction(nodes, free_gpus, gpu_actor_count, self._join.backend)
        core_count = int(reserves_core and self._join.address != LOCAL)  # Local workers may outnumber the cores.
        actor = self._actor_class.options(num_cpus=core_count, num_gpus=fraction, scheduling_strategy="SPREAD").remote()
        self._actors[key] = actor, fraction, asyncio.create_task(self._initialize_actor(key, actor))

    async def _initialize_actor(self, key: int, actor: Any) -> None:
        try:
            async with asyncio.timeout(SCHEDULING_TIMEOUT_S):
                address = await actor.listen.remote(get_package_version(), self._join.credential)
            actor.serve.remote()
            self._send_reply(DriverReply(key, address))
        except TimeoutError:
            message = f"The Ray cluster had no free core for a worker within {SCHEDULING_TIMEOUT_S:.0f} s."
            self._send_reply(DriverReply(key, error=message))
        except self._ray.exceptions.RayError as error:
            message = _format_ray_error("A worker could not be started on the Ray cluster", error)
            self._send_reply(DriverReply(key, error=message))


def _format_ray_error(context: str, error: Exception) -> str:
    if isinstance(cause := getattr(error, "cause", error), CallguardError):
        return str(cause)
    text = str(error).strip()
    return f"{context}: {text.splitlines()[-1] if 'Traceback' in text else format_error(error)}"


def _read_request() -> Any:
    with suppress(ConnectionResetError):
        return read_message(sys.stdin.buffer)


def _main() -> None:
    output = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())

    def send_reply(reply: DriverReply) -> None:
        with suppress(BrokenPipeError):
            output.write(serialize_message(reply))

    join: JoinRequest = _read_request()
    with ExitStack() as stack:
        try:
            os.chdir("/")  # Ray adds the working directory to its workers' import path.
            _join_cluster(join.address, join.temporary_directory, stack)
            asyncio.run(_Driver(join, send_reply).handle_requests())
        except Exception as error:
            send_reply(DriverReply(None, error=_format_ray_error(f"Ray at {join.address} cannot be used", error)))
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)


if __name__ == "__main__":
    _main()
