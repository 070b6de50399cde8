"""The events of one room, or of all rooms, as server-sent events."""

import asyncio
import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import get_args

from aiohttp import web

from callguard.incidents.incident import IncidentType, Json
from callguard.incidents.publisher import IncidentPublisher, Subscriber

EVENT_STREAM_HEADERS = {"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
MAX_SUBSCRIBERS = 32
HEARTBEAT_INTERVAL_S = 5.0
REPLAY_BATCH_SIZE = 100


async def stream_events(
    request: web.Request, publisher: IncidentPublisher, room: str | None, authorize: Callable[[], object]
) -> web.StreamResponse:
    """Stream the events of `room` (None: all) until it closes, the relay stops, or `authorize` raises an HTTP error."""
    authorize()
    after = request.headers.get("Last-Event-ID") or None
    if after and not re.fullmatch("[0-9a-f]{1,20}", after):
        raise web.HTTPBadRequest(text="Last-Event-ID must be the id of an event, or 0.")
    if (checks := request.query.get("checks", "false")) not in ("true", "false"):
        raise web.HTTPBadRequest(text="checks must be true or false.")
    if len(publisher.subscribers.get(room, ())) >= MAX_SUBSCRIBERS:
        text = f"These events have {MAX_SUBSCRIBERS} subscribers already."
        raise web.HTTPTooManyRequests(text=text, headers={"Retry-After": "10"})
    response = web.StreamResponse(headers=EVENT_STREAM_HEADERS)
    # Subscribe before the replay, so that no event is lost between the two.
    with publisher.subscribe(room, checks == "true") as subscriber, suppress(ConnectionError, web.HTTPException):
        await response.prepare(request)
        await response.write(b": following\n\n")
        last_replayed_id = ""
        while after and (missed := await publisher.read(room, after, REPLAY_BATCH_SIZE)):
            await response.write(b"".join(map(_format_event, missed)))
            after = last_replayed_id = missed[-1]["data"]["id"]
        await _forward_events(subscriber, response, room, last_replayed_id, authorize)
    return response


async def _forward_events(
    subscriber: Subscriber,
    response: web.StreamResponse,
    room: str | None,
    last_replayed_id: str,
    authorize: Callable[[], object],
) -> None:
    while True:
        try:
            async with asyncio.timeout(HEARTBEAT_INTERVAL_S):
                event = await subscriber.events.get()
        except TimeoutError:
            authorize()
            await response.write(b":\n\n")  # Keeps proxies from timing out, and detects a closed connection.
            continue
        authorize()
        if event is None:
            return
        if not (event["type"] in get_args(IncidentType) and event["data"]["id"] <= last_replayed_id):
            await response.write(_format_event(event))
        if room and event["type"] == "room.closed":
            return


def _format_event(event: Json) -> bytes:
    id_line = f"id: {event['data']['id']}\n" if event["type"] in get_args(IncidentType) else ""
    return f"{id_line}event: {event['type']}\ndata: {json.dumps(event, separators=(',', ':'))}\n\n".encode()
