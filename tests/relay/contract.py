"""A client that validates every request and response against the relay's OpenAPI description."""

import asyncio
import contextlib
import json
import re

import aiohttp
import yaml
from jsonschema import Draft202012Validator

from callguard.relay.http.rest_api import OPENAPI_PATH
from tests.relay.conftest import OPERATOR_KEY
from tests.waiting import wait_until

SPEC = yaml.safe_load(OPENAPI_PATH.read_text())


def forbid_extra_keys(node):
    """Return `node` with `additionalProperties: false`, so that a key that the description omits fails."""
    if isinstance(node, list):
        return [forbid_extra_keys(each) for each in node]
    if not isinstance(node, dict):
        return node
    restriction = {"additionalProperties": False} if "properties" in node else {}
    return restriction | {key: forbid_extra_keys(value) for key, value in node.items()}


COMPONENTS = forbid_extra_keys(SPEC["components"])


def validate_schema(value, schema):
    schema = {"$ref": f"#/components/schemas/{schema}"} if isinstance(schema, str) else forbid_extra_keys(schema)
    checker = Draft202012Validator.FORMAT_CHECKER
    Draft202012Validator(schema | {"components": COMPONENTS}, format_checker=checker).validate(value)
    return value


def find_operation(method, path):
    [item] = [item for name, item in SPEC["paths"].items() if re.fullmatch(re.sub(r"\{\w+}", "[^/]+", name), path)]
    return item[method.lower()]


def _get_response_schema(response):
    """Return the schema of `response`, or None if it must have no body."""
    described = find_operation(response.method, response.url.path)["responses"][str(response.status)]
    if "$ref" in described:
        described = SPEC["components"]["responses"][described["$ref"].rpartition("/")[2]]
    return described["content"][response.content_type]["schema"] if "content" in described else None


class ApiClient:
    def __init__(self, url, key=OPERATOR_KEY):
        self._url, self._headers = url, {"Authorization": f"Bearer {key}"}

    async def __call__(self, status, method, path, body=None, headers=None, query=None):
        """Assert that the response has `status`, and return its body."""
        headers = self._headers | (headers or {})
        async with aiohttp.request(
            method, self._url.with_path(path), json=body, headers=headers, params=query
        ) as response:
            text = await response.text()
        assert response.status == status, text
        if body is not None and status < 300:
            validate_schema(body, find_operation(method, path)["requestBody"]["content"]["application/json"]["schema"])
        if (schema := _get_response_schema(response)) is None:
            assert not text
            return None
        return validate_schema(json.loads(text) if response.content_type == "application/json" else text, schema)

    @contextlib.asynccontextmanager
    async def subscribe(self, path, after=None, **query):
        headers = self._headers | ({"Last-Event-ID": after} if after else {})
        async with aiohttp.request("GET", self._url.with_path(path), params=query, headers=headers) as response:
            assert response.status == 200
            events = EventStream(response)
            try:
                yield events
            finally:
                events.reader.cancel()
                with contextlib.suppress(asyncio.CancelledError, aiohttp.ClientError):
                    await events.reader


class EventStream(list):
    def __init__(self, response):
        self.reader = asyncio.create_task(self._read(response))

    async def _read(self, response):
        schema = _get_response_schema(response)
        while block := await response.content.readuntil(b"\n\n"):
            if fields := dict(re.findall(r"^(\w+): (.*)$", block.decode(), re.MULTILINE)):
                event = validate_schema(json.loads(fields["data"]), schema)
                assert (fields["event"], fields.get("id")) == (event["type"], event["data"].get("id"))
                self.append(event)

    async def wait_for_event(self, kind):
        await wait_until(lambda: self.reader.done() or any(event["type"] == kind for event in self))
        if self.reader.done():
            self.reader.result()
        return next(event for event in self if event["type"] == kind)
