"""`callguard relay` and `callguard demo`, as a user runs them."""

import asyncio
import socket
import sys

import pytest
from click.testing import CliRunner
from yarl import URL

from callguard.cli import main
from callguard.errors import CallguardError
from tests.relay.conftest import Subprocess
from tests.relay.contract import ApiClient
from tests.relay.peers import MeetingClient, PeerClient, encode_clip


@pytest.mark.parametrize("command", ["relay", "demo"])
def test_a_port_in_use_gives_a_one_line_error(command):
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        port = occupied_socket.getsockname()[1]
        result = CliRunner().invoke(main, [command, "--port", str(port)])
    assert result.exit_code == 2
    assert result.output == f"callguard: Port {port} is already in use: choose another with --port.\n"


def test_an_unreadable_demo_video_gives_a_one_line_error(tmp_path):
    (video := tmp_path / "empty.mp4").touch()
    result = CliRunner().invoke(main, ["demo", str(video)])
    assert (result.exit_code, result.output) == (2, f"callguard: {video} is empty.\n")


@pytest.mark.slow
async def test_the_demo_refuses_verify_now_and_reports_its_callers_removal(green_model, request):
    demo = Subprocess([sys.executable, "-m", "callguard", "demo", "--port", "0", "--model", green_model])
    request.addfinalizer(demo.stop)
    async with PeerClient(await asyncio.to_thread(demo.link), "Host") as host:
        caller = await host.wait_for_participant("Demo caller")
        with pytest.raises(CallguardError, match="cannot be verified"):
            await host.request("verify", deed="start", participant=caller["id"])
        await host.request("remove", participant=caller["id"])
        await asyncio.to_thread(demo.expect, "The demo has ended")
    assert await asyncio.to_thread(demo.process.wait, 60) == 0


@pytest.mark.slow
async def test_the_printed_dashboard_link_works_and_a_meetings_warning_is_printed(green_model, request):
    relay = Subprocess(
        [sys.executable, "-m", "callguard", "relay", "--port", "0", "--model", green_model, "--workers", "1"]
    )
    request.addfinalizer(relay.stop)
    _, _, pairing_link, dashboard = [URL(await asyncio.to_thread(relay.link)) for _ in range(4)]
    assert (await ApiClient(dashboard, dashboard.fragment)(200, "GET", "/operator"))["name"] == "operator"
    async with MeetingClient(pairing_link) as meeting:
        await meeting.publish(encode_clip(fake=True), video=1)
        await asyncio.to_thread(relay.expect, "WARNING: Meeting video 1")


@pytest.mark.slow
def test_the_demo_plays_a_video(callguard, corpus):
    demo = callguard("demo", corpus / "calls" / "swap-720p.mp4", "--port", 0)
    demo.expect("recording: swap-720p.mp4")
    demo.expect("WARNING: Demo caller")
    assert demo.stop() == 0
