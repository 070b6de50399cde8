"""`callguard watch`."""

import sys
from typing import Any

import click

from callguard.cli import _options, _recording


class SourceArgument(click.types.StringParamType):
    """The environment variable has one source per line, because names and paths contain spaces."""

    envvar_list_splitter = "\n"


@click.command("watch")
@click.argument("arguments", metavar="SOURCE...", nargs=-1, type=SourceArgument(), envvar="CALLGUARD_SOURCE")
@click.option("--list", "list_only", is_flag=True, help="List the cameras, and exit.")
@click.option("--region", metavar="WxH+X+Y", help="Watch only this part of the screen, in pixels.")
@click.option("--gallery", is_flag=True, help="The cameras or streams show a screen or a meeting, not one person.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object per event, one per line.")
@click.option("--browser", is_flag=True, help="Print a private link to each source's annotated video.")
@click.option("--virtual-camera", is_flag=True, help="Publish the annotated video as a camera.")
@click.option("--notify/--no-notify", default=True, help="Raise desktop notifications.  [default: notify]")
@_recording.options
@_options.model
@_options.backend
def command(arguments: tuple[str, ...], list_only: bool, region: str | None, **options: Any) -> None:
    """Check cameras, the screen, streams or files, live.

    Each SOURCE is a camera's number, name or path; the word `screen`; an RTSP, RTMP, SRT, UDP or HTTP URL; or a video
    file. Tell the people whom you watch that they are checked.

    The exit status is 0 if there was no warning, 1 if there was one, and 2 if a source could not be read.
    """
    arguments = tuple(filter(None, arguments))
    if not arguments and not list_only:
        raise click.UsageError("Give a SOURCE, such as `screen` or a camera from --list.")
    import asyncio

    from callguard.watch.source_parser import format_source_list, parse_sources

    if list_only:
        click.echo(format_source_list())
        return
    sources = parse_sources(arguments, region)

    from callguard.watch.command import WatchOptions, watch_sources

    sys.exit(asyncio.run(watch_sources(sources, WatchOptions(**options))))
