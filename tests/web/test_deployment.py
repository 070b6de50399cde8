"""The manual's deployments, with a real reverse proxy, a real TURN server and a real browser."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import trustme
from playwright.sync_api import expect

from tests.relay.conftest import OPERATOR_KEY, Subprocess

pytestmark = pytest.mark.slow
MANUAL = (Path(__file__).parents[2] / "docs" / "deployment.md").read_text()


def read_example(language, changes, manual=MANUAL):
    """Return the first `language` code block of `manual`, with the substitutions in `changes` applied."""
    text = re.search(f"```{language}\n(.*?)```", manual, re.DOTALL)[1]
    for old, new in changes.items():
        text = text.replace(old, str(new))
    return text


def configure_nginx(directory, sites):
    """Write a configuration for `sites` in `directory`, and return the command that serves it."""
    temporary = "".join(
        f"{kind}_temp_path {directory};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    preamble = f"daemon off; master_process off; pid {directory}/pid; events {{}} http {{ access_log off; {temporary}"
    (directory / "nginx.conf").write_text(preamble + sites + "}")
    return ["nginx", "-e", "stderr", "-c", directory / "nginx.conf"]


def start_call(host):
    """Create a call from the dashboard, join it as Hana, and return its invitation."""
    host.get_button("New call").click()
    host.page.get_by_label("Name of the call").fill("Interview")
    host.get_button("Create call").click()
    expect(host.page.locator("#created")).to_be_visible()
    invitation = host.page.locator("#guest-link").input_value()
    host.page.get_by_role("link", name="Join now").click()
    host.submit_name("Hana")
    return invitation


@pytest.fixture
def certificate_files(tmp_path):
    certificate = trustme.CA().issue_cert("localhost", "127.0.0.1")
    certificate.private_key_pem.write_to_path(tmp_path / "privkey.pem")
    certificate.cert_chain_pems[0].write_to_path(tmp_path / "fullchain.pem")


def test_a_lan_call_and_its_warning_survive_a_restart(start_relay, open_page, get_face_camera):
    relay = start_relay("--lan")
    host_link, guest_link = relay.host_link, relay.guest_link
    assert guest_link.startswith("https://10.77.0.1:") and "█" in relay.process.output
    fingerprint = relay.process.expect(r"(\w\w:){31}\w\w")
    host, guest = (
        open_page(camera=False).join(host_link, "Hana"),
        open_page(get_face_camera(fake=True)).join(guest_link, "Gil"),
    )
    expect(guest.page.get_by_text("Nobody sees or hears you until")).to_be_visible()
    host.page.get_by_role("button", name="Admit Gil").click()
    expect(host.page.locator("#warning")).to_contain_text("Gil may be using a deepfake")

    workers = psutil.Process(relay.process.process.pid).children()
    assert relay.process.stop() == 0 and workers and not any(worker.is_running() for worker in workers)
    for client in (host, guest):
        expect(client.page.locator("#error")).to_have_text("The relay was stopped. Reconnecting…")
    expect(host.page.locator(".state")).to_have_text("Not being checked")
    relay.restart()
    assert fingerprint in relay.process.output
    host.wait_for_frames(5)
    expect(host.page.locator(".state")).to_have_text("Possible deepfake")
    expect(host.get_button("1 warning")).to_be_visible()  # The stored warning is resumed, not raised again.

    host.click_and_confirm("Remove Gil")
    expect(guest.page.locator("#ended")).to_contain_text("The host has removed you")


@pytest.mark.skipif(not all(map(shutil.which, ["nginx", "turnserver", "nft"])), reason="needs nginx, coturn and nft")
def test_the_manuals_server_works_with_udp_blocked(
    callguard, open_page, namespace, certificate_files, tmp_path, green_model, get_face_camera, request
):
    """Only coturn, at 10.77.0.9, may exchange UDP with the relay's ports. The browsers reach it over TCP."""
    changes = {
        "turn:calls.example.com": "turn:10.77.0.1",
        "calls.example.com": "localhost",
        "203.0.113.7": "10.77.0.1",
        "/etc/letsencrypt/live/localhost": tmp_path,
        "OPERATOR_KEY": OPERATOR_KEY,
        "TURN_SECRET": "a secret for the tests alone",
    }
    (tmp_path / "relay.toml").write_text(read_example("toml", changes))
    test_settings = f"relay-ip=10.77.0.9\nlog-file=stdout\npidfile={tmp_path}/turn.pid\nuserdb={tmp_path}/turn.db\n"
    (tmp_path / "turn.conf").write_text(read_example("properties", changes) + test_settings)
    rules = "udp dport 3478 drop; ip saddr != 10.77.0.9 udp dport 50000-50999 drop;"
    table = f"table inet firewall {{ chain input {{ type filter hook input priority 0; {rules} }}; }}"
    for change, undo in [
        (["ip", "address", "add", "10.77.0.9/32", "dev", "lo"], ["ip", "address", "del", "10.77.0.9/32", "dev", "lo"]),
        (["nft", table], ["nft", "delete table inet firewall"]),
    ]:
        subprocess.run([*namespace, *change], check=True)
        request.addfinalizer(lambda undo=undo: subprocess.run([*namespace, *undo], check=True))
    for command in (
        configure_nginx(tmp_path, read_example("nginx", changes)),
        ["turnserver", "-c", tmp_path / "turn.conf"],
    ):
        request.addfinalizer(Subprocess([*namespace, *command]).stop)
    relay = callguard("relay", "--config", tmp_path / "relay.toml", "--model", green_model, "--workers", 1)

    host, guest = open_page(camera=False), open_page(get_face_camera())
    host.page.goto(relay.link())
    for key in ("wrong", OPERATOR_KEY):
        host.page.get_by_label("Operator key").fill(key)
        host.page.keyboard.press("Enter")
        expect(
            host.page.locator("main").get_by_text("not this relay's operator key" if key == "wrong" else "New call")
        ).to_be_visible()
    guest.join(start_call(host), "Gil")
    host.page.get_by_role("button", name="Admit Gil").click()
    host.wait_for_frames(10)
    host.wait_until(lambda: any('"no_signs"' in text for text in host.messages))
    for client in (host, guest):
        reports = {
            report["id"]: report
            for report in client.page.evaluate("peers.at(-1).getStats().then((r) => [...r.values()])")
        }
        pair = reports[
            next(report for report in reports.values() if report["type"] == "transport")["selectedCandidatePairId"]
        ]
        local, remote = reports[pair["localCandidateId"]], reports[pair["remoteCandidateId"]]
        assert (local["relayProtocol"], remote["address"]) == ("tcp", "10.77.0.1") and 50000 <= remote["port"] <= 50999
    assert "#" not in relay.output and changes["TURN_SECRET"] not in json.dumps(host.messages)


