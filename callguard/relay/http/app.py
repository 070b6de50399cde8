"""The aiohttp application: the pages, the WebSockets, and the routes of the other modules."""

import asyncio
import hmac
from functools import partial

from aiohttp import web
from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder
from yarl import URL

from callguard.relay.http.middleware import (
    MEETING_SOCKET_PATH,
    RequestFilter,
    add_headers,
    create_unauthorized_error,
    get_bearer_token,
    get_local_address,
    report_unavailable,
)
from callguard.relay.http.record_api import RecordApi
from callguard.relay.http.rest_api import RestApi
from callguard.relay.http.socket_fallback import FallbackSocket, FallbackSockets
from callguard.relay.http.whip import WhipApi
from callguard.relay.meetings.extension_archive import WEB_DIRECTORY, build_archive
from callguard.relay.meetings.registry import MeetingRegistry
from callguard.relay.meetings.session import MeetingSession
from callguard.relay.messages import MAX_MESSAGE_BYTES
from callguard.relay.rooms.registry import STOPPED, RoomRegistry
from callguard.relay.rooms.session import RoomSession

PAGES = {"/": "call/index.html", "/dashboard": "dashboard/index.html", "/window": "window/window.html"}


def create_app(rooms: RoomRegistry, metrics: CollectorRegistry, url: URL) -> web.Application:
    """Return the application. `url` is the base of the relay's links."""
    meetings, fallbacks = MeetingRegistry(rooms.context), FallbackSockets()

    async def open_room_socket(request: web.Request) -> web.StreamResponse:
        session = RoomSession(rooms, get_local_address(request), request.match_info.get("room"))
        if not fallbacks.is_requested(request):
            return await session.run(request)
        fallback = FallbackSocket()
        fallbacks[fallback.id] = fallback
        try:
            return await session.run(request, fallback)
        finally:
            del fallbacks[fallback.id]

    async def open_meeting_socket(request: web.Request) -> web.StreamResponse:
        return await MeetingSession(meetings, get_local_address(request)).run(request)

    async def close_calls(_: web.Application) -> None:
        await asyncio.gather(rooms.close(), meetings.close(STOPPED))
        rooms.context.publisher.close_subscribers()

    request_filter = RequestFilter(url, rooms.settings.behind_proxy)
    app = web.Application(
        middlewares=[request_filter.filter_request, report_unavailable], client_max_size=MAX_MESSAGE_BYTES
    )
    app.add_routes(
        [
            *(web.get(path, _get_page) for path in PAGES),
            web.get("/healthz", _get_health),
            web.get("/metrics", partial(_get_metrics, rooms, metrics)),
            web.get("/callguard-extension.zip", _get_extension),
            web.get("/ws", open_room_socket),
            web.get("/rooms/{room}/ws", open_room_socket),
            web.post("/rooms/{room}/ws", fallbacks.post_request),
            web.get(MEETING_SOCKET_PATH, open_meeting_socket),
            web.static("/web", WEB_DIRECTORY),
            *RestApi(rooms, url).get_routes(),
            *RecordApi(rooms, meetings).get_routes(),
            *WhipApi(rooms).get_routes(),
        ]
    )
    app.on_response_prepare.append(add_headers)
    app.on_shutdown.append(close_calls)
    return app


async def _get_page(request: web.Request) -> web.FileResponse:
    return web.FileResponse(WEB_DIRECTORY / PAGES[request.path])


async def _get_health(request: web.Request) -> web.Response:
    return web.Response(text="ok\n")


async def _get_extension(request: web.Request) -> web.Response:
    return web.Response(body=await asyncio.to_thread(build_archive), content_type="application/zip")


async def _get_metrics(rooms: RoomRegistry, metrics: CollectorRegistry, request: web.Request) -> web.Response:
    token, key = get_bearer_token(request), rooms.settings.metrics_key
    is_scraper = key and hmac.compare_digest(token.encode(errors="replace"), key.get_secret_value().encode())
    if not (is_scraper or rooms.context.authenticator.find_operator(token)):
        raise create_unauthorized_error("That is neither this relay's metrics key nor its operator key.")
    encode, content_type = choose_encoder(request.headers.get("Accept", ""))
    return web.Response(body=encode(metrics), headers={"Content-Type": content_type})
