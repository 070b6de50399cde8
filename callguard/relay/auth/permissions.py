"""Authorisation for the HTTP API: an operator may act on any room, and a host on their own."""

import math
from dataclasses import dataclass

from aiohttp import web

from callguard.relay.auth.authenticator import Authenticator, format_host_actor
from callguard.relay.auth.operator_keys import Operator
from callguard.relay.auth.tokens import Role
from callguard.relay.http.middleware import create_unauthorized_error, get_bearer_token
from callguard.relay.messages import AccessDeniedError


@dataclass(frozen=True)
class Principal:
    """The sender of a request. `operator` is None for a host."""

    actor: str
    """Their name in the audit record."""
    operator: Operator | None
    expires_s: float = math.inf


def require_operator(authenticator: Authenticator, request: web.Request) -> Operator:
    """Return the operator who sent `request`, or raise 401."""
    if not (operator := authenticator.find_operator(get_bearer_token(request))):
        raise create_unauthorized_error("That is not this relay's operator key.")
    return operator


def require_host(authenticator: Authenticator, request: web.Request) -> Principal:
    """Return the operator, or the host of the room in the path, who sent `request`. Raise 401 or 403 otherwise."""
    if operator := authenticator.find_operator(token := get_bearer_token(request)):
        return Principal(operator.name, operator)
    try:
        claims, issuer = authenticator.verify_token(token)
    except AccessDeniedError:
        raise create_unauthorized_error("That is neither an operator key nor a valid host's token.") from None
    if (claims.role, claims.room) != (Role.HOST, request.match_info.get("room")):
        raise web.HTTPForbidden(text="Only a host of this room may do that.")
    return Principal(format_host_actor(issuer), None, claims.expires_s)
