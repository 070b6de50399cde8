"""`callguard doctor`."""

import dataclasses
import json
from pathlib import Path

import click

from callguard.cli import _options

STATE_LABELS = {"ok": ("ok", "green"), "absent": ("absent", "yellow"), "broken": ("BROKEN", "red")}


@click.command("doctor")
@_options.model
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object per check.")
@click.pass_context
def command(ctx: click.Context, model: Path | None, as_json: bool) -> None:
    """Say what works on this machine, and how to fix what doesn't.

    Exits with 2 if something that guarding a call needs is broken.
    """
    from callguard.doctor import run_checks

    is_broken = False
    for result in run_checks(model):
        is_broken |= result.state == "broken"
        if as_json:
            click.echo(json.dumps(dataclasses.asdict(result)))
        else:
            label, colour = STATE_LABELS[result.state]
            click.echo(f"{click.style(f'{label:7}', fg=colour)} {result.name:17} {result.detail}")
    if not as_json:
        click.echo("\ncallguard cannot guard calls until that is fixed." if is_broken else "\nReady to guard calls.")
    ctx.exit(2 if is_broken else 0)
