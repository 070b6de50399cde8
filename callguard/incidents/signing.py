"""The secret and the headers of the Standard Webhooks specification."""

import base64
import hmac
from contextlib import suppress


def parse_webhook_secret(secret: str) -> bytes:
    """Return the signing key that `secret` encodes. Raises `ValueError` if it is malformed."""
    with suppress(ValueError):
        key = base64.b64decode(secret.removeprefix("whsec_"), validate=True)
        if secret.startswith("whsec_") and 24 <= len(key) <= 64:
            return key
    raise ValueError("write whsec_ and 24 to 64 bytes in base64, such as those of `openssl rand -base64 32`")


def create_signed_headers(key: bytes, webhook_id: str, time_s: int, body: str) -> dict[str, str]:
    """Return the headers that authenticate `body`, sent at the Unix time `time_s`."""
    signature = base64.b64encode(hmac.digest(key, f"{webhook_id}.{time_s}.{body}".encode(), "sha256")).decode()
    return {"webhook-id": webhook_id, "webhook-timestamp": str(time_s), "webhook-signature": f"v1,{signature}"}
