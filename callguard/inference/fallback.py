"""The `auto` back end: the CPU at once, the GPU when it is ready, and the CPU again if the GPU fails."""

import logging
import threading
from collections.abc import Callable

from callguard.inference.scorer import Crops, Logits, Scorer

log = logging.getLogger(__name__)


class FallbackScorer(Scorer):
    """Scores with `cpu` while `open_gpu` runs on a thread. `open_gpu` must abort when its event argument is set."""

    def __init__(self, cpu: Scorer, open_gpu: Callable[[threading.Event], Scorer]) -> None:
        super().__init__(cpu.model)
        self._cpu = cpu
        self._gpu: Scorer | None = None
        self._closing = threading.Event()
        self.gpu_error: str | None = None
        """The reason that the GPU is not in use, once it is known."""
        self._open_thread = threading.Thread(target=self._open_gpu, args=(open_gpu,), name="open-gpu", daemon=True)
        self._open_thread.start()

    @property
    def description(self) -> str:
        return (self._gpu or self._cpu).description

    @property
    def is_accelerated(self) -> bool:
        return self._gpu is not None

    def wait_for_gpu(self) -> None:
        """Block until the GPU is ready or has failed."""
        self._open_thread.join()

    def _open_gpu(self, open_gpu: Callable[[threading.Event], Scorer]) -> None:
        try:
            self._gpu = open_gpu(self._closing)
        except Exception as error:  # No exception from NVIDIA's libraries may stop the analysis.
            if not self._closing.is_set():
                self._report_error(error)

    def _report_error(self, error: Exception) -> None:
        self.gpu_error = str(error)
        log.warning("Scoring on the CPU. %s", error)

    def _run(self, crops: Crops) -> Logits:
        if gpu := self._gpu:
            try:
                return gpu.score(crops).rows
            except Exception as error:
                self._gpu = None
                self._report_error(error)
                gpu.close()
        return self._cpu.score(crops).rows

    def close(self) -> None:
        self._closing.set()
        self.wait_for_gpu()
        if self._gpu:
            self._gpu.close()
        self._cpu.close()
