"""Short-lived credentials for a TURN server that shares a secret with the relay (coturn's `use-auth-secret`)."""

import base64
import hmac
import time

from callguard.relay.settings import Settings

LIFETIME_S = 3600


def create_ice_servers(settings: Settings, participant_id: str) -> list[dict[str, str]]:
    """Return the `iceServers` of an `RTCPeerConnection`, with new credentials for `participant_id`."""
    if not settings.turn_secret:
        return []
    username = f"{int(time.time()) + LIFETIME_S}:{participant_id}"
    digest = hmac.digest(settings.turn_secret.get_secret_value().encode(), username.encode(), "sha1")
    credential = base64.b64encode(digest).decode()
    return [{"urls": url, "username": username, "credential": credential} for url in settings.turn_urls]
