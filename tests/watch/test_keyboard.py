import json
import subprocess
import sys
from unittest.mock import Mock, call

import pytest
from click.testing import CliRunner

from callguard.challenge.challenge_session import ChallengeStatus
from callguard.challenge.result import evaluate_challenge
from callguard.challenge.schedule import ChallengeSchedule, sample_actions
from callguard.cli import main
from callguard.watch.keyboard import dispatch_command, format_verification
from tests.analysis.synthetic_media import create_camera_image, create_timed_frames, write_video


@pytest.mark.slow
def test_keys_start_skip_and_stop_a_challenge_that_is_recorded_without_snapshots(green_model, tmp_path):
    video = write_video(tmp_path / "call.mp4", create_timed_frames((20, create_camera_image()), rate=10))
    command = [sys.executable, "-m", "callguard", "watch", video, "--json", "--no-notify", "--model", green_model]
    (config_path := tmp_path / "relay.toml").write_text(f'incident_log = "{tmp_path}/log.db"')
    command += ["--relay-config", config_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as process:
        events = map(json.loads, process.stdout)

        def send_keys(keys):
            process.stdin.write(keys)
            return next(event for event in events if event["type"] == "verification")

        try:
            next(event for event in events if event["type"] == "checked")
            assert send_keys("hello\nV\r\n")["prompt"]["step"] == 0
            assert send_keys("")["prompt"]["step"] == 1
            assert send_keys("s\n")["prompt"]["step"] == 2
            result = send_keys("x\n")["result"]
        finally:
            process.terminate()
            process.stdout.read()  # Closing the pipe first would end it with status 141.
    assert (result["outcome"], result["steps"][0]["status"], result["strip"]) == ("not_completed", "skipped", [])
    assert process.returncode == 0
    incidents = CliRunner().invoke(main, ["incidents", "export", "--log", f"{tmp_path}/log.db"]).stdout
    assert "challenge.finished" in incidents and "call.mp4" in incidents


def test_a_key_goes_to_the_numbered_source_or_else_to_the_active_challenge():
    first, second = sessions = [Mock(is_active=False), Mock(is_active=True)]
    for line in (b"v1\n", b"s\n", b"v 2\n", b"v3\n", b"v0\n", b"\xff\n"):
        dispatch_command(sessions, line)
    assert first.handle_command.call_args_list == [call("start")]
    assert second.handle_command.call_args_list == [call("skip"), call("start")]


def test_the_terminal_shows_the_result_with_its_reasons():
    result = evaluate_challenge(ChallengeSchedule(sample_actions()), [])
    text = format_verification(ChallengeStatus("finished", result=result), has_browser=False)
    assert text.startswith("Verification: Not completed")
    assert "Hand across the face: not seen" in text and "video stopped" in text and "--browser" in text
