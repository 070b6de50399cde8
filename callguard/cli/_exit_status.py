"""Exit statuses. Python, Click and Rich all exit with 1 on an error, which callguard reserves for a suspect face."""

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import click

from callguard.errors import CallguardError, format_error

EXIT_ERROR = 2
EXIT_INTERRUPTED = 130
EXIT_BROKEN_PIPE = 141


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Flush standard output after the block, and turn any exception into a message and an exit status."""
    try:
        try:
            yield
        finally:
            _flush_stdout()
    except click.exceptions.Exit:
        raise
    except BaseException as error:
        sys.exit(_report_error(error))


def _flush_stdout() -> None:
    """Flush standard output. If that fails, discard its buffer and raise `BrokenPipeError` or `CallguardError`."""
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # The interpreter flushes again at exit.
        if isinstance(error, BrokenPipeError):
            raise
        raise CallguardError(f"Standard output cannot be written: {error.strerror}.") from error


def _report_error(error: BaseException) -> int:
    """Print the `error` that ended a command, and return the exit status."""
    match error:
        case BrokenPipeError() | SystemExit(__context__=BrokenPipeError()):
            return EXIT_BROKEN_PIPE
        case KeyboardInterrupt() | click.Abort(__context__=KeyboardInterrupt()):
            return EXIT_INTERRUPTED
        case SystemExit(code=int() | None as status):
            return status or 0
    with suppress(OSError):  # Standard error may be unwritable too.
        if isinstance(error, click.ClickException):
            error.show()
        elif isinstance(error, click.Abort):
            click.echo("Aborted.", err=True)
        elif isinstance(error, CallguardError | ImportError | OSError):
            click.echo(f"callguard: {format_error(error)}", err=True)
        else:
            traceback.print_exception(error)
    return EXIT_ERROR
