"""Times `callguard --help`, and `callguard relay` from its start until the model is loaded and the links are printed.

The baselines are Python doing nothing, and Python only importing the libraries that a guarded relay needs. The slowest
run is often the first, which may have to read the files and compile their bytecode. The relay listens on loopback.
"""

import asyncio
import os
import sys
import time
from pathlib import Path

from support import report as reporting
from support.netns import run_process
from support.system_load import OtherLoad

HELP, RELAY = "callguard --help", "callguard relay, to ready"
IMPORTS = "import aiohttp, aiortc, mediapipe, callguard.openvino_loader; print('ready')"


async def measure_time_to_output_ms(arguments: list[object], text: str) -> float:
    start_s = time.perf_counter()
    async with run_process(sys.executable, *arguments) as process:
        await process.wait_for_line(text)
        elapsed_ms = 1000 * (time.perf_counter() - start_s)
        await asyncio.sleep(0.1)  # After a clean stop the relay reaps its worker, whose CPU time is then counted.
    return elapsed_ms


def main() -> None:
    parser = reporting.create_parser(__doc__)
    parser.add_argument("--model", type=Path, metavar="DIRECTORY", help="default: the shipped model")
    parser.add_argument("--repeats", type=int, choices=range(1, 101), default=7, metavar="N")
    options = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    model = ["--model", options.model] if options.model else []
    commands = {
        "Python alone": (["-c", "print('ready')"], "ready"),
        HELP: (["-m", "callguard", "--help"], "Usage"),
        "importing aiohttp, aiortc, MediaPipe and OpenVINO": (["-c", IMPORTS], "ready"),
        RELAY: (["-m", "callguard", "relay", "--host", "127.0.0.1", "--port", 0, *model], "http://"),
    }
    report = reporting.Report("Starting", reporting.describe_machine(["aiortc", "mediapipe", "openvino"]))
    for name, (arguments, text) in commands.items():
        other_load_meter = OtherLoad()
        samples = [asyncio.run(measure_time_to_output_ms(arguments, text)) for _ in range(options.repeats)]
        row = report.add({"command": name}, samples, other_load=other_load_meter.get_core_count())
        if bound_ms := {HELP: 300, RELAY: 2000}.get(name):
            report.add_target(f"{name}: p50, ms", row["p50_ms"], at_most=bound_ms)
    report.write_output(options)


if __name__ == "__main__":
    reporting.run_main(main)
