"""The Ray actor that runs a worker on a node."""

import importlib.metadata
import socket
from contextlib import closing
from dataclasses import replace

from callguard.cluster.connection import WorkerConnection, create_tls_context
from callguard.cluster.model_transfer import fetch_model
from callguard.errors import CallguardError, format_error
from callguard.workers.protocol import WorkerExited, WorkerSetup
from callguard.workers.roles import lower_priority, serve_role


def get_package_version() -> str:
    """Return the installed version of callguard."""
    return importlib.metadata.version("callguard")


class WorkerActor:
    """Accepts one connection, and serves it in the role that its first message selects."""

    def listen(self, expected_version: str, credential: bytes) -> tuple[str, int]:
        """Open a port that requires `credential`, and return its address. The node must have `expected_version`."""
        from ray.util import get_node_ip_address

        host: str = get_node_ip_address()  # type: ignore[no-untyped-call]
        if (version := get_package_version()) != expected_version:
            raise CallguardError(f"The node {host} has callguard {version}, and this machine has {expected_version}.")
        self._tls_context = create_tls_context(credential, is_server=True)
        self._listener = socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        return host, self._listener.getsockname()[1]

    def serve(self) -> None:
        """Run the worker until its connection closes."""
        with closing(WorkerConnection.accept(self._listener, self._tls_context)) as connection:
            setup: WorkerSetup = connection.receive()
            lower_priority(setup.niceness)
            try:
                models = setup.models
                models = replace(models, small=fetch_model(models.small, 0, connection))
                if models.large and setup.role != "streams":
                    models = replace(models, large=fetch_model(models.large, 1, connection))
            except (CallguardError, OSError) as error:
                connection.send(WorkerExited(format_error(error)))
            else:
                serve_role(replace(setup, models=models), connection)
