"""Options and checks that several commands share."""

import importlib.util
from pathlib import Path

import click

from callguard.errors import CallguardError

model = click.option(
    "--model",
    type=click.Path(path_type=Path),
    metavar="NAME|FOLDER",
    help="recce-live, recce-large (both models) or a model directory.  [default: both once recce-large is pulled]",
)
backend = click.option(
    "--backend",
    type=click.Choice(["auto", "openvino", "tensorrt"]),
    default="auto",
    show_default=True,
    help="The inference back end. `auto` uses TensorRT where it works, and otherwise OpenVINO on the CPU.",
)
ray = click.option("--ray", metavar="ADDRESS", help="Analyse on the Ray cluster at HOST:PORT; `local` starts one.")


def require_torch() -> None:
    """Raise `CallguardError` unless the `train` extra is installed."""
    if not all(importlib.util.find_spec(name) for name in ("torch", "timm", "onnxscript")):
        raise CallguardError("This needs PyTorch: install callguard with its `train` extra.")
