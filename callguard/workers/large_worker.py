"""The loop of the worker that runs the large model for all streams of a guard or pool."""

import numpy as np

from callguard.inference.factory import open_scorer
from callguard.workers.process_transport import get_usable_core_count
from callguard.workers.protocol import Connection, Heartbeat, ScoreReply, ScoreRequest, WorkerSetup

MAX_THREAD_COUNT = 8


def serve(setup: WorkerSetup, connection: Connection) -> None:
    """Load the large model of `setup`, then score each batch from `connection`, on up to half of the cores."""
    model, thread_count = setup.models.primary, min(max(get_usable_core_count() // 2, 1), MAX_THREAD_COUNT)
    size_px = model.card.crop.size_px
    with open_scorer(model, setup.backend, thread_count) as scorer:
        connection.send(Heartbeat())
        while True:
            request: ScoreRequest = connection.receive()
            crops = np.frombuffer(b"".join(request.crops), np.uint8).reshape(-1, size_px, size_px, 3)
            connection.send(ScoreReply(scorer.score(crops).logits.tolist(), scorer.is_accelerated))
