"""`callguard incidents`."""

import base64
import csv
import io
import json
import re
import shutil
import subprocess
import sys

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from callguard.cli import main
from callguard.incidents.calls import CallRecord, ParticipantRecord, TraceSample
from callguard.incidents.export import escape_cell
from callguard.incidents.review import Review
from tests.incidents.conftest import is_on_disk, record_warning
from tests.public.surface import RELEASED_DIRECTORY

NAMES = ["Zoë Ray", '=SUM(1,2);@A1 "quoted"', "Oz"]


@pytest.fixture
async def run_command(create_publisher, log_path):
    async with create_publisher() as publisher:
        publisher.save_call(CallRecord("one", "Interview with Zoë Ray"))
        publisher.save_call(CallRecord("two", "Second call"))
        for index, (name, room) in enumerate(zip(NAMES, ("one", "one", "two"), strict=True)):
            record = ParticipantRecord(room, f"p{index}", name, earlier=({"name": NAMES[0]},) * (index == 1))
            publisher.save_participant(record, [TraceSample(1, 0.125 + index / 4, "suspect")])
            await record_warning(publisher, name, room, [("Warning", f"image of {name}".encode())], record.id)

    def run(*arguments, expected_status=0, **options):
        environment = {"CALLGUARD_RELAY_INCIDENT_LOG": str(log_path)}
        result = CliRunner().invoke(main, ["incidents", *map(str, arguments)], env=environment, **options)
        assert result.exit_code == expected_status, result.output
        return result.output

    return run


def read_csv(text):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))


def test_list_applies_filters(run_command):
    assert all(name in line for name, line in zip(["NAME", *NAMES], run_command().splitlines(), strict=True))
    for options in (["--room", "two"], ["--name", "OZ"], [run_command().splitlines()[3].split()[0]]):
        [line] = run_command("list", *options).splitlines()[1:]
        assert re.search(r"two +warning.raised +Oz +odd$", line)
    for options in ("--since=2200-01-01", "--before=2001-01-01", "--type=guard.degraded", "--name=' OR ''='"):
        assert run_command("list", options) == "No incidents.\n"
    assert "2 earlier not shown" in run_command("list", "--limit", 1)
    assert "such as" in run_command("list", "--since", "Tuesday", expected_status=2)
    assert "There is no incident log" in run_command("list", "--log", "missing", expected_status=2)


def test_part_of_a_name_matches_only_when_listing(run_command):
    assert "Zoë Ray" in run_command("list", "--name", "zoe r")
    assert json.loads(run_command("export", "--name", "ray"))["incidents"] == []
    assert run_command("delete", "--name", "ray", "--yes").startswith("Deleted 0 incident(s)")
    assert "Zoë Ray (suspect)" in run_command("calls", "ray")


def test_json_has_images_only_on_request(run_command, tmp_path):
    run_command("export", "-o", path := tmp_path / "plain.json")
    exported = json.loads(path.read_text())
    assert exported["format_version"] == 1 and [each["data"]["name"] for each in exported["incidents"]] == NAMES
    assert "jpeg" not in path.read_text() and path.stat().st_mode & 0o077 == 0
    [image] = json.loads(run_command("export", "--pictures"))["incidents"][2]["pictures"]
    assert base64.b64decode(image["jpeg"]) == b"image of Oz"
    assert "exists already" in run_command("export", "-o", path, expected_status=2)


def test_an_output_of_the_wrong_type_is_refused(run_command, tmp_path):
    assert "incidents report" in run_command("export", "-o", tmp_path / "x.html", expected_status=2)
    assert "must end in .html" in run_command("report", "--room=one", "-o", tmp_path / "x.pdf", expected_status=2)
    assert "No call is stored" in run_command("report", "--room=none", "-o", tmp_path / "x.html", expected_status=2)
    assert not list(tmp_path.glob("x.*"))


def test_csv_keeps_text_as_text(run_command, tmp_path):
    run_command("export", "-o", path := tmp_path / "out.CSV")
    rows = read_csv(path.read_text("utf-8"))
    assert [row["name"] for row in rows] == ["Zoë Ray", "'=SUM(1,2);'@A1 \"quoted\"", "Oz"]
    assert (rows[0]["why"], rows[0]["score"], json.loads(rows[0]["trace"])) == ("odd", "0.9", [[-0.2, 0.8], [0, 0.9]])


