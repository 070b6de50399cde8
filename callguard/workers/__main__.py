"""The entry point of a local worker process, which exchanges messages over its standard input and output."""

import os
import queue
import threading
from contextlib import suppress
from typing import Any

from callguard.workers.protocol import read_message, serialize_message
from callguard.workers.roles import lower_priority, serve_role


class _ParentConnection:
    """Moves the pipes to private descriptors, which neither libraries nor subprocesses inherit.

    On Windows, a blocked read on descriptor 0 deadlocks the first import of NumPy (numpy issue 24290).
    """

    def __init__(self) -> None:
        self.input, self._output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        with open(os.devnull, "rb") as null:  # noqa: PTH123
            os.dup2(null.fileno(), 0)
        os.dup2(2, 1)
        self._messages: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def read_input(self) -> None:
        """Queue requests, and exit when the pipe closes, so that the worker never outlives its parent."""
        try:
            while True:
                self._messages.put(read_message(self.input))
        finally:
            os._exit(0)

    def send(self, message: object) -> None:
        try:
            self._output.write(serialize_message(message))
            self._output.flush()
        except OSError:
            os._exit(0)

    def receive(self) -> Any:
        return self._messages.get()

    def receive_pending(self, timeout_s: float) -> list[Any]:
        with suppress(queue.Empty):
            return [self._messages.get(timeout=timeout_s), *(self.receive() for _ in range(self._messages.qsize()))]
        return []


if __name__ == "__main__":
    connection = _ParentConnection()
    with suppress(ConnectionResetError):
        setup = read_message(connection.input)
        lower_priority(setup.niceness)
        threading.Thread(target=connection.read_input, daemon=True).start()
        serve_role(setup, connection)
    os._exit(1)  # Interpreter shutdown would wait for the reader thread's lock on the input.
