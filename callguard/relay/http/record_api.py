"""The HTTP API's routes for the records of calls: search, summary, report, review and deletion."""

from typing import Annotated

from aiohttp import hdrs, web
from aiohttp.helpers import content_disposition_header
from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from callguard.incidents.calls import CallRecord, StoredCall
from callguard.incidents.incident import Json, format_reason
from callguard.incidents.review import Review
from callguard.relay.auth.permissions import require_host, require_operator
from callguard.relay.call import Call
from callguard.relay.http.call_description import (
    describe_open_call,
    describe_people,
    describe_record,
    describe_stored_call,
)
from callguard.relay.http.request_parsing import parse_body, parse_query
from callguard.relay.meetings.registry import MeetingRegistry
from callguard.relay.rooms.registry import UNSAVED_CLOSURE, RoomRegistry
from callguard.reports.call_report import render_stored_report

MAX_SUMMARY_INCIDENTS = 200
# Without guard.degraded and guard.recovered, which the seconds already show and which could displace these.
_SUMMARY_TYPES = ("warning.raised", "warning.cleared", "notice.raised", "challenge.finished")
_NO_RECORD = "There is no record of that call."


class _Search(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    status: Annotated[str, StringConstraints(pattern=r"^(planned|live|ended)(,(planned|live|ended))*$")] = (
        "planned,live,ended"
    )
    q: str = Field(default="", max_length=200)
    limit: int = Field(default=50, ge=1, le=500)
    offset: int = Field(default=0, ge=0, le=10**9)


class RecordApi:
    def __init__(self, rooms: RoomRegistry, meetings: MeetingRegistry) -> None:
        self._rooms, self._meetings = rooms, meetings
        self._publisher, self._authenticator = rooms.context.publisher, rooms.context.authenticator

    def get_routes(self) -> list[web.RouteDef]:
        return [
            web.get("/rooms", self._search_calls),
            web.get("/rooms/{room}/summary", self._get_summary),
            web.get("/rooms/{room}/report", self._get_report, allow_head=False),
            web.put("/rooms/{room}/incidents/{incident}/review", self._put_review),
            web.delete("/rooms/{room}/record", self._delete_record),
        ]

    async def _search_calls(self, request: web.Request) -> web.Response:
        """Live calls come first, from memory, and then the others, from the log."""
        require_operator(self._authenticator, request)
        search = parse_query(request, _Search)
        statuses, read = set(search.status.split(",")), self._publisher.writer.read
        all_live: list[Call] = [*self._rooms.list_live_rooms(), *self._meetings.list_live_meetings()]
        live_ids = [call.id for call in all_live]
        live = sorted(all_live, key=lambda call: -call.record.time_s) if "live" in statuses else []
        if live and search.q.strip():
            matches = await read(lambda store: store.calls.search_calls(search.q, rooms=live_ids, limit=len(live_ids)))
            live = [call for call in live if any(call.id == each.call.room for each in matches)]
        calls = [describe_open_call(call) for call in live[search.offset :][: search.limit + 1]]
        if statuses - {"live"} and (limit := search.limit + 1 - len(calls)):
            planned = None if {"planned", "ended"} <= statuses else "planned" in statuses
            offset = max(0, search.offset - len(live))
            for stored in await read(
                lambda store: store.calls.search_calls(search.q, planned, None, live_ids, limit, offset)
            ):
                calls.append(describe_stored_call(stored, is_closed=await self._rooms.is_closed(stored.call.room)))
        return web.json_response({"rooms": calls[: search.limit], "has_more": len(calls) > search.limit})

    async def _get_summary(self, request: web.Request) -> web.Response:
        require_host(self._authenticator, request)
        room_id, publisher = request.match_info["room"], self._publisher
        call = self._find_in_memory(room_id)
        if call and (publisher.writer.error or not publisher.retention_days):
            stored, audit = call.get_stored_form(), []
        else:
            stored = await self._read_call(room_id, call)
            audit = await publisher.writer.read(lambda store: store.audit.list_entries(room_id))
        incidents = await publisher.read(room_id, None, MAX_SUMMARY_INCIDENTS + 1, _SUMMARY_TYPES, latest=True)
        is_closed = stored.call.kind != "call" or await self._rooms.is_closed(room_id)
        return web.json_response(
            describe_record(stored, is_live=bool(call and call.is_live), is_closed=is_closed)
            | {
                "participants": describe_people(stored),
                "incidents": [_summarize_incident(each) for each in incidents[-MAX_SUMMARY_INCIDENTS:]],
                "has_earlier": len(incidents) > MAX_SUMMARY_INCIDENTS,
                "audit": audit,
                "incident_days": publisher.retention_days,
                "log_problem": publisher.writer.error,
            }
        )

    async def _get_report(self, request: web.Request) -> web.Response:
        principal, room_id = require_host(self._authenticator, request), request.match_info["room"]
        if not self._publisher.retention_days:
            raise web.HTTPNotFound(text="This relay keeps no record of its calls: incident_days is 0.")
        if call := self._find_in_memory(room_id):
            call.save_participants()
        if (report := await render_stored_report(self._publisher.writer, room_id)) is None:
            raise web.HTTPNotFound(text=_NO_RECORD)
        await self._publisher.audit("exported", principal.actor, room_id, "report")
        disposition = content_disposition_header("attachment", filename=f"callguard-{room_id}.html")
        return web.Response(text=report, content_type="text/html", headers={hdrs.CONTENT_DISPOSITION: disposition})

    async def _put_review(self, request: web.Request) -> web.Response:
        principal, body = require_host(self._authenticator, request), await parse_body(request, Review)
        room_id, warning_id = request.match_info["room"], request.match_info["incident"]
        if not (review := await self._publisher.review(room_id, warning_id, body, principal.actor)):
            raise web.HTTPNotFound(text="The incident log has no such warning in this call.")
        if call := self._find_in_memory(room_id):
            call.set_review(warning_id, review)
        return web.json_response(review)

    async def _delete_record(self, request: web.Request) -> web.Response:
        operator, room_id = require_operator(self._authenticator, request), request.match_info["room"]
        await self._read_call(room_id, self._find_in_memory(room_id))
        if await self._rooms.find_room(room_id) and not await self._rooms.close_room(room_id, operator.name):
            raise web.HTTPServiceUnavailable(text=UNSAVED_CLOSURE)
        self._rooms.evict_room(room_id)
        await self._meetings.evict_meeting(room_id)
        await self._publisher.delete_call(room_id, operator.name)
        return web.Response(status=204)

    def _find_in_memory(self, room_id: str) -> Call | None:
        return self._rooms.find_in_memory(room_id) or self._meetings.find_in_memory(room_id)

    async def _read_call(self, room_id: str, call: Call | None) -> StoredCall:
        """Return the stored record of `room_id`, after saving `call`, its state in memory. Raises 404 if unknown."""
        if call:
            call.save_participants()
        if stored := await self._publisher.writer.read(lambda store: store.calls.get_call(room_id)):
            return stored
        if call:
            return StoredCall(call.record, [])
        if await self._rooms.find_room(room_id) or await self._rooms.is_closed(room_id):
            return StoredCall(CallRecord(room_id, links_expire_s=self._rooms.tokens.get_room_expiry_s(room_id)), [])
        raise web.HTTPNotFound(text=_NO_RECORD)


def _summarize_incident(incident: Json) -> Json:
    data = incident["data"]
    fields = {key: data[key] for key in ("id", "timestamp", "participant", "name", "model")}
    return fields | {"type": incident["type"], "why": format_reason(incident), "review": data.get("review")}
