"""The HTTP API's routes that create and control rooms, as openapi.yaml describes them."""

import math
import time
from pathlib import Path

from aiohttp import web
from pydantic import Field
from yarl import URL

from callguard.errors import CallguardError
from callguard.incidents.incident import SECONDS_PER_DAY, Json
from callguard.relay.auth.operator_keys import Operator
from callguard.relay.auth.permissions import Principal, require_host, require_operator
from callguard.relay.auth.tokens import Role
from callguard.relay.http import sse
from callguard.relay.http.call_description import describe_open_call
from callguard.relay.http.middleware import create_unauthorized_error, get_bearer_token
from callguard.relay.http.request_parsing import RequestBody, parse_body
from callguard.relay.messages import AccessDeniedError, Title, VerifyPolicy
from callguard.relay.rooms.registry import CLOSED, UNSAVED_CLOSURE, RoomRegistry
from callguard.relay.rooms.room import Room

OPENAPI_PATH = Path(__file__).parent / "openapi.yaml"
MAX_PLANNING_DAYS = 366
_PROTOCOLS = {Role.SENDER: "whip", Role.VIEWER: "whep"}


class _RoomFields(RequestBody):
    title: Title = ""
    starts_at_s: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    verify_policy: VerifyPolicy = "manual"


class _NewLink(RequestBody):
    role: Role
    hours: float = Field(default=math.inf, gt=0)


class _NewChallenge(RequestBody):
    participant: str


