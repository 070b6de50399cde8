"""WHIP (RFC 9725) and WHEP: publishing to a room, and subscribing to one of its streams, with one HTTP request."""

import asyncio
import secrets
from dataclasses import dataclass

from aiohttp import hdrs, web
from pydantic import TypeAdapter, ValidationError

from callguard.relay.auth.tokens import Role, TokenClaims
from callguard.relay.auth.turn import create_ice_servers
from callguard.relay.http.middleware import create_unauthorized_error, get_bearer_token, get_local_address
from callguard.relay.messages import INVALID_NAME, AccessDeniedError, Name
from callguard.relay.rooms.participant import Participant, derive_id
from callguard.relay.rooms.registry import RoomRegistry
from callguard.relay.rooms.room import Room
from callguard.rtc.sdp import BadOfferError
from callguard.rtc.transport import Transport

SDP = "application/sdp"
TRICKLE = "application/trickle-ice-sdpfrag"
_ROLES = {"whip": Role.SENDER, "whep": Role.VIEWER}
_NAME: TypeAdapter[str] = TypeAdapter(Name)


@dataclass(frozen=True)
class _WhipSession:
    claims: TokenClaims
    transport: Transport
    task: asyncio.Task[None]


class WhipApi:
    """A token is one participant, visible to everyone in its room. Reusing it replaces the previous connection."""

    def __init__(self, rooms: RoomRegistry) -> None:
        self._rooms = rooms
        self._sessions: dict[str, _WhipSession] = {}

    def get_routes(self) -> list[web.RouteDef]:
        endpoint = "/{protocol:whip|whep}/{room}"
        session = endpoint + "/{session}"
        return [
            web.post(endpoint, self._create_session),
            web.delete(session, self._delete_session),
            web.patch(session, self._accept_candidates),
            *(route(path, self._get_options) for route in (web.options, web.get) for path in (endpoint, session)),
        ]

    async def _authorize(self, request: web.Request) -> tuple[Room, TokenClaims]:
        try:
            room, claims = await self._rooms.authorize_token(get_bearer_token(request))
        except AccessDeniedError as error:
            raise create_unauthorized_error(str(error)) from None
        if (claims.room, claims.role) != (request.match_info["room"], _ROLES[request.match_info["protocol"]]):
            raise web.HTTPForbidden(text="This token is for another room, or another use.")
        return room, claims

    async def _get_options(self, request: web.Request) -> web.Response:
        """A CORS preflight has no token. A request with one also receives the TURN servers."""
        response = web.Response(status=200 if request.method == hdrs.METH_OPTIONS else 204)
        response.headers["Accept-Post"] = SDP
        if hdrs.AUTHORIZATION in request.headers:
            self._add_turn_links(response, (await self._authorize(request))[1])
        return response

    async def _create_session(self, request: web.Request) -> web.Response:
        room, claims = await self._authorize(request)
        if request.content_type != SDP:
            raise web.HTTPUnsupportedMediaType(text=f"The offer must be sent as {SDP}.")
        sdp = (await request.read()).decode(errors="replace")
        try:
            name = _NAME.validate_python(request.query.get("name", f"{request.match_info['protocol'].upper()} client"))
        except ValidationError:
            raise web.HTTPBadRequest(text=INVALID_NAME) from None
        stream = _find_stream(room, request.query.get("of")) if claims.role is Role.VIEWER else None
        try:
            self._rooms.join(room, participant := Participant(derive_id(claims.role, claims.id), name, claims.role))
            try:
                answer, transport = await _negotiate(room, participant, stream, sdp, request)
            except BaseException:
                room.leave(participant)
                raise
        except AccessDeniedError as error:
            if error.code == "stopped":
                raise
            raise web.HTTPForbidden(text=str(error)) from None
        except BadOfferError as error:
            raise web.HTTPBadRequest(text=str(error)) from None

        key = secrets.token_hex(16)

        async def remove_when_closed() -> None:
            await transport.wait_closed()
            del self._sessions[key]
            room.leave(participant)

        self._sessions[key] = _WhipSession(claims, transport, asyncio.create_task(remove_when_closed()))
        headers = {"Location": f"{request.path}/{key}", "ETag": f'"{key}"'}
        response = web.Response(status=201, body=answer.encode(), content_type=SDP, headers=headers)
        self._add_turn_links(response, claims)
        return response

    async def _delete_session(self, request: web.Request) -> web.Response:
        session = await self._get_session(request)
        session.transport.close()
        await asyncio.shield(session.task)
        return web.Response()

    async def _accept_candidates(self, request: web.Request) -> web.Response:
        """Candidates are ignored: the relay learns a peer's address from its ICE checks."""
        await self._get_session(request)
        if request.content_type != TRICKLE:
            raise web.HTTPUnsupportedMediaType(text=f"Candidates must be sent as {TRICKLE}.")
        if request.headers.get(hdrs.IF_MATCH, "").strip('"') == "*":
            raise web.HTTPUnprocessableEntity(text="The relay does not restart ICE: make a new session.")
        return web.Response(status=204)

    async def _get_session(self, request: web.Request) -> _WhipSession:
        claims = (await self._authorize(request))[1]
        session = self._sessions.get(request.match_info["session"])
        if session is None or session.claims != claims:
            raise web.HTTPNotFound(text="That session has ended.")
        return session

    def _add_turn_links(self, response: web.Response, claims: TokenClaims) -> None:
        for server in create_ice_servers(self._rooms.settings, claims.id):
            link = '<{urls}>; rel="ice-server"; username="{username}"; credential="{credential}"'.format(**server)
            response.headers.add(hdrs.LINK, link + '; credential-type="password"')


def _find_stream(room: Room, name: str | None) -> str:
    """Return the stream of the participant `name` or, if `name` is None, of the first who is not a host."""
    for participant in room.participants.values():
        if (participant.name == name if name else participant.role is not Role.HOST) and (
            stream := participant.get_public_fields()["stream"]
        ):
            return str(stream)
    raise web.HTTPConflict(text="There is no such stream yet.", headers={hdrs.RETRY_AFTER: "2"})


async def _negotiate(
    room: Room, participant: Participant, stream: str | None, sdp: str, request: web.Request
) -> tuple[str, Transport]:
    address = get_local_address(request)
    if stream:
        room.media.set_devices(participant, microphone=False, camera=False)
        return await room.media.subscribe(participant, stream, sdp, address), participant.subscriptions[
            stream
        ].transport
    answer = await room.media.publish(participant, "camera", sdp, address)
    return answer, participant.publications["camera"].transport
