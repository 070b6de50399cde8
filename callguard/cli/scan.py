"""`callguard scan`."""

import sys
from pathlib import Path
from typing import Any

import click

from callguard.cli import _options, _recording

_OUTPUT_PATH = click.Path(path_type=Path, dir_okay=False)


@click.command("scan")
@click.argument("names", nargs=-1, required=True, metavar="FILE...")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object per file, one per line.")
@click.option(
    "--report",
    "report_path",
    type=_OUTPUT_PATH,
    metavar="OUT.html",
    help="Write a self-contained page, with images of the faces.",
)
@click.option(
    "--annotate",
    "annotated_path",
    type=_OUTPUT_PATH,
    metavar="OUT.mp4",
    help="Write a copy of the video with the states drawn on it.",
)
@click.option("--jobs", "core_count", type=click.IntRange(min=1), metavar="N", help="Cores to use.  [default: all]")
@_options.ray
@_options.model
@_options.backend
@_recording.options
def command(names: tuple[str, ...], **options: Any) -> None:
    """Judge recordings, images, or directories of them.

    The exit status is 0 if nothing is suspect, 1 if something is, and 2 if a file could not be read.
    """
    from callguard.batch_scan.command import run_scan

    sys.exit(run_scan(names, **options))