class RestApi:
    """`url` is the base of the relay's links."""

    def __init__(self, rooms: RoomRegistry, url: URL) -> None:
        self._rooms, self._url = rooms, url
        self._publisher, self._authenticator = rooms.context.publisher, rooms.context.authenticator

    def get_routes(self) -> list[web.RouteDef]:
        room = "/rooms/{room}"
        return [
            web.get("/openapi.yaml", self._get_openapi),
            web.get("/link", self._describe_link),
            web.get("/operator", self._describe_operator),
            web.post("/rooms", self._create_room),
            web.get("/events", self._stream_all_events, allow_head=False),
            web.get(room, self._get_room),
            web.patch(room, self._update_room),
            web.delete(room, self._close_room),
            web.post(f"{room}/links", self._post_link),
            web.get(f"{room}/events", self._stream_room_events, allow_head=False),
            web.post(f"{room}/challenge", self._start_challenge),
            web.delete(f"{room}/challenge", self._stop_challenge),
            web.post(room + "/participants/{participant}/admit", self._admit_or_remove),
            web.delete(room + "/participants/{participant}", self._admit_or_remove),
        ]

    async def _get_openapi(self, request: web.Request) -> web.FileResponse:
        return web.FileResponse(OPENAPI_PATH, headers={"Content-Type": "application/yaml"})

    async def _describe_link(self, request: web.Request) -> web.Response:
        """Return what the page shows before joining. A host also gets tokens for others, which expire with theirs."""
        try:
            room, claims = await self._rooms.authorize_token(get_bearer_token(request))
        except AccessDeniedError as error:
            raise create_unauthorized_error(str(error)) from None
        settings = self._rooms.settings
        description: Json = {
            "room": room.id,
            "title": room.record.title,
            "role": claims.role,
            "invitation": None,
            "drill": room.demo_caption is not None,
            "kept": {"days": settings.incident_days, "pictures": settings.incident_pictures},
        }
        if claims.role is Role.HOST:
            description["invitation"] = self._create_link(room, Role.GUEST, claims.expires_s)["token"]
            description |= self._create_endpoints(room, claims.expires_s)
        return web.json_response(description)

    async def _describe_operator(self, request: web.Request) -> web.Response:
        operator, pool = require_operator(self._authenticator, request), self._rooms.context.pool
        pairing_link = (self._url / "window").with_fragment(self._authenticator.create_pairing_token(operator))
        fields = {"models": pool.models, "model_hint": pool.model_set.hint, "pairing_link": str(pairing_link)}
        return web.json_response({"name": operator.name, **fields})

    async def _create_room(self, request: web.Request) -> web.Response:
        operator = require_operator(self._authenticator, request)
        fields = await parse_body(request, _RoomFields)
        if (fields.starts_at_s or 0) > time.time() + MAX_PLANNING_DAYS * SECONDS_PER_DAY:
            raise web.HTTPBadRequest(text=f"starts_at_s must be in seconds, at most {MAX_PLANNING_DAYS} days ahead.")
        room = self._rooms[self._rooms.create_room(operator=operator.name, **fields.model_dump())]
        self._publisher.audit("created", operator.name, room.id)
        await room.update_record()
        links = {
            role.value: self._create_link(room, role, room.expires_s, operator)["url"]
            for role in (Role.HOST, Role.GUEST)
        }
        body = {"room": room.id, "expires_s": room.expires_s, **fields.model_dump(), **links}
        body |= self._create_endpoints(room, room.expires_s)
        return web.json_response(body, status=201, headers={"Location": f"/rooms/{room.id}"})

    async def _get_room(self, request: web.Request) -> web.Response:
        room, _ = await self._find_room(request)
        return web.json_response(describe_open_call(room))

    async def _update_room(self, request: web.Request) -> web.Response:
        require_host(self._authenticator, request)
        fields = await parse_body(request, _RoomFields)
        room, _ = await self._find_room(request)
        if (fields.starts_at_s or 0) >= room.expires_s:
            raise web.HTTPBadRequest(text="starts_at_s is after this call's links expire: create a new call.")
        await room.update_settings(**fields.model_dump(exclude_unset=True))
        return web.json_response(describe_open_call(room))

    async def _close_room(self, request: web.Request) -> web.Response:
        operator = require_operator(self._authenticator, request)
        if not await self._rooms.is_closed(room_id := request.match_info["room"]):
            await self._find_room(request)
        if not await self._rooms.close_room(room_id, operator.name):
            raise web.HTTPServiceUnavailable(text=UNSAVED_CLOSURE, headers={"Retry-After": "5"})
        return web.Response(status=204)

    async def _post_link(self, request: web.Request) -> web.Response:
        require_host(self._authenticator, request)
        body = await parse_body(request, _NewLink)
        room, principal = await self._find_room(request)
        if body.role is Role.HOST and not principal.operator:
            raise web.HTTPForbidden(text="Only an operator can create a host's link.")
        expires_s = math.ceil(min(room.expires_s, principal.expires_s, time.time() + body.hours * 3600))
        link = self._create_link(room, body.role, expires_s, principal.operator)
        return web.json_response({"role": body.role, "expires_s": expires_s, **link}, status=201)

    async def _stream_room_events(self, request: web.Request) -> web.StreamResponse:
        room, _ = await self._find_room(request)
        return await sse.stream_events(
            request, self._publisher, room.id, lambda: require_host(self._authenticator, request)
        )

    async def _stream_all_events(self, request: web.Request) -> web.StreamResponse:
        return await sse.stream_events(
            request, self._publisher, None, lambda: require_operator(self._authenticator, request)
        )

    async def _start_challenge(self, request: web.Request) -> web.Response:
        require_host(self._authenticator, request)
        body = await parse_body(request, _NewChallenge)
        room, _ = await self._find_room(request)
        if body.participant not in room.participants:
            raise web.HTTPNotFound(text="Nobody in this call has that id.")
        try:
            room.challenges.start(body.participant)
        except CallguardError as error:
            raise web.HTTPConflict(text=str(error)) from None
        return web.json_response(room.challenges.describe_challenge(), status=202)

    async def _stop_challenge(self, request: web.Request) -> web.Response:
        room, _ = await self._find_room(request)
        room.challenges.stop()
        return web.Response(status=204)

    async def _admit_or_remove(self, request: web.Request) -> web.Response:
        room, principal = await self._find_room(request)
        if not room.find_participant(participant_id := request.match_info["participant"]):
            raise web.HTTPNotFound(text="Nobody in this room has that id.")
        try:
            (room.admit if request.method == "POST" else room.remove)(participant_id, principal.actor)
        except CallguardError as error:
            raise web.HTTPConflict(text=str(error)) from None
        return web.Response(status=204)

    async def _find_room(self, request: web.Request) -> tuple[Room, Principal]:
        """Return the open room in the path of `request`, and the host or operator who sent it."""
        principal = require_host(self._authenticator, request)
        if room := await self._rooms.find_room(room_id := request.match_info["room"]):
            return room, principal
        if await self._rooms.is_closed(room_id):
            raise web.HTTPGone(text=CLOSED.reason)
        raise web.HTTPNotFound(text="There is no such room, or its links have expired.")

    def _create_link(self, room: Room, role: Role, expires_s: int, issuer: Operator | None = None) -> Json:
        """Return `url` and `token` for `role`. A host's link is void once the key of `issuer` is revoked."""
        issuer_id = issuer.id if issuer and role is Role.HOST else None
        token = self._rooms.tokens.create_token(room.id, role, expires_s, issuer_id)
        url = self._url / _PROTOCOLS[role] / room.id if role in _PROTOCOLS else self._url.with_fragment(token)
        return {"url": str(url), "token": token}

    def _create_endpoints(self, room: Room, expires_s: int) -> Json:
        return {protocol: self._create_link(room, role, expires_s) for role, protocol in _PROTOCOLS.items()}
