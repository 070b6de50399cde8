"""Long calls, many calls and failing workers: the relay as a process on loopback, with pre-encoded video."""

import asyncio
import contextlib
import signal
import sys
import time
from itertools import pairwise

import aiohttp
import psutil
import pytest
from yarl import URL

from tests.relay.conftest import OPERATOR_KEY, Subprocess
from tests.relay.peers import FRAMES_PER_S, PeerClient, encode_clip
from tests.waiting import wait_until


class RelayProcess:
    def __init__(self, program):
        self.url = URL(program.link())
        self.process = psutil.Process(program.process.pid)

    async def create_room(self):
        headers = {"Authorization": f"Bearer {OPERATOR_KEY}"}
        async with aiohttp.request("POST", self.url / "rooms", headers=headers) as response:
            room = await response.json()
        return room["host"], room["guest"]

    def get_usage(self):
        """Return the RSS in MB, thread count and descriptor count of the relay, then of all its workers."""
        groups = [self.process], self.process.children()
        measures = (lambda p: p.memory_info().rss / 1e6), psutil.Process.num_threads, psutil.Process.num_fds
        return [round(sum(map(measure, group)), 1) for group in groups for measure in measures]

    async def wait_until_loaded(self):
        """Wait until both workers have loaded the model and are idle."""
        await wait_until(lambda: len(self.process.children()) == 2)
        async with asyncio.timeout(120):
            while max((await self._measure_worker_cpu_s()).values()) > 0.02:
                pass

    async def _measure_worker_cpu_s(self):
        """Return each worker's CPU time over the next 3 s."""
        before = {worker: sum(worker.cpu_times()[:2]) for worker in self.process.children()}
        await asyncio.sleep(3)
        return {worker: sum(worker.cpu_times()[:2]) - previous_s for worker, previous_s in before.items()}

    async def find_active_worker(self):
        """Return the worker that is analysing, once the spare has loaded and is idle."""
        async with asyncio.timeout(120):
            while True:
                with contextlib.suppress(psutil.NoSuchProcess):
                    cpu_s = await self._measure_worker_cpu_s()
                    if len(cpu_s) == 2 and min(cpu_s.values()) < 0.015 < max(cpu_s.values()):
                        return max(cpu_s, key=cpu_s.get)


@pytest.fixture
def relay(green_model, monkeypatch):
    monkeypatch.setenv("CALLGUARD_RELAY_OPERATOR_KEY", OPERATOR_KEY)
    options = ["--port", "0", "--admit-all", "--workers", "1", "--model", green_model]
    program = Subprocess([sys.executable, "-m", "callguard", "relay", *options])
    try:
        yield RelayProcess(program)
    finally:
        assert program.stop() == 0 and "Traceback" not in program.output, program.output[-3000:]


def get_longest_gap_s(times_s):
    return max(later - earlier for earlier, later in pairwise(times_s))


def assert_flat(before, after):
    print(f"\nrelay MB, threads, descriptors; the same of its workers:\n  before {before}\n  after  {after}")
    assert after[0] - before[0] < 4 and after[3] - before[3] < 30
    assert all(after[index] <= before[index] for index in (1, 2, 4, 5))


async def test_a_30_minute_call_whose_numbers_wrap(relay):
    host_link, guest_link = await relay.create_room()
    async with PeerClient(host_link, "Hana") as host, PeerClient(guest_link, "Gil") as guest:
        await guest.publish(encode_clip(), sequence=2**16 - 3000, timestamp=2**32 - 90_000 * 600)
        viewer = await host.subscribe("Gil")
        await asyncio.sleep(120)
        before = relay.get_usage()
        await asyncio.sleep(28 * 60)
        after = relay.get_usage()
    checks = host.get_messages("checked")
    print(
        f"\n{len(viewer.frames_s)} frames, longest gap {get_longest_gap_s(viewer.frames_s):.2f} s; {len(checks)} checks"
    )
    print("problems:", [message["problem"] for message in host.get_messages("status")])
    assert_flat(before, after)
    numbers = [packet.sequence for packet in viewer.packets]
    assert all((later - earlier) % 2**16 == 1 for earlier, later in pairwise(numbers))
    assert len(viewer.frames_s) > 0.99 * 1800 * FRAMES_PER_S and checks[-1]["faces"][0]["cues"] == ["still_picture"]
    assert not any(message["warnings"] for message in host.get_messages("warnings"))


