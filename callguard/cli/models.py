"""`callguard models`."""

import json
from dataclasses import asdict

import click


@click.group("models")
def command() -> None:
    """Download and list models."""


@command.command("pull")
@click.argument("name")
def pull_model(name: str) -> None:
    """Download a model's pretrained encoder from huggingface.co, and prepare the model for use.

    NAME is `recce-large`, or the directory of a model derived from it. An interrupted download resumes.
    """
    from callguard.inference import catalog

    model = catalog.pull_model(name, on_status=lambda line: click.echo(line, err=True))
    click.echo(f"{model.version} is ready.")


@command.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object per model.")
def list_models(as_json: bool) -> None:
    """Show which of the shipped models are ready. Those are used when no --model is given."""
    from callguard.inference import catalog

    for entry in catalog.list_models():
        if as_json:
            click.echo(json.dumps({"format_version": 1, **asdict(entry)}))
        else:
            click.echo(f"{entry.name:15} {entry.state.replace('_', ' '):11} {entry.detail}")
