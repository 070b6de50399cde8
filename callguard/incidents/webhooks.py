"""At-least-once delivery of incidents to the operator's receivers. Each stays in the log's outbox until delivered."""

import asyncio
import hashlib
import logging
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from http import HTTPStatus
from typing import Self

import aiohttp
from tenacity import AsyncRetrying, retry_if_not_result, wait_exponential, wait_random
from yarl import URL

from callguard.errors import CallguardError
from callguard.incidents.incident import SECONDS_PER_DAY, Incident, get_id_timestamp
from callguard.incidents.signing import create_signed_headers
from callguard.incidents.store import IncidentStore
from callguard.incidents.writer import Change, IncidentWriter

logger = logging.getLogger(__name__)

INITIAL_BACKOFF_S = 1.0
MAX_BACKOFF_S = 600.0
DELIVERY_TIMEOUT_S = 3 * SECONDS_PER_DAY
REQUEST_TIMEOUT_S = 15.0
MAX_CONCURRENT_REQUESTS = 8
MAX_PENDING_DELIVERIES = 10_000


class _Receiver:
    def __init__(self, url: str) -> None:
        self.url = URL(url, encoded=True)
        # The path and query of a URL often hold a secret, so only its hash is stored and only its origin is logged.
        self.id, self.origin = hashlib.sha256(url.encode()).hexdigest()[:16], str(self.url.origin())
        self.semaphore = asyncio.Semaphore(MAX_CONCURRENT_REQUESTS)
        self.deliveries: set[asyncio.Task[None]] = set()
        self.is_failing = False


class WebhookSender:
    """An async context manager, which on entry resumes the outbox. No delivery depends on another's success."""

    def __init__(self, writer: IncidentWriter, urls: Sequence[str], key: bytes) -> None:
        self.outcomes: Counter[str] = Counter(delivered=0, failed=0, abandoned=0)
        self._writer, self._key = writer, key
        self._is_stopped = False
        self._receivers = {receiver.id: receiver for receiver in map(_Receiver, urls)}

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"Content-Type": "application/json", "User-Agent": "callguard"},
            timeout=aiohttp.ClientTimeout(REQUEST_TIMEOUT_S),
        )
        with suppress(CallguardError):  # The writer has logged the cause, and the outbox waits for the next start.
            for incident_id, receiver_id, body in await self._writer.read(IncidentStore.list_pending_webhooks):
                if receiver_id in self._receivers:
                    self._start_delivery(self._receivers[receiver_id], incident_id, body)
        return self

    async def __aexit__(self, *_: object) -> None:
        tasks = [task for receiver in self._receivers.values() for task in receiver.deliveries]
        self._is_stopped = True
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._session.close()

    @property
    def pending_count(self) -> int:
        return sum(len(receiver.deliveries) for receiver in self._receivers.values())

    def enqueue(self, store: IncidentStore, incident: Incident) -> None:
        """Add `incident` to the outbox of `store`, once for each receiver."""
        expires_s = get_id_timestamp(incident.id) + DELIVERY_TIMEOUT_S
        for receiver_id in self._receivers:
            store.enqueue_webhook(incident.id, receiver_id, expires_s, incident.serialize())

    def send(self, incident: Incident, change: Change) -> None:
        """Start delivering `incident`. `change` is the write that enqueues it."""
        for receiver in self._receivers.values():
            self._start_delivery(receiver, incident.id, incident.serialize(), change)

    async def drain(self) -> None:
        """Wait until each receiver has no pending delivery or is failing."""
        for receiver in self._receivers.values():
            while receiver.deliveries and not receiver.is_failing:
                await asyncio.wait(receiver.deliveries, timeout=0.1)

    def _start_delivery(self, receiver: _Receiver, incident_id: str, body: str, change: Change | None = None) -> None:
        if len(receiver.deliveries) >= MAX_PENDING_DELIVERIES:
            self._log_abandoned(receiver, incident_id, "too many are pending, so it is left for the next start")
        elif not self._is_stopped:
            receiver.deliveries.add(task := asyncio.create_task(self._deliver(receiver, incident_id, body, change)))
            task.add_done_callback(receiver.deliveries.discard)

    async def _deliver(self, receiver: _Receiver, incident_id: str, body: str, change: Change | None) -> None:
        async def attempt_delivery() -> bool:
            """Return whether no further attempt is needed."""
            if time.time() > get_id_timestamp(incident_id) + DELIVERY_TIMEOUT_S:
                self._log_abandoned(receiver, incident_id, "the delivery timeout has passed")
                return True
            async with receiver.semaphore:
                if await self._is_deleted(receiver, incident_id, change):
                    return True
                if not (is_finished := await self._post_webhook(receiver, incident_id, body)):
                    await asyncio.sleep(INITIAL_BACKOFF_S / 4)  # Limits the CPU time of thousands of fast failures.
                return is_finished

        backoff = wait_exponential(INITIAL_BACKOFF_S, MAX_BACKOFF_S) + wait_random(0, INITIAL_BACKOFF_S)
        await AsyncRetrying(wait=backoff, retry=retry_if_not_result(bool))(attempt_delivery)
        self._writer.write(lambda store: store.dequeue_webhook(incident_id, receiver.id))

    async def _is_deleted(self, receiver: _Receiver, incident_id: str, change: Change | None) -> bool:
        """Return whether the webhook is known to have been written to the outbox and then deleted."""
        if self._writer.lost_count or change in self._writer.pending_changes:
            return False
        try:
            return not await self._writer.read(lambda store: store.is_webhook_pending(incident_id, receiver.id))
        except CallguardError:
            return False

    async def _post_webhook(self, receiver: _Receiver, incident_id: str, body: str) -> bool:
        """Return whether the receiver accepted the webhook or refused it permanently."""
        headers = create_signed_headers(self._key, incident_id, int(time.time()), body)
        try:
            async with self._session.post(receiver.url, data=body, headers=headers, allow_redirects=False) as response:
                status, cause = response.status, f"HTTP status {response.status}"
        except aiohttp.ClientConnectorError as error:
            status, cause = 0, str(error)
        except (aiohttp.ClientError, OSError) as error:  # Their messages may contain the URL.
            status, cause = 0, f"no response ({type(error).__name__})"
        if status == HTTPStatus.GONE:
            self._log_abandoned(receiver, incident_id, cause)
            return True
        has_failed = not 200 <= status < 300
        self.outcomes["failed" if has_failed else "delivered"] += 1
        if has_failed != receiver.is_failing:
            receiver.is_failing = has_failed
            text = f"are failing, and will be retried: {cause}" if has_failed else "are being delivered again"
            logger.warning("Webhooks to %s %s.", receiver.origin, text, extra={"receiver": receiver.origin})
        return not has_failed

    def _log_abandoned(self, receiver: _Receiver, incident_id: str, cause: str) -> None:
        self.outcomes["abandoned"] += 1
        fields = {"receiver": receiver.origin, "id": incident_id}
        logger.error("Webhook %s was not delivered to %s: %s.", incident_id, receiver.origin, cause, extra=fields)
