"""The shared GPU process, with the CPU back end in place of TensorRT."""

import asyncio
import multiprocessing
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest

from callguard import CallguardError, FrameChecked, GuardPool, State, WarningChanged
from callguard.workers import gpu_service
from callguard.workers.gpu_worker import score_pending
from tests.workers.test_pool import FAKE, Sender


def test_pending_requests_form_one_batch_and_each_client_gets_its_own_scores(scorer, monkeypatch):
    server_ends, client_ends = zip(*(multiprocessing.Pipe() for _ in range(4)), strict=True)
    greens = [[10], [], [0, 5]]
    crops = [np.zeros((len(values), 192, 192, 3), np.uint8) for values in greens]
    for batch, values in zip(crops, greens, strict=True):
        batch[..., 1] = np.reshape(values, (-1, 1, 1))
    requests = {client_ends[0]: crops[0], client_ends[2]: crops[2]}
    expected = {client: scorer.score(batch).rows.tobytes() for client, batch in requests.items()}
    client_ends[3].close()

    with ThreadPoolExecutor(2) as executor:
        for client, batch in requests.items():
            executor.submit(client.send_bytes, batch.tobytes())
        assert server_ends[0].poll(60) and server_ends[2].poll(60)
        batch_sizes, score, clients = [], scorer.score, list(server_ends)
        monkeypatch.setattr(scorer, "score", lambda batch: batch_sizes.append(len(batch)) or score(batch))
        score_pending(scorer, clients, 0)

    assert batch_sizes == [3] and clients == list(server_ends[:3]) and not client_ends[1].poll()
    assert {client: client.recv_bytes() for client in requests} == expected


@pytest.mark.slow
async def test_workers_share_the_process_and_use_the_cpu_if_it_dies(green_model, monkeypatch, caplog):
    monkeypatch.setattr(gpu_service, "GPU_BACKEND", "openvino")
    async with GuardPool(green_model, "tensorrt", workers=1) as pool:
        address, sender = pool._pool.setup.gpu_address, Sender(pool)
        await sender.send_until(WarningChanged, FAKE)
        pids = [
            child.pid
            for child in psutil.Process().children()
            for connection in child.net_connections("unix")
            if connection.laddr == address
        ]
        assert len(pids) == 2 and pids[0] == pids[1], "the listener and one worker's connection"

        os.kill(pids[0], signal.SIGKILL)
        checked = await sender.send_until(FrameChecked, FAKE, lambda _: "Scoring on the CPU" in caplog.text)
        assert checked.faces[0].state is State.SUSPECT and pool.worker_failures == 0
    assert not await asyncio.to_thread(Path(address).parent.exists)


@pytest.mark.slow
async def test_the_tensorrt_back_end_raises_the_gpu_error(green_model, monkeypatch):
    monkeypatch.setattr(gpu_service, "GPU_BACKEND", "missing")
    with pytest.raises(CallguardError, match="no back end named missing"):
        await GuardPool(green_model, "tensorrt").__aenter__()
