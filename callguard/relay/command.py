"""Runs a relay from the command line."""

import io
import logging
import sys
from collections.abc import Callable
from functools import partial

import segno
from pydantic import SecretStr

from callguard.display.event_log import EventLog
from callguard.errors import CallguardError
from callguard.relay import log_config
from callguard.relay.auth import secret_store, tls
from callguard.relay.auth.pairing import get_pairing_token
from callguard.relay.auth.tokens import Role
from callguard.relay.server import Relay, serve, wait_for_sigterm
from callguard.relay.settings import Settings

logger = logging.getLogger(__name__)


async def run_relay(settings: Settings, write: Callable[[str], None]) -> None:
    """Serve until SIGTERM. With `operator_key` set, the output is assumed to be logged, so no link is printed."""
    default_key = None if settings.operator_key else secret_store.get_default_operator_key()
    event_log = EventLog(write)
    if settings.log_format == "json":
        log_config.configure_json_logging()
        event_log, write = EventLog(lambda _: None), partial(print, file=sys.stderr)
    if default_key:
        settings = settings.model_copy(update={"operator_key": SecretStr(default_key)})
    async with serve(settings, event_log) as relay:
        logger.info("ready", extra={"event": "relay.ready", "url": str(relay.url)})
        if hint := relay.rooms.context.pool.model_set.hint:
            write(hint)
        if default_key:
            _print_links(relay, write)
            dashboard = (relay.url / "dashboard").with_fragment(default_key)
            write(f"Dashboard, for more calls and past ones (bookmark it, and keep it to yourself):\n  {dashboard}")
        else:
            write(f"Ready. Open the dashboard, with an operator key, at {relay.url}")
        if settings.lan and relay.certificate:
            write("Each browser will warn of the certificate once. Its SHA-256 fingerprint is:")
            write(f"  {tls.get_fingerprint(relay.certificate)}")
        write("Press Ctrl-C to stop.")
        await wait_for_sigterm()


def _print_links(relay: Relay, write: Callable[[str], None]) -> None:
    room = relay.rooms.create_room()
    invitation = relay.create_link(room, Role.GUEST)
    write(f"Host's link (shows the results; keep it to yourself):\n  {relay.create_link(room, Role.HOST)}")
    write(f"Guests' link:\n  {invitation}")
    if relay.rooms.settings.lan:
        qr_code = io.StringIO()
        segno.make(str(invitation), error="l").terminal(qr_code, compact=True, border=2)
        write(qr_code.getvalue())
    try:
        pairing_link = (relay.url / "window").with_fragment(get_pairing_token())
    except CallguardError as error:  # Calls do not need the pairing token.
        write(f"Zoom, Teams and Meet cannot be guarded. {error}")
    else:
        write(f"To guard a Zoom, Teams or Meet window, open this (keep it to yourself):\n  {pairing_link}")
        write("To pair the browser extension, paste that link into its options. The page offers the extension.")
