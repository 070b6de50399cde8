"""`callguard train`."""

from pathlib import Path

import click

from callguard.cli import _options

DIRECTORY = click.Path(file_okay=False, path_type=Path)


@click.command()
@click.argument("recipe")
@click.option(
    "--data",
    required=True,
    multiple=True,
    type=click.Path(path_type=Path),
    help="A manifest, or a directory with manifest.csv or with real/ and fake/ in it. May be repeated.",
)
@click.option("--output", required=True, type=DIRECTORY, help="The model directory to create.")
@_options.model
@click.option("--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto", show_default=True)
@click.option("--cache", type=DIRECTORY, help="Store the detected faces here, for later runs.  [default: store none]")
def command(
    recipe: str, data: tuple[Path, ...], output: Path, model: Path | None, device: str, cache: Path | None
) -> None:
    """Create a model directory from labelled videos and images.

    RECIPE is a TOML file or a built-in name. `recalibrate` and `refit` adapt --model, and need no PyTorch. `finetune`
    trains it further. `scratch`, `recce-live`, `recce-large` and `recce-xception` train a new model.
    An interrupted run resumes when the same command is repeated.
    """
    from callguard.training.recipe import find_recipe, read_recipe
    from callguard.training.run import train

    if read_recipe(find_recipe(recipe)).needs_torch:
        _options.require_torch()
    models = train(recipe, data, output, model=model, device=device, cache=cache, on_report=click.echo)
    click.echo(f"Created {models.primary.version}.")
    click.echo(f"Use it with `--model {output}`, and measure it on other data with `callguard evaluate`.")
