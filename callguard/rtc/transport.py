"""One encrypted WebRTC connection. Every private name that callguard uses of aiortc and aioice is in this file.

aiortc does the ICE and DTLS handshakes. Media then bypasses its queues and tasks: a packet is decrypted, forwarded and
encrypted again inside the socket's own callback.
"""

import asyncio
import contextlib
import socket
import struct
import time
from collections.abc import Callable, Container
from typing import Any, Protocol

from aioice import Candidate
from aioice.candidate import candidate_foundation, candidate_priority
from aioice.ice import StunProtocol
from aiortc import (
    RTCCertificate,
    RTCDtlsParameters,
    RTCDtlsTransport,
    RTCIceGatherer,
    RTCIceParameters,
    RTCIceTransport,
)
from aiortc.rtp import AnyRtcpPacket, RtcpPacket, is_rtcp

from callguard.rtc.ports import open_local_aliases
from callguard.rtc.sdp import Offer
from callguard.rtc.srtp import MAX_DATAGRAM_BYTES, SrtpCipher
from callguard.token_bucket import TokenBucket

CONNECT_TIMEOUT_S = 20
MAX_READS_PER_CALLBACK = 32
MAX_RECEIVED_BPS = 10_000_000
BURST_S = 4
MIN_PACKET_COST_BYTES = 500
"""Minimum size charged to the rate limit for a packet, because the CPU cost is per packet."""
MAX_SSRCS = 16
MAX_PEER_ADDRESSES = 32
MAX_QUEUED_HANDSHAKE_PACKETS = 64


class TransportHandler(Protocol):
    """The callbacks of a `Transport`. A `ValueError` from `on_rtp` or `on_rtcp` drops that packet."""

    def on_connected(self) -> None: ...
    def on_rtp(self, data: bytes, now_s: float) -> None: ...
    def on_rtcp(self, packet: AnyRtcpPacket) -> None: ...
    def on_closed(self) -> None: ...


def _is_selector_loop() -> bool:
    """Return False for Windows's proactor loop, which posts the next read before it delivers a datagram."""
    return isinstance(asyncio.get_running_loop(), asyncio.SelectorEventLoop)


async def gather_on(gatherer: RTCIceGatherer, sock: socket.socket, protocol: StunProtocol | None = None) -> None:
    """Add `sock` as a host candidate of `gatherer`, instead of aioice's default of every non-loopback address."""
    connection = gatherer._connection
    listener = protocol or StunProtocol(connection)
    host, port = sock.getsockname()[:2]
    listener.local_candidate = Candidate(
        candidate_foundation("host", "udp", host), 1, "udp", candidate_priority(1, "host"), host, port, "host"
    )
    endpoint, _ = await asyncio.get_running_loop().create_datagram_endpoint(lambda: listener, sock=sock)
    # asyncio would allocate 256 KiB for each read. A proactor loop needs that: a longer datagram ends its reading.
    if _is_selector_loop():
        endpoint.max_size = MAX_DATAGRAM_BYTES  # type: ignore[attr-defined]
    connection._protocols.append(listener)
    connection._local_candidates.append(listener.local_candidate)
    connection._local_candidates_start = connection._local_candidates_end = True
    await gatherer.gather()


class _Demultiplexer(StunProtocol):
    """Splits media from STUN and DTLS by the first byte (RFC 7983).

    If `allowed_hosts` is given, datagrams from any other IP address are dropped unparsed.
    """

    def __init__(
        self,
        gatherer: RTCIceGatherer,
        sock: socket.socket,
        on_media: Callable[[bytes], None],
        allowed_hosts: Container[str] | None = None,
    ) -> None:
        super().__init__(gatherer._connection)
        self._socket, self._on_media, self._allowed_hosts = sock, on_media, allowed_hosts
        # Reading the socket directly would overtake a proactor loop's pending read, and reorder packets.
        self._max_extra_reads = MAX_READS_PER_CALLBACK if _is_selector_loop() else 0

    def datagram_received(self, data: bytes | str, addr: tuple[Any, ...]) -> None:
        """Handle `data` and any queued datagrams: an event loop iteration costs more than forwarding a packet."""
        assert isinstance(data, bytes)
        for remaining in range(self._max_extra_reads, -1, -1):
            if self._allowed_hosts is not None and addr[0] not in self._allowed_hosts:
                return
            if data and data[0] >> 6 == 2:
                self._on_media(data)
            elif data and self._is_within_limits(addr):
                with contextlib.suppress(KeyError, struct.error):  # A STUN attribute is missing or truncated.
                    super().datagram_received(data, addr)
            if not remaining or len(data) < MIN_PACKET_COST_BYTES:  # Audio and RTCP do not arrive in bursts.
                return
            try:
                data, addr = self._socket.recvfrom(MAX_DATAGRAM_BYTES)
            except OSError:
                return

    def _is_within_limits(self, addr: tuple[Any, ...]) -> bool:
        """Return whether aioice may handle a datagram from `addr`. It bounds neither its queue nor its candidates."""
        ice = self.receiver
        known = len(ice._remote_candidates) < MAX_PEER_ADDRESSES or ice.is_paired(self, addr[:2])
        return known and ice._queue.qsize() < MAX_QUEUED_HANDSHAKE_PACKETS


def _drop_packet(data: bytes, rtcp: bool) -> bytes:
    """Return b"". Replaces the cipher while there are no SRTP keys."""
    return b""


