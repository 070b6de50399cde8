"""The `callguard` command. Each public module of this package holds one subcommand, named `command`."""

import importlib
import io
import pkgutil
import sys

import click

from callguard.cli._exit_status import exit_on_error


class CommandGroup(click.Group):
    """Imports a subcommand only when it is needed, and maps every error to an exit status."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # Redirected output on Windows uses a legacy code page, which cannot encode every file name.
        if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
            sys.stdout.reconfigure(errors="backslashreplace")
        with exit_on_error():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        with exit_on_error():
            return super().invoke(ctx)


@click.group(cls=CommandGroup)
@click.version_option(package_name="callguard")
def main() -> None:
    """Warn, during a video call, that a face may be a live deepfake.

    Exit status 1 always means that a face is suspect. Errors exit with 2, Ctrl-C with 130 and a closed pipe with 141.
    """