async def test_500_joins_and_leaves(relay):
    host_link, guest_link = await relay.create_room()

    async def join_and_leave(count):
        """Join and leave `count` times as a guest who sends and receives. Return the usage afterwards."""
        for number in range(count):
            async with PeerClient(guest_link, f"Guest {number}") as guest:
                await guest.publish(encode_clip())
                await (await guest.subscribe("Hana")).wait_for_frames(1)
        await wait_until(lambda: len(host.get_messages("room")[-1]["participants"]) == 1)
        await asyncio.sleep(5)
        return relay.get_usage()

    async with PeerClient(host_link, "Hana") as host:
        await host.publish(encode_clip())
        await relay.wait_until_loaded()
        usages = [await join_and_leave(count) for count in (1, 100, 100, 100, 100, 100)]
    print("\nrelay MB after the first, then after each 100:", [get_usage[0] for get_usage in usages])
    print("its workers' MB:", [get_usage[3] for get_usage in usages])
    assert_flat(usages[0], usages[-1])


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "hung"])
async def test_a_failed_worker(relay, signal_number):
    host_link, guest_link = await relay.create_room()
    resumed_s, notified_s = [], []
    async with PeerClient(host_link, "Hana") as host, PeerClient(guest_link, "Gil") as guest:
        await guest.publish(encode_clip())
        viewer = await host.subscribe("Gil")
        for _ in range(3):
            await asyncio.sleep(12)  # Longer than the time after which a stream's crash count is reset.
            worker = await relay.find_active_worker()
            since, failed_s = len(host.messages), time.monotonic()
            worker.send_signal(signal_number)
            status = await host.wait_for_message(
                "status", lambda message: "guard degraded" in str(message["problem"]), since
            )
            checked = await host.wait_for_message("checked", since=host.messages.index(status))
            notified_s.append(round(status["at_s"] - failed_s, 2))
            resumed_s.append(round(checked["at_s"] - failed_s, 2))
    gap_s = get_longest_gap_s(viewer.frames_s)
    print(f"\nnotified after {notified_s} s, resumed after {resumed_s} s, longest gap in video {gap_s:.2f} s")
    assert max(resumed_s) < 3 and gap_s < 3 / FRAMES_PER_S


async def test_more_streams_than_a_worker_can_score(relay):
    seconds = 15
    async with contextlib.AsyncExitStack() as stack:
        hosts, viewers = [], []
        for _ in range(6):
            host_link, guest_link = await relay.create_room()
            hosts.append(await stack.enter_async_context(PeerClient(host_link, "Hana")))
            for number in range(7):
                await (await stack.enter_async_context(PeerClient(guest_link, f"Guest {number}"))).publish(
                    encode_clip()
                )
            viewers.append(await hosts[-1].subscribe("Guest 0"))
        await asyncio.sleep(10)
        start_s = time.monotonic()
        await asyncio.sleep(seconds)
        rates, problems = [], []
        for host in hosts:
            for guest in host.get_messages("room")[-1]["participants"][1:]:
                guest_messages = [message for message in host.messages if message.get("participant") == guest["id"]]
                rates.append(
                    sum(each["type"] == "checked" and each["at_s"] > start_s for each in guest_messages) / seconds
                )
                problems.append([None, *(each["problem"] for each in guest_messages if each["type"] == "status")][-1])
        gap_s = max(get_longest_gap_s([each for each in viewer.frames_s if each > start_s]) for viewer in viewers)
    print(f"\n{len(rates)} streams, each checked {min(rates):.2f} to {max(rates):.2f} times a second")
    print(f"reported problems: {set(problems)}; longest gap in the video {gap_s:.2f} s")
    assert max(rates) < 2.5, "this machine was not overloaded"
    assert min(rates) > max(rates) / 2 and all(problems) and gap_s < 3 / FRAMES_PER_S