class Transport:
    """The answering end of a connection.

    It is never given the peer's candidates. It sends only to the source of an authenticated ICE check, so an offer
    cannot direct traffic to a third party.
    """

    def __init__(self, sock: socket.socket, handler: TransportHandler) -> None:
        self._socket = sock
        self._sockets: dict[StunProtocol, socket.socket] = {}
        self._handler = handler
        self.gatherer = RTCIceGatherer(iceServers=[])
        self._ice = RTCIceTransport(self.gatherer)
        self._dtls = RTCDtlsTransport(self._ice, [RTCCertificate.generateCertificate()])
        self._selected_pairs = self.gatherer._connection._nominated
        self._close_requested = asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        self._receive_limit = TokenBucket(MAX_RECEIVED_BPS / 8, BURST_S * MAX_RECEIVED_BPS / 8)
        self._ssrcs: set[bytes] = set()
        self._encrypt = self._decrypt = _drop_packet
        self.connected = False
        self.violation: str | None = None
        """The message of the limit that the peer exceeded, if that closed the connection."""

    async def accept(self, offer: Offer, stream_id: str, announced: str | None) -> str:
        """Start waiting for the peer, and return the SDP answer to `offer`.

        `announced` replaces the socket's address in the answer. Without it, a loopback socket is joined by one on each
        of this machine's addresses, because Firefox pairs no candidate of its own with a loopback one. Those accept
        datagrams from this machine only.
        """
        await self._add_candidate(self._socket)
        if not (announced or offer.has_loopback_candidate):
            aliases = open_local_aliases(self._socket)
            local_hosts = {"127.0.0.1", *(alias.getsockname()[0] for alias in aliases)}
            for alias in aliases:
                await self._add_candidate(alias, local_hosts)
        local = self._dtls.getLocalParameters()
        local.role = "server" if offer.dtls.role == "client" else "client"
        self._dtls._set_role(local.role)
        self._task = asyncio.create_task(self._run(offer.ice, offer.dtls))
        return offer.answer(self.gatherer, local, stream_id, announced)

    async def _add_candidate(self, sock: socket.socket, allowed_hosts: Container[str] | None = None) -> None:
        protocol = _Demultiplexer(self.gatherer, sock, self._receive, allowed_hosts)
        self._sockets[protocol] = sock
        await gather_on(self.gatherer, sock, protocol)

    @property
    def round_trip_s(self) -> float:
        """The round-trip time of the last ICE check, or 0."""
        pair = self._selected_pairs.get(1)
        return (pair and pair.stats.current_round_trip_time) or 0.0

    def send_rtp(self, data: bytes, rtcp: bool = False) -> None:
        if self.connected and (protected := self._encrypt(data, rtcp)):
            try:
                pair = self._selected_pairs[1]
                self._sockets[pair.protocol].sendto(protected, pair.remote_addr)
            except (OSError, KeyError):  # The send buffer is full, or the peer has left: drop the packet.
                return

    def send_rtcp(self, data: bytes) -> None:
        self.send_rtp(data, rtcp=True)

    def close(self) -> None:
        """Stop the media immediately. The DTLS close alert and `TransportHandler.on_closed` follow asynchronously."""
        self.connected = False
        self._close_requested.set()

    async def wait_closed(self) -> None:
        if self._task:
            await asyncio.shield(self._task)

    def _receive(self, data: bytes) -> None:
        # Only authenticated packets count towards the limits, or a third party could get the peer disconnected.
        if not (self.connected and (plaintext := self._decrypt(data, rtcp := is_rtcp(data)))):
            return
        now_s = time.perf_counter()  # On Windows before Python 3.13, `monotonic` has a resolution of 16 ms.
        self._ssrcs.add(data[4:8] if rtcp else data[8:12])
        try:
            if len(self._ssrcs) > MAX_SSRCS:  # libsrtp keeps state for each.
                self._close_for_violation(f"A connection may carry at most {MAX_SSRCS} sources.")
            elif not self._receive_limit.take(
                now_s, len(data) if len(data) > MIN_PACKET_COST_BYTES else MIN_PACKET_COST_BYTES
            ):
                self._close_for_violation(f"A stream may be sent at no more than {MAX_RECEIVED_BPS // 10**6} Mbit/s.")
            elif rtcp:
                for packet in RtcpPacket.parse(plaintext):
                    self._handler.on_rtcp(packet)
            else:
                self._handler.on_rtp(plaintext, now_s)
        except ValueError:
            return

    def _close_for_violation(self, reason: str) -> None:
        self.violation = reason
        self.close()

    async def _run(self, remote_ice: RTCIceParameters, remote_dtls: RTCDtlsParameters) -> None:
        handshake = asyncio.create_task(self._connect(remote_ice, remote_dtls))
        try:
            await self._close_requested.wait()
        finally:
            handshake.cancel()
            await self._dtls.stop()
            await self._ice.stop()
            self._handler.on_closed()
            self._break_reference_cycles()

    def _break_reference_cycles(self) -> None:
        """Free OpenSSL's and libsrtp's memory now, without waiting for a full garbage collection."""
        self._dtls.remove_all_listeners()
        self._sockets.clear()
        self.gatherer._connection._check_list.clear()
        self._encrypt = self._decrypt = _drop_packet
        del self._handler, self._dtls, self._ice, self.gatherer

    async def _connect(self, remote_ice: RTCIceParameters, remote_dtls: RTCDtlsParameters) -> None:
        with contextlib.suppress(TimeoutError, ConnectionError):
            async with asyncio.timeout(CONNECT_TIMEOUT_S):
                await self._ice.start(remote_ice)
                if self._ice.state == "completed":
                    await self._dtls.start(remote_dtls)
        if self._dtls.state != "connected" or self._close_requested.is_set():
            self.close()
            return
        self._encrypt = SrtpCipher(self._dtls._tx_srtp, sending=True).apply
        self._decrypt = SrtpCipher(self._dtls._rx_srtp, sending=False).apply
        self._dtls.on("statechange", self.close)
        self.connected = True
        self._handler.on_connected()
