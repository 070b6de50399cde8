"""Allocates the UDP sockets that carry media."""

import contextlib
import errno
import ipaddress
import random
import socket
from dataclasses import dataclass
from functools import cache

from aioice.ice import get_host_addresses

from callguard.errors import CallguardError

RECEIVE_BUFFER_BYTES = 1 << 20
MAX_LOCAL_ALIASES = 16


@dataclass(frozen=True)
class PortAllocator:
    announced: str | None = None
    """The ICE candidate address, if it differs from the local address of the signalling connection."""
    port_range: tuple[int, int] | None = None

    def open(self, signalling_address: str) -> socket.socket:
        return open_socket(_get_bind_address(self.announced) if self.announced else signalling_address, self.port_range)


@cache
def _get_bind_address(announced: str) -> str:
    """Return `announced` if it is a local address. Otherwise return the wildcard address: a NAT translates it."""
    if announced in get_host_addresses(use_ipv4=True, use_ipv6=True) or ipaddress.ip_address(announced).is_loopback:
        return announced
    return "::" if ":" in announced else "0.0.0.0"


def open_socket(host: str, port_range: tuple[int, int] | None = None) -> socket.socket:
    """Return a UDP socket bound to `host`, on a free port in the inclusive `port_range` (default: any port)."""
    first, last = port_range or (0, 0)
    start = random.randint(first, last)
    with contextlib.ExitStack() as on_failure:
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            sock = on_failure.enter_context(socket.socket(family, socket.SOCK_DGRAM))
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, RECEIVE_BUFFER_BYTES)
            is_bound = any(
                _try_bind(sock, host, port) for ports in (range(start, last + 1), range(first, start)) for port in ports
            )
        except OSError as error:
            raise CallguardError(f"The relay cannot open a port for media: {error.strerror}.") from error
        if not is_bound:
            raise CallguardError("Every one of the relay's ports for media is in use.")
        on_failure.pop_all()
        return sock


def open_local_aliases(sock: socket.socket) -> list[socket.socket]:
    """Return a socket on each other IPv4 address of this machine if `sock` is on loopback, and otherwise none.

    Each has the port of `sock`. An address on which that port cannot be bound is skipped.
    """
    host, port = sock.getsockname()[:2]
    aliases = []
    if ipaddress.ip_address(host).is_loopback:
        for address in get_host_addresses(use_ipv4=True, use_ipv6=False)[:MAX_LOCAL_ALIASES]:
            with contextlib.suppress(CallguardError):
                aliases.append(open_socket(address, (port, port)))
    return aliases


def _try_bind(sock: socket.socket, host: str, port: int) -> bool:
    try:
        sock.bind((host, port))
    except OSError as error:
        if error.errno not in (errno.EADDRINUSE, errno.EACCES):  # Windows reports a reserved port as EACCES.
            raise
        return False
    return True
