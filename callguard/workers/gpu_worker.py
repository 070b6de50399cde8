"""The process that runs the small model on the GPU for all local workers, and their scorer that calls it.

One CUDA context replaces one per worker, and crops that arrive together are scored as one batch. Workers connect
directly, so that crops do not pass through the relay. The messages are raw arrays.
"""

import math
import queue
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Client, Listener, wait
from pathlib import Path
from typing import Any

import numpy as np

from callguard.inference.factory import open_scorer
from callguard.inference.model import Model
from callguard.inference.scorer import Crops, Logits, Scorer
from callguard.workers.protocol import HEARTBEAT_INTERVAL_S, Connection, Heartbeat, WorkerSetup

REPLY_TIMEOUT_S = 1.0
RECONNECT_INTERVAL_S = 2.0


def serve(setup: WorkerSetup, connection: Connection) -> None:
    """Load the small model of `setup`, then score crops from the clients of `setup.gpu_address`."""
    new_clients: queue.SimpleQueue[Any] = queue.SimpleQueue()
    clients: list[Any] = []
    with open_scorer(setup.models.small, setup.backend) as scorer:
        with suppress(OSError):  # Removes the socket file of a killed predecessor. A Windows pipe leaves none.
            Path(str(setup.gpu_address)).unlink()
        listener = Listener(setup.gpu_address, backlog=64)

        def accept_clients() -> None:
            while True:
                new_clients.put(listener.accept())

        threading.Thread(target=accept_clients, daemon=True).start()
        heartbeat_s = -math.inf
        while True:
            if time.monotonic() - heartbeat_s >= HEARTBEAT_INTERVAL_S:
                heartbeat_s = time.monotonic()
                connection.send(Heartbeat())
            with suppress(queue.Empty):
                clients.append(new_clients.get(block=not clients, timeout=HEARTBEAT_INTERVAL_S))
            if clients:
                score_pending(scorer, clients, HEARTBEAT_INTERVAL_S)


def score_pending(scorer: Scorer, clients: list[Any], timeout_s: float) -> None:
    """Wait up to `timeout_s` for requests from `clients`, and answer them with one batch. Closed ones are removed."""
    size_px, requests = scorer.model.card.crop.size_px, {}
    ready_clients: list[Any] = wait(clients, timeout_s)
    for client in ready_clients:
        try:
            requests[client] = np.frombuffer(client.recv_bytes(), np.uint8).reshape(-1, size_px, size_px, 3)
        except (EOFError, OSError):
            clients.remove(client)
            client.close()
    if requests:
        rows, start = scorer.score(np.concatenate(list(requests.values()))).rows.astype(np.float32), 0
        for client, crops in requests.items():
            with suppress(OSError):
                client.send_bytes(rows[:, start : start + len(crops)].tobytes())
            start += len(crops)


class SharedGpuScorer(Scorer):
    """Scores through the GPU process at `address`, and on the CPU while that is loading or has failed."""

    def __init__(self, address: str, model: Model) -> None:
        super().__init__(model)
        self._address, self._cpu = address, open_scorer(model, "openvino")
        self._client: Any = None
        self._connect_s = -math.inf

    @property
    def is_accelerated(self) -> bool:
        return self._client is not None

    @property
    def description(self) -> str:
        return "the shared GPU process" if self._client else self._cpu.description

    def _run(self, crops: Crops) -> Logits:
        if self._client or time.monotonic() - self._connect_s >= RECONNECT_INTERVAL_S:
            with suppress(EOFError, OSError):
                self._client = self._client or Client(self._address)
                self._client.send_bytes(crops.tobytes())
                if self._client.poll(REPLY_TIMEOUT_S):
                    return np.frombuffer(self._client.recv_bytes(), np.float32).reshape(-1, len(crops))
            self._disconnect()  # A late reply must not be taken for that of the next batch.
        return self._cpu.score(crops).rows

    def _disconnect(self) -> None:
        if self._client:
            self._client.close()
        self._client, self._connect_s = None, time.monotonic()

    def close(self) -> None:
        self._disconnect()
        self._cpu.close()
