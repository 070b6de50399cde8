"""`callguard demo`."""

import contextlib
import sys
from pathlib import Path
from typing import Literal

import click

from callguard.cli import _options
from callguard.cli.relay import port


@click.command()
@click.argument("video", required=False, type=click.Path(path_type=Path))
@port
@click.option("--open/--no-open", "browse", default=None, help="Open the page.  [default: when run in a terminal]")
@_options.model
@_options.backend
def command(
    video: Path | None,
    port: int,
    browse: bool | None,
    model: Path | None,
    backend: Literal["auto", "openvino", "tensorrt"],
) -> None:
    """See a warning, with no camera and no second device.

    A built-in caller joins a real guarded call. It shows VIDEO, or else a portrait that turns into a forgery.
    """
    import asyncio

    from callguard.display.event_log import EventLog
    from callguard.relay.demo import runner
    from callguard.relay.server import Settings

    def on_ready(link: object) -> None:
        click.echo(f"Watch the drill as the host:\n  {link}\nPress Ctrl-C to stop.")
        if sys.stdout.isatty() if browse is None else browse:
            click.launch(str(link))

    settings = Settings(port=port, model=model, backend=backend, admit_all=True)
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(runner.run_demo(settings, video, EventLog(click.echo, states=True), on_ready))
