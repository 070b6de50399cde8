"""Added delay and CPU for one 720p30 stream beside aiortc's stock MediaRelay and Janus, then the stream capacity.

A stream is video at 2.5 Mbit/s with sound, from one sender to one viewer. Delay runs from a frame's last packet leaving
the sender to its last packet reaching the viewer's socket. callguard analyses every stream meanwhile; the others
analyse nothing. CPU is in percent of one core. Everything runs in a network namespace. Needs Linux and `janus`.
"""

import asyncio
import os
import shutil
import statistics
import sys
import time
from contextlib import AsyncExitStack
from typing import Any

from support import media, netns
from support import report as reporting
from support.peers import get_delays_ms
from support.servers import AiortcServer, Call, CallguardServer, JanusServer, Server
from support.system_load import OtherLoad

from callguard.errors import CallguardError
from callguard.media.sampler import SAMPLES_PER_S

KEYFRAME_INTERVAL_S = 5
MAX_DELAY_MS = 5
MIN_CHECK_RATE = 0.95 * SAMPLES_PER_S
"""Sampling is random, so over 10 s the rate of a stream with no skipped checks varies by about this much."""
MIN_DELIVERED_FRACTION = 0.99
DRAIN_TIME_S = 0.5


async def measure_calls(report: reporting.Report, server: Server, calls: list[Call], seconds: float) -> dict[str, Any]:
    await asyncio.sleep(seconds / 4)
    other_load_meter = OtherLoad()
    from_s, before = time.time(), (*server.process.get_cpu_times_s(), time.process_time())
    await asyncio.sleep(seconds)
    until_s, after, other_load = (
        time.time(),
        (*server.process.get_cpu_times_s(), time.process_time()),
        other_load_meter.get_core_count(),
    )
    await asyncio.sleep(DRAIN_TIME_S)
    span_s = until_s - from_s
    relay, analysis, peers = (100 * (b - a) / span_s / len(calls) for a, b in zip(before, after, strict=True))
    delays = [
        each for call in calls for each in get_delays_ms(call.sender.sent_s, call.viewer.arrived_s, from_s, until_s)
    ]
    if not (arrived := [delay for delay in delays if delay is not None]):
        raise CallguardError(f"No video came through {server.name}.")
    rates = [sum(from_s <= check_s < until_s for check_s in call.checks_s) / span_s for call in calls]
    guarded = {"analysis_cpu": analysis, "checks_per_s": statistics.mean(rates), "min_checks_per_s": min(rates)}
    return report.add(
        {"server": server.name, "streams": len(calls)},
        arrived,
        frames_arrived=len(arrived) / len(delays),
        relay_cpu=relay,
        **(guarded if isinstance(server, CallguardServer) else {}),
        peers_cpu=peers,
        other_load=other_load,
    )


def is_within_capacity(row: dict[str, Any]) -> bool:
    """Return whether the delay, frame delivery and check rates in `row` are all within bounds."""
    smooth = row["p95_ms"] <= MAX_DELAY_MS and row["frames_arrived"] >= MIN_DELIVERED_FRACTION
    return bool(smooth and row["checks_per_s"] >= MIN_CHECK_RATE and row["min_checks_per_s"] >= 0.9 * SAMPLES_PER_S)


async def run_benchmark(report: reporting.Report, options: Any, clip: media.Clip) -> None:
    baselines = {}
    for kind in [{"janus": JanusServer, "stock": AiortcServer}[name] for name in options.beside]:
        async with AsyncExitStack() as stack:
            server = kind(stack, options.codec)
            await server.start()
            if isinstance(server, JanusServer):
                report.machine["janus"] = server.version
            baselines[kind] = await measure_calls(report, server, [await server.start_call(clip)], options.seconds)

    rows: list[dict[str, Any]] = []
    async with AsyncExitStack() as stack:
        guard, calls = CallguardServer(stack, options.codec, max(options.streams), options.model), []
        await guard.start()
        await asyncio.sleep(options.seconds / 4)  # The other workers load once the first is ready.
        for count in sorted({1, *options.streams}):
            try:
                calls += [await guard.start_call(clip) for _ in range(count - len(calls))]
            except CallguardError as error:
                if not rows:
                    raise
                print(f"Stopped before {count} streams. {error}", file=sys.stderr)  # The relay enforces its capacity.
                break
            rows.append(await measure_calls(report, guard, calls, options.seconds))
            rows[-1]["within_capacity"] = is_within_capacity(rows[-1])
            if not rows[-1]["within_capacity"]:
                break

    single_stream = rows[0]
    if JanusServer in baselines:
        report.add_target(
            "relay CPU over Janus's", single_stream["relay_cpu"] / baselines[JanusServer]["relay_cpu"], at_most=1.5
        )
    if AiortcServer in baselines:
        report.add_target(
            "MediaRelay's CPU over ours", baselines[AiortcServer]["relay_cpu"] / single_stream["relay_cpu"], at_least=6
        )
    report.add_target("added delay p95 with analysis running, ms", single_stream["p95_ms"], at_most=MAX_DELAY_MS)
    held = max((row["streams"] for row in rows if row["within_capacity"]), default=0)
    report.add_target("capacity in guarded streams", held, at_least=7 * len(os.sched_getaffinity(0)))


def main() -> None:
    parser = reporting.create_parser(__doc__)
    media.add_options(parser)
    parser.add_argument("--beside", nargs="*", choices=["janus", "stock"], default=["janus", "stock"])
    parser.add_argument("--streams", type=int, nargs="+", default=list(range(4, 21, 2)), help="stops at the capacity")
    parser.add_argument("--seconds", type=media.parse_duration, default=10.0, help="for each row")
    options = parser.parse_args()
    if "janus" in options.beside and not shutil.which("janus"):
        raise CallguardError("Janus is not installed: install Debian's janus, or pass `--beside stock`.")
    netns.isolate()

    images = media.generate_images(options.video, 720, min(KEYFRAME_INTERVAL_S, options.seconds))
    clip = media.encode_clip(images, options.codec)
    title = f"Forwarding 720p30 {options.codec.upper()} at {media.get_bitrate_mbps(clip):.1f} Mbit/s: delay and CPU"
    report = reporting.Report(f"{title} a stream", reporting.describe_machine(["aiortc", "av", "openvino"]))
    asyncio.run(run_benchmark(report, options, clip))
    report.write_output(options)


if __name__ == "__main__":
    reporting.run_main(main)
