"""The incident log of `callguard relay`, across a crash."""

import asyncio
import base64
import io
import json
import sys

import pytest
from click.testing import CliRunner
from PIL import Image
from yarl import URL

from callguard.cli import main
from callguard.errors import CallguardError
from tests.incidents.receiver import SECRET, Receiver
from tests.relay.conftest import OPERATOR_KEY, Subprocess
from tests.relay.contract import ApiClient, validate_schema
from tests.relay.peers import PeerClient, encode_clip
from tests.waiting import wait_until


@pytest.mark.slow
async def test_a_crash_loses_no_warning_no_webhook_and_no_closed_room(green_model, tmp_path, monkeypatch):
    receiver, log, programs = Receiver(), tmp_path / "log.sqlite3", []
    secrets = {"OPERATOR_KEY": OPERATOR_KEY, "WEBHOOK_SECRET": SECRET, "WEBHOOK_URLS": receiver.url}
    for name, value in (secrets | {"INCIDENT_LOG": log, "MODEL": green_model, "WORKERS": 1, "PORT": 0}).items():
        monkeypatch.setenv(f"CALLGUARD_RELAY_{name}", str(value))

    async def start():
        flags = ["--admit-all", "--incident-pictures", "--log-format", "json"]
        programs.append(Subprocess([sys.executable, "-m", "callguard", "relay", *flags]))
        return ApiClient(URL(json.loads(await asyncio.to_thread(programs[-1].expect, r'\{.*"relay.ready".*'))["url"]))

    try:
        operator = await start()
        room, closed = [await operator(201, "POST", "/rooms") for _ in range(2)]
        await operator(204, "DELETE", f"/rooms/{closed['room']}")
        with pytest.raises(CallguardError, match="keeps pictures"):
            await PeerClient(room["guest"], "Untold").__aenter__()
        async with (
            PeerClient(room["host"], "Hana") as host,
            PeerClient(room["guest"], 'Gil "G"', pictures=True) as guest,
        ):
            await guest.publish(encode_clip(fake=True))
            await host.wait_for_message("warnings", lambda message: message["warnings"])
            programs[0].process.kill()

        def select_warnings(incidents):
            return [each for each in incidents if each["type"] == "warning.raised"]

        async with receiver:
            operator = await start()
            [delivered] = await wait_until(lambda: select_warnings(receiver.accepted))
        await operator(410, "GET", f"/rooms/{closed['room']}")
        await operator(201, "POST", f"/rooms/{room['room']}/links", {"role": "guest"})
        assert select_warnings((await operator(200, "GET", f"/rooms/{room['room']}/summary"))["incidents"])
    finally:
        for program in programs:
            await asyncio.to_thread(program.stop)

    CliRunner().invoke(main, ["incidents", "export", "--pictures", "--output", str(tmp_path / "out.json")])
    [logged] = select_warnings(json.loads((tmp_path / "out.json").read_text())["incidents"])
    [image] = logged.pop("pictures")
    assert Image.open(io.BytesIO(base64.b64decode(image["jpeg"]))).size == (384, 384)
    assert validate_schema(delivered, "Incident") == logged
    output = "".join(program.output for program in programs)
    [line] = [json.loads(line) for line in output.splitlines() if '"participant.joined"' in line and "Gil" in line]
    assert line.items() >= {"format_version": 1, "who": 'Gil "G"', "room": room["room"], "level": "INFO"}.items()
    assert not any(secret in output for secret in ("Traceback", "url-secret", SECRET, OPERATOR_KEY, "#ey"))
