"""Origin, host and rate checks for every HTTP request, and security headers for every response."""

import ipaddress
import re
import time
from collections.abc import Mapping
from functools import lru_cache

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler
from yarl import URL

from callguard.errors import CallguardError
from callguard.token_bucket import TokenBucket

MEETING_SOCKET_PATH = "/meetings/ws"
REQUESTS_PER_S = 10
REQUEST_BURST = 300
MAX_CLIENTS = 10_000
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-cache",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "Server": "callguard",
    "X-Content-Type-Options": "nosniff",
}
# RFC 9725 requires CORS for WHIP and WHEP. They accept only a bearer token, which a browser never adds by itself.
_CORS_PATHS = ("/whip/", "/whep/")
_CORS_HEADERS = {
    "Access-Control-Allow-Origin": "*",
    "Access-Control-Allow-Methods": "OPTIONS, GET, POST, PATCH, DELETE",
    "Access-Control-Allow-Headers": "Authorization, Content-Type, If-Match",
    "Access-Control-Expose-Headers": "Location, Link, ETag, Accept-Post, Retry-After",
}


class RequestFilter:
    """`url` is the address in the relay's links."""

    def __init__(self, url: URL, behind_proxy: bool) -> None:
        self._url, self._behind_proxy = url, behind_proxy
        self._get_bucket = lru_cache(MAX_CLIENTS)(lambda _: TokenBucket(REQUESTS_PER_S, REQUEST_BURST))

    @web.middleware
    async def filter_request(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        self._reject_cross_origin(request)
        if (client := self._get_client_key(request)) and not self._get_bucket(client).take(time.monotonic()):
            text = f"Too many requests: the limit is {REQUESTS_PER_S} a second."
            raise web.HTTPTooManyRequests(text=text, headers={hdrs.RETRY_AFTER: "1"})
        return await handler(request)

    def _reject_cross_origin(self, request: web.Request) -> None:
        """Reject a foreign `Origin` (a cross-site request) and a foreign `Host` (DNS rebinding)."""
        try:
            name = request.url.host or ""
            if name not in ("localhost", self._url.host):
                ipaddress.ip_address(name)
        except ValueError:
            raise web.HTTPMisdirectedRequest(text="The Host header is not this relay's name.") from None
        own_origins = (None, f"{request.scheme}://{request.host}", str(self._url.origin()))
        allows_any_origin = request.path.startswith(_CORS_PATHS) or _is_extension_request(request)
        if request.headers.get(hdrs.ORIGIN) not in own_origins and not allows_any_origin:
            raise web.HTTPForbidden(text="Only the relay's own page may use it.")

    def _get_client_key(self, request: web.Request) -> str | None:
        """Return the key of the rate limit that applies to `request`, or None for loopback."""
        # The proxy adds the last entry. The client controls those before it.
        forwarded = ",".join(request.headers.getall(hdrs.X_FORWARDED_FOR, [])).rpartition(",")[2].strip()
        try:
            address = ipaddress.ip_address(forwarded if self._behind_proxy and forwarded else request.remote or "")
        except ValueError:
            return "unknown"
        if isinstance(address, ipaddress.IPv6Address) and address.ipv4_mapped:
            address = address.ipv4_mapped
        if address.is_loopback:
            return None
        return address.packed[:8].hex()  # One IPv6 subscriber has a whole /64.


def _is_extension_request(request: web.Request) -> bool:
    """An unpacked extension's id depends on its directory, so any id is accepted, at one path. The token decides."""
    origin = request.headers.get(hdrs.ORIGIN, "")
    return request.path == MEETING_SOCKET_PATH and bool(re.fullmatch(r"chrome-extension://[a-p]{32}", origin))


@web.middleware
async def report_unavailable(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Answer 503 for a `CallguardError` that no route handles: the log is unusable, or the relay is full."""
    try:
        return await handler(request)
    except CallguardError as error:
        raise web.HTTPServiceUnavailable(text=str(error), headers={hdrs.RETRY_AFTER: "10"}) from None


async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
    extra: Mapping[str, str] = _CORS_HEADERS if request.path.startswith(_CORS_PATHS) else {}
    response.headers.update({**HEADERS, **extra})
    if request.headers.get(hdrs.AUTHORIZATION):
        response.headers[hdrs.CACHE_CONTROL] = "no-store"


def get_bearer_token(request: web.Request) -> str:
    scheme, _, token = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def get_local_address(request: web.Request) -> str:
    """Return the local IP address at which `request` arrived."""
    return str(request.get_extra_info("sockname", ("",))[0])


def create_unauthorized_error(cause: str) -> web.HTTPUnauthorized:
    return web.HTTPUnauthorized(text=cause, headers={hdrs.WWW_AUTHENTICATE: "Bearer"})
