import pytest

from callguard.errors import CallguardError
from callguard.relay.auth.tokens import Role, TokenSigner

SIGNER = TokenSigner(b"k" * 32, 60)


def test_a_link_names_its_room_and_role():
    claims = SIGNER.verify(SIGNER.create_token("room", Role.GUEST))
    assert (claims.room, claims.role) == ("room", Role.GUEST)


def test_a_guests_signature_does_not_make_a_host():
    as_host = SIGNER.create_token("room", Role.HOST).rpartition(".")[0]
    signature = SIGNER.create_token("room", Role.GUEST).rpartition(".")[2]
    for token in (
        f"{as_host}.{signature}",
        f"{as_host}.",
        TokenSigner(b"x" * 32, 60).create_token("room", Role.HOST),
        "",
        "é\udcff",
    ):
        with pytest.raises(CallguardError, match="no longer valid"):
            SIGNER.verify(token)


def test_a_room_id_carries_a_signed_expiry():
    room = SIGNER.create_room_id(2_000_000_000)
    assert TokenSigner(b"k" * 32, 1).get_room_expiry_s(room) == 2_000_000_000
    for other in (
        TokenSigner(b"x" * 32, 60).create_room_id(2_000_000_000),
        room[:12] + "f" + room[13:],
        room[:-1],
        "",
        "é",
    ):
        assert SIGNER.get_room_expiry_s(other) == 0


def test_a_link_expires():
    with pytest.raises(CallguardError, match="expired"):
        SIGNER.verify(SIGNER.create_token("room", Role.HOST, expires_s=1))
