import re

import pytest
from click.testing import CliRunner

from callguard.cli import main, relay
from callguard.errors import CallguardError
from callguard.relay.auth.secret_store import get_default_operator_key
from callguard.relay.settings import Settings, load_settings


def test_precedence_is_flags_then_environment_then_file(tmp_path, monkeypatch):
    file = tmp_path / "relay.toml"
    file.write_bytes(b'\xef\xbb\xbfport = 1\r\nmax_calls = 1\r\nudp_ports = "5000-5009"\r\ncertificate = "own.pem"\r\n')
    for name, value in {
        "PORT": "2",
        "MAX_CALLS": "2",
        "TURN_URLS": "turn:a, turns:b:443",
        "TURN_SECRET": "s" * 16,
    }.items():
        monkeypatch.setenv(f"CALLGUARD_RELAY_{name}", value)
    settings = load_settings(file, {"port": 3})
    assert (settings.port, settings.max_calls, settings.udp_ports) == (3, 2, (5000, 5009))
    assert (settings.certificate, settings.turn_urls) == (tmp_path / "own.pem", ("turn:a", "turns:b:443"))


def test_every_setting_but_the_secrets_is_a_flag():
    flags = {option.name for option in relay.command.params} - {"config"}
    assert flags == set(Settings.model_fields) - {"operator_key", "turn_secret", "webhook_secret", "metrics_key"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("prot = 1", r"no setting called prot \(in .*relay.toml\)"),
        ("port = ", "not valid TOML"),
        ('udp_ports = "9000-8000"', "udp_ports .* such as 50000-50999"),
        ('operator_key = "hunter2"', "operator_key .* at least 32"),
        ('url = "http://calls.test"', "write https://"),
        ("behind_proxy = true", "needs url"),
        ('turn_urls = ["turn:a"]', "need each other"),
        ('webhook_urls = ["https://a.test"]', "need each other"),
        ('webhook_urls = ["http://a.test/hunter2"]', "webhook_urls .* write https://"),
        ('webhook_secret = "whsec_hunter2"', "webhook_secret .* base64"),
        ("incident_pictures = true\nincident_days = 0", "needs incident_days"),
        ('incident_log = "relay.toml"\nport = 0', "is not an incident log"),
        ('incident_log = "relay.toml/log"\nport = 0', "incident log .* cannot be used"),
        ('certificate = "missing.pem"\nport = 0', "missing.pem cannot be read"),
        ('certificate = "relay.toml"\nport = 0', "must hold a PEM certificate"),
    ],
)
def test_a_wrong_setting_gives_a_one_line_error(tmp_path, text, cause):
    (file := tmp_path / "relay.toml").write_text(text)
    result = CliRunner().invoke(main, ["relay", "--config", str(file)])
    assert result.exit_code == 2 and re.fullmatch(f"callguard: .*{cause}.*\n", result.output)
    assert "hunter2" not in result.output


def test_choices_ignore_letter_case_and_a_model_name_is_not_a_path(tmp_path):
    (file := tmp_path / "relay.toml").write_text('codec = "H264"\nbackend = "OpenVINO"\nmodel = "recce-live"')
    settings = load_settings(file, {})
    assert (settings.codec, settings.backend, str(settings.model)) == ("h264", "openvino", "recce-live")
    assert "host" not in settings.model_fields_set


def test_an_unknown_variable_is_an_error(monkeypatch):
    monkeypatch.setenv("CALLGUARD_RELAY_OPERATORKEY", "x")
    with pytest.raises(CallguardError, match="CALLGUARD_RELAY_OPERATORKEY"):
        load_settings(None, {})


def test_the_default_operator_key_is_stored_privately(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_state_path", lambda name: tmp_path)
    key = get_default_operator_key()
    (file,) = tmp_path.rglob("*.key")
    assert get_default_operator_key() == key and file.stat().st_mode & 0o077 == 0
    file.write_text("")
    assert len(get_default_operator_key()) == len(key)
