"""Serves one source's annotated video and status to a browser on this machine."""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from io import BytesIO
from pathlib import Path

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler
from PIL import Image

from callguard.analysis.stream_state import StreamStatus
from callguard.display.labels import (
    COLOURS,
    NOTICE_ADVICE,
    WARNING_ADVICE,
    format_stream_reasons,
    get_label,
    get_status_key,
)
from callguard.watch.keyboard import COMMAND_KEYS
from callguard.watch.watched_source import WatchedSource

WEB_DIRECTORY = Path(__file__).parents[1] / "web"
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@asynccontextmanager
async def open_browser_view(source: WatchedSource) -> AsyncIterator[str]:
    """Serve the page for `source` on loopback, and yield its URL. An image is rendered only on request."""
    token = secrets.token_urlsafe(24)
    listener = socket.create_server(("127.0.0.1", 0))
    host = f"127.0.0.1:{listener.getsockname()[1]}"

    @web.middleware
    async def authorize_request(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.headers.get(hdrs.HOST) != host:  # Prevents DNS rebinding.
            raise web.HTTPMisdirectedRequest
        authorization, route = request.headers.get(hdrs.AUTHORIZATION, ""), request.match_info.route
        is_public = route.name == "page" or isinstance(route.resource, web.StaticResource)
        if not is_public and not (authorization.isascii() and secrets.compare_digest(authorization, f"Bearer {token}")):
            raise web.HTTPForbidden
        response = await handler(request)
        response.headers.update(HEADERS)
        return response

    async def get_page(request: web.Request) -> web.FileResponse:
        return web.FileResponse(WEB_DIRECTORY / "watch" / "index.html")

    async def get_state(request: web.Request) -> web.Response:
        texts = _format_status(source.name, source.get_status())
        return web.json_response({**texts, "verification": source.challenge_revision})

    async def get_image(request: web.Request) -> web.Response:
        jpeg = await asyncio.to_thread(_render_jpeg, source, source.get_status())
        return web.Response(body=jpeg, content_type="image/jpeg") if jpeg else web.Response(status=204)

    async def get_verification(request: web.Request) -> web.Response:
        return web.json_response(source.challenge.status.as_json(pictures=True))

    async def post_command(request: web.Request) -> web.Response:
        commands = {str(command): command for command in COMMAND_KEYS.values()}
        if not (command := commands.get(request.match_info["command"])):
            raise web.HTTPNotFound
        source.challenge.handle_command(command, int(request.match_info["step"]))
        return web.Response(status=204)

    app = web.Application(middlewares=[authorize_request])
    app.add_routes([web.get("/", get_page, name="page"), web.static("/web", WEB_DIRECTORY)])
    app.add_routes([web.get("/state", get_state), web.get("/image", get_image)])
    app.add_routes([web.get("/verification", get_verification)])
    app.add_routes([web.post("/verify/{command}/{step:[0-9]}", post_command)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        yield f"http://{host}/#{token}"
    finally:
        await runner.cleanup()


def _format_status(name: str, status: StreamStatus) -> dict[str, str]:
    key, reasons = get_status_key(status), format_stream_reasons(status)
    advice = WARNING_ADVICE if key == "suspect" else NOTICE_ADVICE if status.cues else ""
    return {
        "source": f"{name} · {' + '.join(status.models)}" if status.models else name,
        "label": get_label(key, status.cues),
        "colour": COLOURS[key],
        "note": " ".join(filter(None, [advice, reasons[:1].upper() + reasons[1:]])),
    }


def _render_jpeg(source: WatchedSource, status: StreamStatus) -> bytes:
    buffer = BytesIO()
    if (image := source.render_image(status)) is not None:
        Image.fromarray(image).save(buffer, "JPEG", quality=85)
    return buffer.getvalue()
