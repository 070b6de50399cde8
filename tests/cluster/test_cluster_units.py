"""The parts that run without Ray."""

import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from callguard.cluster import model_transfer
from callguard.cluster.address import parse_address
from callguard.cluster.connection import WorkerConnection, create_credential, create_tls_context
from callguard.cluster.gpu_allocation import get_gpu_fraction
from callguard.errors import CallguardError
from callguard.inference.model_set import ModelSet
from tests.inference.large_model import write_large_model


def test_addresses():
    actual = list(map(parse_address, ["local", "head.example:6379", "[::1]:1"]))
    assert actual == [None, ("head.example", 6379), ("::1", 1)]
    for invalid in ["", "auto", "head", "head:0", "head:65536", "ray://head:10001", "head:6379\n"]:
        with pytest.raises(CallguardError, match="A Ray address is"):
            parse_address(invalid)


@given(st.lists(st.fixed_dictionaries({"CPU": st.integers(1, 256), "GPU": st.integers(1, 8)}), min_size=1))
def test_every_core_of_a_gpu_node_gets_a_fraction_of_a_gpu(nodes):
    fraction = get_gpu_fraction([*nodes, {"CPU": 64}, {"GPU": 1}], 1, 0, "auto")
    assert 0 < fraction <= 1 and all(int(1 / fraction + 1e-9) * node["GPU"] >= node["CPU"] for node in nodes)


def test_no_gpu_is_requested_if_none_is_needed_or_free():
    nodes = [{"CPU": 4, "GPU": 1}, {"CPU": 8}]
    assert get_gpu_fraction(nodes, 1, 0, "openvino") == get_gpu_fraction(nodes[1:], 0, 0, "auto") == 0
    assert get_gpu_fraction(nodes, 1, 4, "auto") == get_gpu_fraction(nodes, 0.1, 0, "auto") == 0
    assert get_gpu_fraction(nodes, 0, 4, "tensorrt") == get_gpu_fraction(nodes, 0.25, 3, "auto") == 0.25


def test_a_connection_requires_the_credential_and_preserves_message_boundaries():
    credential, listener = create_credential(), socket.create_server(("127.0.0.1", 0))
    address, messages = listener.getsockname(), [b"", bytes(50_000), {"key": 1}]
    foreign_context = create_tls_context(create_credential())
    foreign_context.load_verify_locations(cadata=credential.decode())
    with ThreadPoolExecutor(1) as thread:
        accepting = thread.submit(WorkerConnection.accept, listener, create_tls_context(credential, is_server=True))
        with pytest.raises(OSError), closing(WorkerConnection.connect(address, foreign_context)) as foreign_client:
            foreign_client.receive_pending(10)
        with closing(WorkerConnection.connect(address, create_tls_context(credential))) as client:
            server = accepting.result()
            assert client.receive_pending(0.01) == []
            for message in messages:
                client.send(message)
            assert [server.receive() for _ in messages] == messages and server.receive_pending(0) == []
    with closing(server), pytest.raises(ConnectionError):
        server.receive()
    assert listener.fileno() == -1


class LoopbackConnection:
    """Answers each model request immediately."""

    def __init__(self, models):
        self.models, self.requests = models, []

    def send(self, request):
        self.requests.append(request)

    def receive(self):
        return model_transfer.answer_model_request(self.models, self.requests[-1], is_local=False)


def test_both_models_are_transferred_once_without_unrelated_files(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (directory := tmp_path / "large").mkdir()
    write_large_model(directory)
    (directory / "notes.txt").touch()
    connection = LoopbackConnection(ModelSet.open(directory))
    for index, model in enumerate(connection.models.members):
        copy = model_transfer.fetch_model(model, index, connection)
        assert copy.weights_path.is_relative_to(tmp_path / "cache") and not (copy.directory / "notes.txt").exists()
        assert (copy.version, copy.list_files()) == (model.version, model.list_files())
        connection.requests.clear()
        assert model_transfer.fetch_model(model, index, connection) == copy and len(connection.requests) == 1


@pytest.mark.slow
def test_help_does_not_import_ray():
    code = """import sys, callguard.cli
for words in ([], ["relay"], ["scan"]):
    callguard.cli.main([*words, "--help"], standalone_mode=False)
print("ray" in sys.modules)"""
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "--ray ADDRESS" in output and output.endswith("False\n")
