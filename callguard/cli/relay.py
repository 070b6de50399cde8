"""`callguard relay`."""

import contextlib
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from callguard.cli import _options

_COMMAND_LINE = ParameterSource.COMMANDLINE

port = click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8470,
    show_default=True,
    help="The page's port; 0 takes a free one.",
)


@click.command()
@click.option("--config", type=click.Path(path_type=Path), metavar="FILE", help="A TOML file of settings.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@port
@click.option("--lan", is_flag=True, help="Serve the local network: make a certificate and print a QR code.")
@click.option("--certificate", metavar="FILE", help="Serve HTTPS with this PEM certificate chain.")
@click.option("--private-key", metavar="FILE", help="The certificate's key, if it is in a file of its own.")
@click.option("--behind-proxy", is_flag=True, help="A reverse proxy serves HTTPS. Needs --url and --announce.")
@click.option("--url", metavar="URL", help="The https:// address that links lead to.")
@click.option("--announce", metavar="IP", help="The public address at which media reaches this machine.")
@click.option("--udp-ports", metavar="FIRST-LAST", help="The ports for media.  [default: any]")
@click.option("--turn-url", "turn_urls", metavar="URL", multiple=True, help="A TURN server. Needs turn_secret.")
@click.option("--operators-directory", metavar="DIRECTORY", help="Named keys.  [default: in your state directory]")
@click.option("--admit-all", is_flag=True, help="Let in anyone with an invitation, without asking the host.")
@click.option("--link-hours", metavar="N", help="How long links work.  [default: 168]")
@click.option("--max-calls", metavar="N", help="Calls at once.  [default: 50]")
@click.option("--workers", metavar="N", help="Analysis processes.  [default: one a core, up to 4]")
@_options.ray
@click.option(
    "--codec",
    type=click.Choice(["vp8", "h264"], case_sensitive=False),
    default="vp8",
    show_default=True,
    help="The video codec to ask for. A sender that lacks it uses the other.",
)
@click.option("--incident-log", metavar="FILE", help="The incident log.  [default: in your state directory]")
@click.option("--incident-days", metavar="N", help="How long incidents are kept; 0 keeps none.  [default: 30]")
@click.option("--incident-pictures", is_flag=True, help="Keep pictures with incidents, and tell guests so.")
@click.option("--webhook-url", "webhook_urls", metavar="URL", multiple=True, help="A receiver. Needs webhook_secret.")
@click.option(
    "--log-format", type=click.Choice(["text", "json"]), default="text", show_default=True, help="For the output."
)
@_options.model
@_options.backend
@click.pass_context
def command(context: click.Context, /, config: Path | None, **options: Any) -> None:
    """Serve guarded calls, and print the links to the first call and to the dashboard.

    Each option is also a key of the settings file, and a variable such as CALLGUARD_RELAY_UDP_PORTS. The secrets
    operator_key, turn_secret, webhook_secret and metrics_key can be given only in those two ways.
    """
    import asyncio

    from callguard.relay.command import run_relay
    from callguard.relay.settings import load_settings

    flags = {key: value for key, value in options.items() if context.get_parameter_source(key) is _COMMAND_LINE}
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(run_relay(load_settings(config, flags), click.echo))
