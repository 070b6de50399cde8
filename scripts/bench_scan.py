"""Times `callguard scan` on 720p30 H.264 files, on one core and on all, beside decoding the same file alone.

Times include starting the process and loading the models. Needs Linux.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from fractions import Fraction
from pathlib import Path

import av
from support import media
from support import report as reporting
from support.media import FRAMES_PER_S

from callguard.errors import CallguardError
from callguard.media.sampler import SAMPLES_PER_S

CLIP_S = 5
CHECK_BUDGET_S = 0.006
"""The target for CPU time is relative to decoding plus this much for each check."""


def write_video(path: Path, clip: media.Clip, length_s: float) -> None:
    """Write `clip` to `path`, repeated for `length_s`."""
    with av.open(path, "w") as output:
        stream = output.add_mux_stream("h264", FRAMES_PER_S, width=1280, height=720)
        for index in range(round(length_s * FRAMES_PER_S)):
            packet = av.Packet(clip[index % len(clip)])
            packet.stream, packet.pts, packet.dts, packet.time_base = stream, index, index, Fraction(1, FRAMES_PER_S)
            packet.is_keyframe = index % len(clip) == 0
            output.mux(packet)


def time_decoding(path: Path) -> float:
    """Return the CPU seconds that decoding `path` takes on one thread."""
    start_s = time.process_time()
    with av.open(path) as container:
        container.streams.video[0].thread_count = 1
        for _ in container.decode(video=0):
            pass
    return time.process_time() - start_s


def time_scan(path: Path, checkout: Path, model: Path | None, cores: set[int]) -> tuple[float, float]:
    """Return the wall and the CPU seconds of scanning `path` on `cores`, with the code of `checkout`."""
    command = [sys.executable, "-m", "callguard", "scan", str(path), *(["--model", str(model)] if model else [])]
    before, start_s = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    done = subprocess.run(command, cwd=checkout, capture_output=True, preexec_fn=lambda: os.sched_setaffinity(0, cores))
    wall_s, after = time.perf_counter() - start_s, resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.stdout == b"":
        raise CallguardError(f"The scan failed: {done.stderr.decode()}")
    return wall_s, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = reporting.create_parser(__doc__)
    media.add_options(parser)
    parser.set_defaults(codec="h264")
    parser.add_argument("--seconds", type=media.parse_duration, nargs="+", default=[5.0, 120.0], help="of each file")
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT", help="also time this checkout, with its own model")
    options = parser.parse_args()
    if options.codec != "h264":
        parser.error("--codec must be h264")
    clip = media.encode_clip(media.generate_images(options.video, 720, min(CLIP_S, max(options.seconds))), "h264")
    report = reporting.Report("Scanning one 720p30 H.264 file", reporting.describe_machine(["av", "openvino"]))
    all_cores = os.sched_getaffinity(0)
    checkouts = {"this": (Path(__file__).parents[1], options.model)}
    checkouts |= {"other": (options.beside, None)} if options.beside else {}
    with tempfile.TemporaryDirectory() as directory:
        for length_s in sorted(options.seconds):
            write_video(path := Path(directory, "video.mp4"), clip, length_s)
            decode_s, rows = time_decoding(path), []
            for cores in ({min(all_cores)}, all_cores):
                for name, (checkout, model) in checkouts.items():
                    wall_s, cpu_s = time_scan(path, checkout, model, cores)
                    labels = {"length_s": length_s, "checkout": name, "cores": len(cores)}
                    rows.append(report.add(labels, [1000 * wall_s], cpu_s=cpu_s, decode_cpu_s=decode_s))
    single, parallel = rows[0], rows[len(checkouts)]
    budget_s = decode_s + CHECK_BUDGET_S * SAMPLES_PER_S * length_s
    report.add_target("CPU time over decoding plus 6 ms a check", single["cpu_s"] / budget_s, at_most=1.2)
    report.add_target("speed on all cores over one", single["p50_ms"] / parallel["p50_ms"], at_least=1.7)
    report.write_output(options)


if __name__ == "__main__":
    reporting.run_main(main)
