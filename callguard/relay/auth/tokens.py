"""Signed tokens, which links carry. Each has one room, one role and an expiry time."""

import base64
import hmac
import secrets
import time
from dataclasses import dataclass
from enum import StrEnum

import jwt

from callguard.relay.messages import AccessDeniedError

VERSION = 1


class Role(StrEnum):
    HOST = "host"
    GUEST = "guest"
    SENDER = "sender"
    """Publishes over WHIP, and is analysed like a guest."""
    VIEWER = "viewer"
    """Subscribes over WHEP."""


@dataclass(frozen=True)
class TokenClaims:
    room: str
    role: Role
    expires_s: int
    id: str
    """Unique to the token."""
    issuer_id: str | None
    """The operator whose key must remain valid, if any."""


class TokenSigner:
    def __init__(self, key: bytes, lifetime_s: int) -> None:
        self._key, self._lifetime_s = key, lifetime_s
        self._jwk = jwt.PyJWK({"kty": "oct", "k": base64.urlsafe_b64encode(key).decode().rstrip("=")}, "HS256")

    def get_expiry_s(self, starts_at_s: float = 0) -> int:
        """Return the expiry time of a token that is created now, for a call that starts at `starts_at_s`."""
        return int(max(time.time(), starts_at_s)) + self._lifetime_s

    def create_room_id(self, expires_s: int) -> str:
        """Return a signed id that contains `expires_s`, so that any relay with the key accepts it without a record."""
        return self._sign(f"{secrets.token_hex(6)}{expires_s:08x}")

    def get_room_expiry_s(self, room: str) -> int:
        """Return the expiry time in the id `room`, or 0 if its signature is invalid."""
        is_valid = room.isascii() and hmac.compare_digest(room, self._sign(room[:20]))
        return int(room[12:20], 16) if is_valid else 0

    def _sign(self, text: str) -> str:
        return text + hmac.digest(self._key, f"room {text}".encode(), "sha256")[:4].hex()

    def create_token(self, room: str, role: Role, expires_s: int | None = None, issuer_id: str | None = None) -> str:
        claims = {"v": VERSION, "room": room, "role": role, "exp": expires_s or self.get_expiry_s()}
        claims |= {"iss": issuer_id} if issuer_id else {}
        return jwt.encode({**claims, "jti": secrets.token_urlsafe(6)}, self._jwk, "HS256")

    def verify(self, token: str) -> TokenClaims:
        try:
            claims = jwt.decode(token, self._jwk, ["HS256"])
        except jwt.ExpiredSignatureError as error:
            raise AccessDeniedError("This link has expired: ask for a new one.", "expired") from error
        except (jwt.InvalidTokenError, UnicodeError) as error:
            raise AccessDeniedError(
                "This link is incomplete or no longer valid: ask for a new one.", "expired"
            ) from error
        return TokenClaims(claims["room"], Role(claims["role"]), claims["exp"], claims["jti"], claims.get("iss"))
