"""Maps operator keys, tokens and pairing tokens to their holders. Revoking a key voids what was issued with it."""

import base64
import hmac
import re
import secrets

from callguard.relay.auth.operator_keys import ID_BYTES, ROOT_OPERATOR, Operator, OperatorKeyStore, get_operator_id
from callguard.relay.auth.pairing import TOKEN_PATTERN, is_paired
from callguard.relay.auth.tokens import TokenClaims, TokenSigner
from callguard.relay.messages import AccessDeniedError
from callguard.relay.settings import Settings


class Authenticator:
    def __init__(self, settings: Settings) -> None:
        key = settings.operator_key
        self._root_key = (key.get_secret_value() if key else secrets.token_hex(32)).encode()
        self._named_keys = OperatorKeyStore(settings.operators_directory) if settings.operators_directory else None
        self.tokens = TokenSigner(hmac.digest(self._root_key, b"links", "sha256"), round(settings.link_hours * 3600))

    def find_operator(self, key: str) -> Operator | None:
        """Return the holder of the operator `key`, or None."""
        if hmac.compare_digest(key.encode(errors="replace"), self._root_key):
            return ROOT_OPERATOR
        return self._named_keys.find_operator(get_operator_id(key)) if self._named_keys else None

    def verify_token(self, token: str) -> tuple[TokenClaims, Operator]:
        """Return the claims of a link's `token` and the operator who issued it, or raise `AccessDeniedError`."""
        claims = self.tokens.verify(token)
        if not (issuer := self._find_by_id(claims.issuer_id or ROOT_OPERATOR.id)):
            raise AccessDeniedError("This link has been revoked: ask for a new one.", "expired")
        return claims, issuer

    def create_pairing_token(self, operator: Operator) -> str:
        """Return the pairing token of `operator`: their id and its signature, in the format of a stored token."""
        signature = hmac.digest(self._root_key, f"pairing {operator.id}".encode(), "sha256")[:16]
        return base64.urlsafe_b64encode(bytes.fromhex(operator.id) + signature).decode().rstrip("=")

    def verify_pairing_token(self, token: str) -> Operator:
        """Return the holder of the pairing `token`, or raise `AccessDeniedError`."""
        if re.fullmatch(TOKEN_PATTERN, token):
            operator = self._find_by_id(base64.urlsafe_b64decode(token + "=")[:ID_BYTES].hex())
            if operator and hmac.compare_digest(token, self.create_pairing_token(operator)):
                return operator
            if is_paired(token):
                return ROOT_OPERATOR
        reason = "This pairing is not valid: use the link that “callguard relay” prints, or the one on the dashboard."
        raise AccessDeniedError(reason, "expired")

    def _find_by_id(self, operator_id: str) -> Operator | None:
        if operator_id == ROOT_OPERATOR.id:
            return ROOT_OPERATOR
        return self._named_keys.find_operator(operator_id) if self._named_keys else None


def format_host_actor(issuer: Operator, name: str = "host") -> str:
    """Return the audit record's actor for the holder, called `name`, of a host's link that `issuer` created."""
    return f"{name} (link from {issuer.name})"
