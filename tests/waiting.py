"""Polling for a condition, so that no test depends on a fixed sleep."""

import asyncio
import inspect
import time

TIMEOUT_S = 60
POLL_INTERVAL_S = 0.02


async def wait_until(condition, timeout_s=TIMEOUT_S, *, describe=None):
    """Return the first truthy result of `condition()`, which may be a coroutine function.

    Raises `TimeoutError` after `timeout_s`, with the text that `describe()` returns.
    """
    deadline_s = time.monotonic() + timeout_s
    while True:
        result = condition()
        if result := await result if inspect.isawaitable(result) else result:
            return result
        _check_deadline(deadline_s, condition, describe)
        await asyncio.sleep(POLL_INTERVAL_S)


def wait_until_sync(condition, timeout_s=TIMEOUT_S, *, describe=None, sleep=time.sleep):
    """The blocking form of `wait_until`. `sleep(seconds)` runs between polls."""
    deadline_s = time.monotonic() + timeout_s
    while not (result := condition()):
        _check_deadline(deadline_s, condition, describe)
        sleep(POLL_INTERVAL_S)
    return result


def _check_deadline(deadline_s, condition, describe):
    if time.monotonic() > deadline_s:
        raise TimeoutError(describe() if describe else f"{condition} did not become true")
