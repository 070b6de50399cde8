"""Named operator keys, from the command line to a running relay."""

import asyncio

import pytest
from click.testing import CliRunner
from yarl import URL

from callguard.cli import main
from callguard.errors import CallguardError
from callguard.relay.auth.authenticator import Authenticator
from callguard.relay.auth.operator_keys import ROOT_OPERATOR, OperatorKeyStore
from callguard.relay.server import Settings, serve
from callguard.relay.settings import load_settings
from tests.relay.contract import ApiClient
from tests.relay.peers import MeetingClient, PeerClient


@pytest.fixture
def config(tmp_path):
    (path := tmp_path / "relay.toml").write_text('operators_directory = "keys"\nincident_log = "log.sqlite3"\nport = 0')
    return path


def run_command(config, *arguments):
    return CliRunner().invoke(main, ["operators", *arguments, "--config", str(config)])


def test_keys_are_created_listed_and_revoked(config):
    key = run_command(config, "create", "Zoë").stdout.strip()
    run_command(config, "create", "../bob")
    assert len(key) == 64 and not any(key in path.name + path.read_text() for path in config.parent.glob("keys/*"))
    assert [line.split()[1] for line in run_command(config, "list").stdout.splitlines()] == ["Zoë", "../bob"]
    assert run_command(config, "revoke", "ZOË").exit_code == 0
    assert "Zoë" not in run_command(config, "list").stdout
    for arguments, cause in [
        (("create", "../BOB"), "already"),
        (("create", "Operator"), "already"),
        (("create", "\u3164"), "visible"),
        (("revoke", "Zoë"), "no operator called"),
    ]:
        result = run_command(config, *arguments)
        assert result.exit_code == 2 and cause in result.stderr


def test_a_pairing_token_is_valid_only_with_its_signature(tmp_path):
    authenticator = Authenticator(Settings(operators_directory=tmp_path))
    alice = authenticator.find_operator(OperatorKeyStore(tmp_path).create_key("alice"))
    token, root_token = map(authenticator.create_pairing_token, (alice, ROOT_OPERATOR))
    assert authenticator.verify_pairing_token(token) == alice
    other_relay_token = Authenticator(Settings()).create_pairing_token(ROOT_OPERATOR)
    for invalid in (root_token[:22] + token[22:], other_relay_token, token[:-1], "", "é" * 43):
        with pytest.raises(CallguardError, match="not valid"):
            authenticator.verify_pairing_token(invalid)
    assert authenticator.find_operator(token) is None


@pytest.mark.slow
async def test_revoking_a_key_ends_its_sessions_and_the_audit_record_names_its_holder(config, green_model):
    async with serve(load_settings(config, {"model": green_model, "workers": 1}), lambda *_: None) as relay:
        alice = ApiClient(relay.url, run_command(config, "create", "alice").stdout.strip())
        room, profile = await alice(201, "POST", "/rooms"), await alice(200, "GET", "/operator")
        async with (
            PeerClient(room["host"], "Hana") as host,
            PeerClient(room["guest"], "Gil") as guest,
            MeetingClient(profile["pairing_link"]) as meeting,
            alice.subscribe("/events") as events,
        ):
            waiting = (await host.wait_for_message("door", lambda message: message["waiting"]))["waiting"]
            await host.request("admit", participant=waiting[0]["id"])
            run_command(config, "revoke", "alice")
            for client in (host, meeting):
                assert (await client.wait_for_message("ended"))["code"] == "expired"
            await asyncio.wait_for(events.reader, 30)
            await guest.request("ping")
        await alice(401, "GET", "/rooms")
        await ApiClient(relay.url, URL(room["host"]).fragment)(401, "GET", f"/rooms/{room['room']}/summary")
        entries = await relay.publisher.writer.read(lambda store: store.audit.list_entries())
    assert [entry["action"] for entry in entries] == ["key_created", "created", "admitted", "key_revoked"]
    assert [entry["actor"] for entry in entries[1:3]] == ["alice", "Hana (link from alice)"]
