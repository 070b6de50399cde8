"""The connection to one actor: pickled messages over TLS, mutually authenticated with a shared credential."""

import datetime
import os
import pickle
import socket
import ssl
import sys
from collections import deque
from contextlib import suppress
from typing import Any, Self

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from callguard.workers.protocol import HEADER_BYTES, serialize_message

CONNECT_TIMEOUT_S = 10.0
ACK_TIMEOUT_S = 20
MAX_TLS_RECORD_BYTES = 2**14


def create_credential() -> bytes:
    """Return a key and its certificate in PEM, for one run. It never expires, so clock skew cannot invalidate it."""
    key, name = Ed25519PrivateKey.generate(), x509.Name.from_rfc4514_string("CN=callguard")
    validity = datetime.datetime(1970, 1, 1), datetime.datetime(9999, 1, 1)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, *validity).sign(key, None)
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()) + certificate.public_bytes(Encoding.PEM)


def create_tls_context(credential: bytes, *, is_server: bool = False) -> ssl.SSLContext:
    """Return a context that presents `credential` and requires it from the peer."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if is_server else ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_REQUIRED
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    if sys.platform == "linux":  # `ClusterClient` refuses other platforms.
        with os.fdopen(os.memfd_create("credential"), "wb", buffering=0) as file:  # `ssl` loads keys only from files.
            file.write(credential)
            context.load_cert_chain(path := f"/proc/self/fd/{file.fileno()}")
            context.load_verify_locations(path)
    return context


class WorkerConnection:
    """A `PollableConnection` over `tls_socket`, for one thread at a time."""

    def __init__(self, tls_socket: ssl.SSLSocket) -> None:
        self._socket, self._buffer = tls_socket, bytearray()
        self._messages: deque[Any] = deque()
        tls_socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        tls_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if sys.platform == "linux":
            tls_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 5)
            tls_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 5)
            tls_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 1000 * ACK_TIMEOUT_S)

    @classmethod
    def connect(cls, address: tuple[str, int], context: ssl.SSLContext) -> Self:
        """Return a connection to `address`."""
        return cls(context.wrap_socket(socket.create_connection(address, CONNECT_TIMEOUT_S)))

    @classmethod
    def accept(cls, listener: socket.socket, context: ssl.SSLContext) -> Self:
        """Return the first authenticated connection to `listener`, which is then closed."""
        with listener:
            while True:
                client_socket = listener.accept()[0]
                client_socket.settimeout(CONNECT_TIMEOUT_S)
                with suppress(OSError):
                    return cls(context.wrap_socket(client_socket, server_side=True))

    def close(self) -> None:
        self._socket.close()

    def send(self, message: object) -> None:
        self._socket.settimeout(None)
        self._socket.sendall(serialize_message(message))

    def receive(self) -> Any:
        while not self._messages:
            self._read_record(None)
        return self._messages.popleft()

    def receive_pending(self, timeout_s: float) -> list[Any]:
        while self._read_record(0 if self._messages else timeout_s):
            pass
        return [self._messages.popleft() for _ in range(len(self._messages))]

    def _read_record(self, timeout_s: float | None) -> bool:
        """Read one TLS record, and return whether one arrived within `timeout_s`."""
        self._socket.settimeout(timeout_s)
        try:
            data = self._socket.recv(MAX_TLS_RECORD_BYTES)
        except (TimeoutError, ssl.SSLWantReadError):
            if timeout_s is None:  # The TCP connection timed out.
                raise
            return False
        if not data:
            raise ConnectionResetError
        self._buffer += data
        while len(self._buffer) >= (end := HEADER_BYTES + int.from_bytes(self._buffer[:HEADER_BYTES])):
            self._messages.append(pickle.loads(self._buffer[HEADER_BYTES:end]))
            del self._buffer[:end]
        return True
