import time

import pytest

from callguard.workers import watchdog
from callguard.workers.protocol import Heartbeat
from tests.waiting import wait_until_sync


class RecordingConnection:
    def __init__(self):
        self.messages, self.is_closed = [], False

    def send(self, message):
        if self.is_closed:
            raise ConnectionResetError
        self.messages.append(message)


class FakeTime:
    """Replaces the `time` module. `tick_count` counts the watchdog's polls."""

    wall_s = cpu_s = tick_count = 0

    def monotonic(self):
        return self.wall_s

    def process_time(self):
        return self.cpu_s

    def sleep(self, _):
        self.tick_count += 1
        time.sleep(0.001)


@pytest.mark.parametrize(("wall_s", "cpu_s", "is_starved"), [(8, 1, True), (4, 4, False), (31, 0, False)])
def test_heartbeats_continue_for_a_starved_loop_but_not_for_a_spinning_or_blocked_one(
    monkeypatch, wall_s, cpu_s, is_starved
):
    fake_time, connection = FakeTime(), RecordingConnection()
    monkeypatch.setattr(watchdog, "time", fake_time)
    watchdog.WatchdogConnection(connection)
    fake_time.cpu_s, fake_time.wall_s = cpu_s, wall_s
    start_count = fake_time.tick_count
    wait_until_sync(lambda: fake_time.tick_count > start_count + 3)
    assert (Heartbeat() in connection.messages) == is_starved
    connection.is_closed = True
