"""HTTPS, proxy and port settings."""

import socket
import ssl

import aiohttp
import pytest
import trustme

from callguard.errors import CallguardError
from callguard.relay.auth.tokens import Role
from callguard.relay.http.middleware import REQUEST_BURST
from callguard.relay.server import Settings, serve
from callguard.rtc.ports import open_socket
from tests.relay.peers import PeerClient, encode_clip

pytestmark = pytest.mark.slow


@pytest.fixture
def authority(tmp_path):
    authority = trustme.CA()
    certificate = authority.issue_cert("localhost", "127.0.0.1")
    certificate.private_key_pem.write_to_path(tmp_path / "privkey.pem")
    certificate.cert_chain_pems[0].write_to_path(tmp_path / "fullchain.pem")
    return authority


@pytest.mark.parametrize("host", ["0.0.0.0", "10.77.0.1"])
def test_plain_http_beyond_loopback_is_refused(callguard, host):
    relay = callguard("relay", "--host", host)
    relay.expect(f"^callguard: Plain HTTP on {host} would expose")
    assert relay.process.wait(20) == 2


async def test_a_call_over_https_with_the_operators_certificate(authority, tmp_path, green_model):
    authority.configure_trust(trust := ssl.create_default_context())
    files = {"certificate": tmp_path / "fullchain.pem", "private_key": tmp_path / "privkey.pem"}
    async with serve(Settings(model=green_model, workers=1, **files), lambda *_: None) as relay:
        assert relay.url.scheme == "https"
        async with PeerClient(relay.create_link(relay.rooms.create_room(), Role.HOST), "Hana", ssl=trust) as host:
            await host.publish(encode_clip())
            await (await host.subscribe("Hana")).wait_for_frames()


async def test_requests_are_limited_by_the_address_that_the_proxy_saw(green_model):
    settings = Settings(model=green_model, workers=1, behind_proxy=True, url="https://calls.test", announce="127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as free_socket:
        port = free_socket.getsockname()[1]
    async with serve(settings.model_copy(update={"port": port}), lambda *_: None), aiohttp.ClientSession() as session:

        async def get_status(forwarded):
            headers = {"X-Forwarded-For": forwarded, "Host": "calls.test", "Origin": "https://calls.test"}
            async with session.get(f"http://127.0.0.1:{port}/healthz", headers=headers) as response:
                return response.status

        statuses = [await get_status(f"claim {number}, 192.0.2.1") for number in range(2 * REQUEST_BURST)]
        assert set(statuses[:REQUEST_BURST]) == {200} and 429 in statuses
        assert await get_status("192.0.2.2") == 200


def test_a_full_range_of_ports_gives_a_one_line_error():
    with open_socket("127.0.0.1") as occupied_socket, pytest.raises(CallguardError, match="ports for media is in use"):
        open_socket("127.0.0.1", (occupied_socket.getsockname()[1],) * 2)
