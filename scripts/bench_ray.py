"""Compares workers on a two-node Ray cluster with local processes: CPU, and frame arrival to score.

The same 720p30 streams go through a `GuardPool` of each kind, in alternating rounds. CPU is in percent of one core,
and counts the caller, the workers and all of Ray's own processes on both nodes. Both nodes are on this machine, in an
isolated network namespace, so a real network's delay is not counted. Needs Linux and iproute2.
"""

import asyncio
import sys
import time
from collections import Counter
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from typing import Any

import psutil
from support import cluster, media, netns
from support import report as reporting
from support.media import FRAMES_PER_S, Clip
from support.system_load import OtherLoad

from callguard import CallguardError, GuardPool

CLIP_S = 3
WARMUP_S = 1.0
WORKERS = 2
LOAD_TIMEOUT_S = 300


@dataclass
class PoolMeasurement:
    """The measurements of one kind of pool."""

    name: str
    ray: str | None
    delays_ms: list[float] = field(default_factory=list)
    cpu_s: Counter[str] = field(default_factory=Counter)
    wall_s: float = 0.0
    is_recording: bool = False

    def on_stage(self, stage: str, duration_s: float) -> None:
        if self.is_recording and stage == "total":
            self.delays_ms.append(1000 * duration_s)

    def get_process_roles(self) -> dict[int, str]:
        """Return the role of each of its processes, by id."""
        roles = {psutil.Process().pid: "caller"}
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                command = " ".join(process.cmdline())
                if (is_local := command.endswith("callguard.workers")) != bool(self.ray):
                    roles[process.pid] = "workers" if is_local or command.startswith("ray::WorkerActor") else "ray"
        return roles


def get_cpu_times_s(roles: dict[int, str]) -> dict[int, float]:
    times_s = {}
    for pid in roles:
        with suppress(OSError):
            times_s[pid] = netns.get_cpu_time_s(pid)
    return times_s


async def send_clip(pool: GuardPool, name: str, clip: Clip, codec: Any, start_s: float) -> None:
    frame_index = 0

    def restart_clip() -> None:
        nonlocal frame_index
        frame_index = 0

    feed = pool.encoded(name, codec, restart_clip)
    try:
        for count in range(sys.maxsize):
            await asyncio.sleep(start_s + count / FRAMES_PER_S - time.monotonic())
            feed.feed(clip[frame_index], count / FRAMES_PER_S)
            frame_index = (frame_index + 1) % len(clip)
    finally:
        feed.close()


async def run_round(measurement: PoolMeasurement, pool: GuardPool, streams: int, clip: Clip, options: Any) -> None:
    roles, now_s = measurement.get_process_roles(), time.monotonic()
    async with asyncio.TaskGroup() as group:
        starts_s = [now_s + index / streams / FRAMES_PER_S for index in range(streams)]
        senders = [group.create_task(send_clip(pool, str(each), clip, options.codec, each)) for each in starts_s]
        await asyncio.sleep(WARMUP_S)
        measurement.is_recording, before_s, start_s = True, get_cpu_times_s(roles), time.monotonic()
        await asyncio.sleep(options.seconds)
        measurement.is_recording = False
        measurement.wall_s += time.monotonic() - start_s
        for pid, after_s in get_cpu_times_s(roles).items():
            measurement.cpu_s[roles[pid]] += after_s - before_s[pid]
        for sender in senders:
            sender.cancel()


async def compare_pools(report: reporting.Report, streams: int, clip: Clip, options: Any) -> None:
    measurements = PoolMeasurement("local processes", None), PoolMeasurement("Ray", cluster.ADDRESS)
    async with AsyncExitStack() as stack:
        pools = [
            await stack.enter_async_context(
                GuardPool(options.model, "openvino", WORKERS, on_stage=measurement.on_stage, ray=measurement.ray)
            )
            for measurement in measurements
        ]
        async with asyncio.timeout(LOAD_TIMEOUT_S):
            while any(pool.workers < WORKERS for pool in pools):  # noqa: ASYNC110
                await asyncio.sleep(0.1)
        others = OtherLoad()
        for _ in range(options.rounds):
            for measurement, pool in zip(measurements, pools, strict=True):
                await run_round(measurement, pool, streams, clip, options)
        other_load = others.get_core_count()
    rows = []
    for measurement in measurements:
        if not measurement.delays_ms:
            raise CallguardError(f"No frame was checked on {measurement.name}.")
        cpu = {
            f"{role}_cpu": 100 * measurement.cpu_s[role] / measurement.wall_s for role in ("caller", "workers", "ray")
        }
        totals = {"cpu": sum(cpu.values()), "checks_a_s": len(measurement.delays_ms) / measurement.wall_s / streams}
        labels = {"workers": measurement.name, "streams": streams}
        rows.append(report.add(labels, measurement.delays_ms, **cpu, **totals, other_load=other_load))
    local, ray = rows
    # On an overloaded machine both kinds saturate the CPU, which invalidates the comparison.
    report.add_target(f"{streams} streams: checks a second", min(row["checks_a_s"] for row in rows), at_least=4.5)
    report.add_target(f"{streams} streams: more CPU, %", 100 * (ray["cpu"] / local["cpu"] - 1), at_most=15)
    for percentile in ("p50", "p95"):
        report.add_target(
            f"{streams} streams: added to {percentile}, ms",
            ray[f"{percentile}_ms"] - local[f"{percentile}_ms"],
            at_most=10,
        )


def main() -> None:
    parser = reporting.create_parser(__doc__)
    media.add_options(parser)
    parser.add_argument("--streams", type=int, nargs="+", choices=range(1, 21), default=[1, 6], metavar="N")
    parser.add_argument("--seconds", type=media.parse_duration, default=4.0, help="of each round")
    parser.add_argument("--rounds", type=int, choices=range(1, 101), default=4, metavar="N")
    options = parser.parse_args()
    netns.isolate()

    clip = media.encode_clip(media.generate_images(options.video, 720, min(CLIP_S, options.seconds)), options.codec)
    report = reporting.Report(
        "Workers on Ray and in local processes", reporting.describe_machine(["av", "openvino", "ray"])
    )
    with cluster.two_nodes():
        for streams in options.streams:
            asyncio.run(compare_pools(report, streams, clip, options))
    report.write_output(options)


if __name__ == "__main__":
    reporting.run_main(main)