ROUTING_CLIENT = """
import asyncio, aiohttp, sys

async def main():
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=False)) as web:
        operator, sockets = {"Authorization": "Bearer " + sys.argv[1]}, []

        async def join(path, room):
            sockets.append(socket := await web.ws_connect("https://localhost" + path))
            token = room["host"].partition("#")[2]
            await socket.send_json({"type": "join", "token": token, "name": "Ada", "seat": f"{len(sockets):032}"})
            return await socket.receive_str()

        async def read(url):
            return await (await web.get(url, headers=operator)).json()

        rooms = [await (await web.post("https://localhost/rooms", headers=operator)).json() for _ in range(24)]
        for room in 2 * rooms:
            await join(f"/rooms/{room['room']}/ws", room)
        for room in rooms:
            assert len((await read("https://localhost/rooms/" + room["room"]))["participants"]) == 2
        counts = [len((await read(f"http://127.0.0.1:{port}/rooms?status=live"))["rooms"]) for port in (8481, 8482)]
        assert all(counts) and sum(counts) == len(rooms), counts
        assert "another room" in await join(f"/rooms/{rooms[0]['room']}/ws", rooms[1])
        assert (await web.get("https://localhost/ws")).status == 404

asyncio.run(main())
"""


@pytest.mark.skipif(not shutil.which("nginx"), reason="needs nginx")
def test_the_manuals_balancer_keeps_each_room_on_one_relay(
    callguard, open_page, namespace, certificate_files, tmp_path, green_model, get_face_camera, request, monkeypatch
):
    changes = {"10.0.1.1:8470": "127.0.0.1:8481", "10.0.1.2:8470": "127.0.0.1:8482", "calls.example.com": "localhost"}
    manual = (Path(__file__).parents[2] / "docs" / "scale.md").read_text()
    sites = read_example("nginx", changes | {"/etc/letsencrypt/live/localhost": tmp_path}, manual)
    request.addfinalizer(Subprocess([*namespace, *configure_nginx(tmp_path, sites)]).stop)
    monkeypatch.setenv("CALLGUARD_RELAY_OPERATOR_KEY", OPERATOR_KEY)
    shared = ["--behind-proxy", "--url", "https://localhost", "--announce", "10.77.0.1", "--model", green_model]
    relays = [
        callguard("relay", *shared, "--workers", 1, "--port", port, "--incident-log", tmp_path / f"{port}.sqlite3")
        for port in (8481, 8482)
    ]
    (url,) = {relay.link() for relay in relays}
    subprocess.run([*namespace, sys.executable, "-c", ROUTING_CLIENT, OPERATOR_KEY], check=True)

    host, guest = open_page(camera=False), open_page(get_face_camera())
    host.page.goto(url)
    host.page.get_by_label("Operator key").fill(OPERATOR_KEY)
    host.page.keyboard.press("Enter")
    guest.join(start_call(host), "Gil")
    host.page.get_by_role("button", name="Admit Gil").click()
    host.wait_for_frames(5)
