"""Validation of request bodies and query strings."""

from collections.abc import Callable
from typing import TypeVar

from aiohttp import web
from pydantic import BaseModel, ConfigDict, ValidationError

from callguard.relay.messages import INVALID_TEXT

ModelT = TypeVar("ModelT", bound=BaseModel)


class RequestBody(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)


async def parse_body(request: web.Request, model: type[ModelT]) -> ModelT:
    """Return the JSON body of `request` as `model`, or raise 400. An empty body counts as an empty object."""
    body = await request.read()
    return _validate(lambda: model.model_validate_json(body or b"{}"))


def parse_query(request: web.Request, model: type[ModelT]) -> ModelT:
    """Return the query string of `request` as `model`, or raise 400."""
    return _validate(lambda: model.model_validate(dict(request.query)))


def _validate(parse: Callable[[], ModelT]) -> ModelT:
    try:
        return parse()
    except ValidationError as error:
        first = error.errors()[0]
        location = [str(part) for part in first["loc"]]
        if first["type"].startswith("string_") and location[0] in INVALID_TEXT:
            raise web.HTTPBadRequest(text=INVALID_TEXT[location[0]]) from None
        raise web.HTTPBadRequest(text=": ".join([*location, first["msg"]]) + ".") from None
