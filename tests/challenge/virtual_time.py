"""A virtual clock for the running event loop."""

import asyncio

import pytest

STEP_S = 0.05


class VirtualClock:
    def __init__(self, start_s):
        self.time_s = start_s

    async def advance(self, duration_s, on_step=lambda: None):
        """Advance by `duration_s` in steps of `STEP_S`. Each step runs the timers that are due, then `on_step`."""
        for _ in range(round(duration_s / STEP_S)):
            self.time_s += STEP_S
            for _ in range(4):
                await asyncio.sleep(0)
            on_step()


@pytest.fixture
async def clock():
    """Stop the loop's clock, so that timers fire only in `clock.advance`."""
    loop = asyncio.get_running_loop()
    virtual_clock = VirtualClock(loop.time())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loop, "time", lambda: virtual_clock.time_s)
        yield virtual_clock
