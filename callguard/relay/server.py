"""Starts and stops the relay."""

import asyncio
import contextlib
import errno
import ipaddress
import logging
import os
import signal
import socket
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web
from aiohttp.http import HttpProcessingError
from yarl import URL

from callguard.api import CallguardError, Event, GuardPool
from callguard.incidents.publisher import IncidentPublisher
from callguard.incidents.signing import parse_webhook_secret
from callguard.relay import metrics
from callguard.relay.auth import tls
from callguard.relay.auth.authenticator import Authenticator
from callguard.relay.auth.tokens import Role
from callguard.relay.call import RelayContext
from callguard.relay.http.app import create_app
from callguard.relay.rooms.registry import RoomRegistry
from callguard.relay.settings import Settings

__all__ = ["Relay", "Settings", "serve", "wait_for_sigterm"]

IDLE_TIMEOUT_S = 30
_CLIENT_ERRORS = (HttpProcessingError, ConnectionError, web.RequestPayloadError)

# Anyone can send a malformed request, and aiohttp would log each one with a traceback that quotes its headers.
_http_logger = logging.getLogger(f"{__name__}.http")
_http_logger.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], _CLIENT_ERRORS)))


@dataclass(frozen=True)
class Relay:
    url: URL
    rooms: RoomRegistry
    publisher: IncidentPublisher
    certificate: Path | None

    def create_link(self, room: str, role: Role) -> URL:
        """Return a link to `room` for `role`. The token is in the fragment, which browsers do not send."""
        return self.url.with_fragment(self.rooms.tokens.create_token(room, role, self.rooms[room].expires_s))


@contextlib.asynccontextmanager
async def serve(settings: Settings, on_event: Callable[[str, Event], None]) -> AsyncIterator[Relay]:
    """Yield a relay that is ready for calls. `on_event` receives the participant's name and each analysis event."""
    host = tls.find_lan_address() if settings.lan and "host" not in settings.model_fields_set else settings.host
    # The port and the certificate come first, so that their errors are reported before the model has loaded.
    with _listen(host, settings.port) as listener:
        address, port = listener.getsockname()[:2]
        _check_exposure(settings, address)
        certificate = tls.get_lan_certificate(address) if settings.lan else settings.certificate
        context = tls.create_server_context(certificate, settings.private_key) if certificate else None
        local_url = URL.build(scheme="https" if context else "http", host=address if settings.lan else host, port=port)
        url = URL(str(settings.url)) if settings.url else local_url.with_path("/")

        key = parse_webhook_secret(settings.webhook_secret.get_secret_value()) if settings.webhook_secret else b""
        publisher = IncidentPublisher(
            settings.incident_log, settings.incident_days, list(map(str, settings.webhook_urls)), key
        )
        stages = metrics.StageHistogram()
        pool = GuardPool(
            settings.model,
            settings.backend,
            settings.workers,
            pictures=settings.incident_pictures,
            on_stage=stages,
            ray=settings.ray,
        )
        async with publisher, pool:
            rooms = RoomRegistry(RelayContext(settings, Authenticator(settings), pool, publisher, on_event))
            runner = web.AppRunner(
                create_app(rooms, metrics.create_registry(stages, rooms), url),
                logger=_http_logger,
                access_log=None,
                auto_decompress=False,
                keepalive_timeout=IDLE_TIMEOUT_S,
                shutdown_timeout=2,
            )
            await runner.setup()
            try:
                await web.SockSite(runner, listener, ssl_context=context).start()
                yield Relay(url, rooms, publisher, certificate)
            finally:
                await runner.cleanup()


async def wait_for_sigterm() -> None:
    """Wait for SIGTERM. asyncio turns Ctrl-C into a cancellation by itself."""
    loop, stopped = asyncio.get_running_loop(), asyncio.Event()
    signal.signal(signal.SIGTERM, lambda *_: loop.call_soon_threadsafe(stopped.set))
    await stopped.wait()


def _check_exposure(settings: Settings, host: str) -> None:
    # A private address is no exception: in a cloud, a NAT often maps a public address to it.
    address = ipaddress.ip_address(host)
    if not (address.is_loopback or settings.certificate or settings.lan or settings.behind_proxy):
        raise CallguardError(
            f"Plain HTTP on {host} would expose the links and calls: use --lan, --certificate or --behind-proxy."
        )
    if address.is_unspecified and not settings.url:
        remedy = "leave out --host, or name one address" if settings.lan else "give --url, or name one address"
        raise CallguardError(f"Links cannot lead to {host}: {remedy}.")


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise CallguardError(f"Port {port} is already in use: choose another with --port.") from error
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise CallguardError(f"Cannot listen on {host}, port {port}: {cause.lower()}.") from error
