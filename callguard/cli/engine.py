"""`callguard engine`."""

import tempfile
from pathlib import Path

import click

from callguard.cli import _options
from callguard.errors import CallguardError

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.group("engine")
def command() -> None:
    """Compile, import and quantise models."""


@command.command("build")
@_options.model
@click.option(
    "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write the plan here, not in the cache."
)
@click.option("--untrained", is_flag=True, help="Use random weights, to try an architecture. Needs --output.")
def build_plan(model: Path | None, output: Path | None, untrained: bool) -> None:
    """Compile a model with TensorRT, in fp16.

    A plan in the cache lets the next start use the GPU at once. With TensorRT-RTX, compiling needs no GPU.
    """
    from callguard.inference.model import Model
    from callguard.inference.tensorrt.plan_cache import save_plan

    if not untrained:
        click.echo(save_plan(Model.open(model), output))
        return
    if output is None:
        raise click.UsageError("--untrained needs --output.")
    _options.require_torch()
    from callguard.training.checkpoint_import import export_untrained_model

    with tempfile.TemporaryDirectory() as directory:
        click.echo(save_plan(export_untrained_model(Model.open_metadata(model), Path(directory)), output))


@command.command("import")
@click.argument("checkpoint", type=EXISTING_FILE)
@click.option(
    "--output", required=True, type=click.Path(file_okay=False, path_type=Path), help="The directory to create."
)
@click.option("--size", type=click.IntRange(64, 1024), help="The crop's side in pixels.  [default: 299 or 256]")
@click.option("--margin", type=click.FloatRange(0.5, 3), help="The crop's side over the face's.  [default: 1.3 or 1.6]")
def import_model(checkpoint: Path, output: Path, size: int | None, margin: float | None) -> None:
    """Create a model directory from a RECCE checkpoint, the authors' or DeepfakeBench's.

    No code in the checkpoint is run.
    """
    _options.require_torch()
    from callguard.training.checkpoint_import import import_checkpoint

    model = import_checkpoint(checkpoint, output, size_px=size, margin=margin)
    click.echo(f"Created {model.version} in {output}, for crops of {model.card.crop.size_px} px.")
    click.echo("Its scores are not calibrated: measure it with `callguard evaluate` before you rely on its warnings.")


@command.command("quantise")
@click.option(
    "--model", required=True, type=click.Path(path_type=Path), metavar="FOLDER", help="The model's directory."
)
@click.argument("files", nargs=-1, required=True, type=EXISTING_FILE)
def quantise_model(model: Path, files: tuple[Path, ...]) -> None:
    """Enable int8 for a model, which is faster on x86 CPUs.

    FILES are videos or images of many different faces, real and fake. Use no test data.
    """
    from callguard.inference.model import Model
    from callguard.training.quantisation import MAX_ERROR, calibrate_int8, extract_crops

    opened = Model.open(model)
    result = calibrate_int8(opened, extract_crops(files, opened.card.crop))
    summary = (
        f"On {result.crop_count} other faces, int8 moves the logits by {result.error:.1%} of their standard deviation"
    )
    if not result.is_accepted:
        raise CallguardError(f"{summary}, which is over {MAX_ERROR:.0%}, so the model is unchanged.")
    click.echo(f"{summary}. {opened.version} now runs in int8 where the CPU can.")