def test_an_id_that_resembles_a_number_stays_text():
    assert list(map(escape_cell, ("0664e15", "0664415", "0664a15"))) == ["'0664e15", "'0664415", "0664a15"]


@given(st.text('=+-@;\t\r\n "a1'))
def test_no_cell_starts_a_formula_for_any_delimiter(text):
    escaped = escape_cell(text)
    assert escaped.replace("'", "") == text
    assert not any(cell.lstrip(' "').startswith(tuple("=+-@")) for cell in re.split("[;\t\r\n]", escaped))


async def test_a_review_appears_in_every_output_and_exports_are_audited(run_command, create_publisher):
    async with create_publisher() as publisher:
        [warning] = await publisher.read("two", None, 1)
        await publisher.review("two", warning["data"]["id"], Review(verdict="false_positive", note="=1\x1b\n2"), "Ann")
    assert "odd (marked as a false positive by Ann: =1\ufffd 2)" in run_command()
    assert json.loads(run_command("export", "--room=two"))["incidents"][0]["data"]["review"]["by"] == "Ann"
    row = read_csv(run_command("export", "--room=two", "--format=csv"))[0]
    assert (row["review"], row["review_note"], row["reviewed_by"]) == ("false_positive", "'=1\x1b\n2", "Ann")
    assert "Marked as a false positive by Ann" in run_command("report", "--room=two")
    assert re.findall(r"exported +(\w+) +(\w+)", run_command("audit")) == [
        ("two", "json"),
        ("two", "csv"),
        ("two", "report"),
    ]


def test_deleting_a_room_needs_confirmation_and_erases_its_content(run_command, log_path):
    run_command("delete", expected_status=2)
    assert (
        "Aborted" in CliRunner().invoke(main, ["incidents", "delete", "--all", f"--log={log_path}"], input="n\n").output
    )
    assert "0 incident(s)" in run_command("delete", "--name", "", "--room", "two", "--yes")
    assert run_command("delete", "--room=two", input="y\n").endswith("1 incident(s), and the records of 1 call(s).\n")
    assert "Zoë" in run_command() and re.search("deleted +two +call", run_command("audit"))
    assert not any(is_on_disk(log_path, content) for content in (b'"Oz', b"of Oz", b"0.625"))


def test_deleting_a_name_erases_it_from_titles_and_other_records(run_command, log_path):
    run_command("delete", "--name", "ZOË RAY", "--yes")
    assert not any(is_on_disk(log_path, content) for content in (b" Ray", b" ray", b"0.125"))
    assert "quoted" in run_command("calls") and is_on_disk(log_path, b"0.375")


def test_deleting_by_type_or_time_keeps_other_call_records(run_command):
    run_command("delete", "--type=warning.raised", "--yes")
    run_command("delete", "--before=2001-01-01", "--yes")
    assert (run_command(), len(run_command("calls").splitlines())) == ("No incidents.\n", 3)
    run_command("delete", "--since=2001-01-01", "--yes")
    assert run_command("calls") == "No calls.\n"


@pytest.mark.slow
def test_a_version_1_log_on_a_read_only_mount_can_be_read_but_not_deleted(tmp_path):
    script = 'mount --bind -o ro "$0" "$0" && exec "$@"'
    read_only = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, tmp_path]
    if not shutil.which("unshare") or subprocess.run([*read_only, "true"]).returncode:
        pytest.skip("needs permission to create a mount namespace")
    log_path = shutil.copy(RELEASED_DIRECTORY / "incidents.sqlite3", tmp_path)

    def run(*arguments):
        command = [*read_only, sys.executable, "-m", "callguard", "incidents", *arguments, "--log", log_path]
        return subprocess.run(command, capture_output=True, text=True)

    listing, report, deletion = run("list"), run("report", "--room=interview"), run("delete", "--all", "--yes")
    assert (listing.returncode, report.returncode, deletion.returncode) == (0, 0, 2)
    assert "Zoë" in listing.stdout and "Zoë" in report.stdout
    assert "not in the audit record" in report.stderr and "readonly" in deletion.stderr
