"""`callguard evaluate`."""

import sys
import time
from pathlib import Path
from typing import Any

import click

from callguard.cli import _options


@click.command()
@click.argument("data", type=click.Path(path_type=Path))
@_options.model
@click.option(
    "--split",
    type=click.Choice(["train", "val", "test", "all"], case_sensitive=False),
    help="The part of DATA to measure on.  [default: test if there is one, else all]",
)
@click.option(
    "--output",
    type=click.Path(path_type=Path, file_okay=False),
    default=lambda: time.strftime("evaluation-%Y%m%d-%H%M%S"),
    metavar="FOLDER",
    help="Where to write result.json and report.html.  [default: evaluation-DATE-TIME]",
)
@click.option(
    "--conditions",
    metavar="NAME,...",
    multiple=True,
    callback=lambda _context, _option, lists: ",".join(lists).lower().replace(",", " ").split(),
    help="Any of clean, vp8-good, vp8-poor, h264-good, h264-poor, dim, blurred, beautified, tiny.  [default: all]",
)
@click.option("--source", "sources", metavar="NAME", multiple=True, help="Take only this source. May be repeated.")
@click.option("--only", type=click.Choice(["clips", "stills"]), help="Take only videos, or only images.")
@click.option("--pictures", "face_images", is_flag=True, help="Put the faces of the worst errors in the report.")
@click.option("--jobs", type=click.IntRange(min=1), metavar="N", help="Files to scan at once.  [default: one a core]")
@_options.backend
def command(data: Path, output: Path, **options: Any) -> None:
    """Measure a model on labelled videos and images, clean and degraded as by a call.

    DATA is a manifest, a directory with manifest.csv or with real/ and fake/ in it, or a copy of FaceForensics++,
    Celeb-DF, DFDC or WildDeepfake. The exit status is 2 if a file could not be read; the rest are still measured.
    """
    from rich.console import Console

    from callguard.evaluation.report import REPORT_FILE, RESULT_FILE
    from callguard.evaluation.run import evaluate
    from callguard.evaluation.summary import print_summary

    evaluation = evaluate(data, output, **options)
    print_summary(evaluation, Console())
    click.echo(f"\nReport: {output / REPORT_FILE}\nFigures: {output / RESULT_FILE}")
    for error in evaluation.errors:
        click.echo(f"callguard: left out: {error}", err=True)
    sys.exit(2 if evaluation.errors else 0)
