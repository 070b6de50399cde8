import os
import subprocess
import sys

import click
import pytest
from click.testing import CliRunner

from callguard.cli import CommandGroup, main
from callguard.errors import CallguardError

SCRIPT = """
import sys, click, rich
from callguard.cli import CommandGroup, main
CommandGroup.get_command = lambda *_: click.Command("test", callback=lambda: exec(sys.argv[1]))
main(["test"])
"""


def run_statement(statement, stdout, stderr=subprocess.PIPE, encoding="utf-8"):
    environment = os.environ | {"PYTHONUNBUFFERED": "", "PYTHONIOENCODING": encoding}
    return subprocess.run([sys.executable, "-c", SCRIPT, statement], stdout=stdout, stderr=stderr, env=environment)


@pytest.mark.parametrize("is_importing", [False, True])
@pytest.mark.parametrize(
    ("error", "expected_status", "expected_text"),
    [
        (SystemExit(1), 1, ""),
        (SystemExit(), 0, ""),
        (SystemExit("a library gave up"), 2, "a library gave up"),
        (KeyboardInterrupt(), 130, ""),
        (click.Abort(), 2, "Aborted."),
        (click.FileError("call.mp4"), 2, "call.mp4"),
        (CallguardError("No model."), 2, "callguard: No model."),
        (ModuleNotFoundError(name="av"), 2, "package av is missing"),
        (PermissionError(13, "Permission denied"), 2, "Permission denied"),
        (ZeroDivisionError(), 2, "Traceback"),
    ],
)
def test_only_an_explicit_exit_gives_status_1(monkeypatch, is_importing, error, expected_status, expected_text):
    def raise_error(*_):
        raise error

    command = click.Command("test", callback=raise_error)
    monkeypatch.setattr(CommandGroup, "get_command", raise_error if is_importing else lambda *_: command)
    result = CliRunner().invoke(main, ["test"])
    assert result.exit_code == expected_status
    assert expected_text in result.stderr


@pytest.mark.parametrize("statement", ["click.echo('x')", "rich.print('x')", "print('x'); sys.exit(1)"])
def test_unwritable_output_is_not_a_suspect_verdict(statement):
    with open("/dev/full", "wb") as full_device:  # noqa: PTH123
        result = run_statement(statement, full_device)
        assert result.stderr == b"callguard: Standard output cannot be written: No space left on device.\n"
        assert result.returncode == 2
        assert run_statement(statement, full_device, full_device).returncode not in (0, 1)
    read_end, write_end = os.pipe()
    os.close(read_end)
    with os.fdopen(write_end, "wb") as closed_pipe:
        result = run_statement(statement, closed_pipe)
    assert (result.returncode, result.stderr) == (141, b"")


def test_a_name_outside_the_output_encoding_is_escaped():
    result = run_statement("print(chr(0x418) + '.mp4')", subprocess.PIPE, encoding="cp1252")
    assert (result.returncode, result.stdout) == (0, b"\\u0418.mp4\n")
