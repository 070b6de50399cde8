import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from callguard.errors import CallguardError
from callguard.relay.auth.pairing import get_pairing_path, get_pairing_token, is_paired


@pytest.fixture(autouse=True)
def config_directory(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_config_path", lambda name: tmp_path / "config" / name)


def test_one_private_token_is_made_however_many_relays_start_at_once():
    with ThreadPoolExecutor(8) as threads:
        [token] = set(threads.map(lambda _: get_pairing_token(), range(8)))
    assert list(get_pairing_path().parent.iterdir()) == [get_pairing_path()]
    assert stat.S_IMODE(get_pairing_path().stat().st_mode) == 0o600
    assert is_paired(token)


def test_only_the_token_is_accepted_and_deleting_the_file_revokes_it():
    token = get_pairing_token()
    assert is_paired(token)
    assert not any(map(is_paired, ["", token[:-1], token + "x", "é" * 43, "\ud800"]))
    get_pairing_path().unlink()
    assert not is_paired(token)
    assert get_pairing_token() != token


@pytest.mark.parametrize("content", [b"", b"\xff", b'{"format_version": 1, "token": ""}'])
def test_a_damaged_file_pairs_nobody_and_is_named(content):
    get_pairing_token()
    get_pairing_path().write_bytes(content)
    assert not is_paired("")
    with pytest.raises(CallguardError, match=r"pairing\.json is damaged"):
        get_pairing_token()


def test_a_directory_that_cannot_be_written_is_reported(tmp_path):
    (tmp_path / "config").touch()
    with pytest.raises(CallguardError, match=r"pairing\.json cannot be written"):
        get_pairing_token()
