"""Times the dashboard's list and search, as `GET /rooms` to a relay on loopback, with many stored calls.

Each generated call has a host and two guests, and every fifth has a warning. The baseline reads every stored record and
filters it in Python.
"""

import asyncio
import json
import os
import random
import secrets
import sys
import tempfile
import time
from pathlib import Path

import aiohttp
from support import report as reporting
from support.netns import run_process
from support.system_load import OtherLoad

from callguard.incidents.calls import CallRecord, ParticipantRecord
from callguard.incidents.incident import SECONDS_PER_DAY, Incident, IncidentIdGenerator
from callguard.incidents.store import open_store

TARGET_MS = 200
FIRST_NAMES = ("Ada", "Björn", "Chidi", "Dana", "Émile", "Farah", "Gil", "Hana", "Иван", "Jun")
TITLES = ("Backend interview", "Frontend interview", "Supplier payment", "Onboarding")
QUERIES = {
    "list": {},
    "last page": {"offset": -50},
    "common word": {"q": "interview"},
    "rare name": {"q": "bjorn 77"},
    "no match": {"q": "nobody"},
    "eight common words": {"q": "a e i n r t v w"},
}


def write_log(path: Path, call_count: int) -> None:
    """Write `call_count` past calls to a new incident log at `path`."""
    rng, ids, now_s = random.Random(0), IncidentIdGenerator(), time.time()
    expires_s, trace = now_s + SECONDS_PER_DAY, [(-index / 5, 0.95) for index in range(300)]
    with open_store(path, create=True) as store, store.connection:
        for index in range(call_count):
            room, start_s = secrets.token_urlsafe(16), now_s - 240 * (index + 1)
            call = CallRecord(room, f"{rng.choice(TITLES)} {index}", started_at_s=start_s, ended_at_s=start_s + 200)
            store.calls.save_call(call, expires_s)
            for number, role in enumerate(("host", "guest", "guest")):
                name = f"{rng.choice(FIRST_NAMES)} {rng.randrange(10_000)}"
                record = ParticipantRecord(room, str(number), name, role=role, seconds={"no_signs": 200})
                store.calls.save_participant(record, expires_s)
            if index % 5 == 0:
                data = {"id": ids.generate_id(), "timestamp": "", "room": room, "participant": record.id, "name": name}
                store.add_incident(Incident("warning.raised", data, trace), expires_s)


def measure_baseline_ms(path: Path) -> float:
    """Return the time to find one name by parsing every call and participant."""
    with open_store(path) as store:
        start_s = time.perf_counter()
        rows = store.connection.execute("SELECT json FROM calls UNION ALL SELECT json FROM participants")
        records = [json.loads(text) for (text,) in rows]
        sum("nobody" in record.get("name", record.get("title")).casefold() for record in records)
        return 1000 * (time.perf_counter() - start_s)


async def measure_requests(report: reporting.Report, path: Path, call_count: int, repeats: int) -> None:
    """Add a row and a target to `report` for each of `QUERIES`."""
    key = os.environ["CALLGUARD_RELAY_OPERATOR_KEY"] = secrets.token_hex(32)
    options = ["--host", "127.0.0.1", "--port", 0, "--workers", 1, "--model", "recce-live", "--incident-log", path]
    async with run_process(sys.executable, "-m", "callguard", "relay", *options, "--log-format", "json") as relay:
        url = json.loads(await relay.wait_for_line("relay.ready"))["url"]
        async with aiohttp.ClientSession(url, headers={"Authorization": f"Bearer {key}"}) as session:
            for name, parameters in QUERIES.items():
                if "offset" in parameters:
                    parameters = {"offset": max(call_count + parameters["offset"], 0)}
                other_load, samples_ms, start_cpu_s = OtherLoad(), [], relay.get_cpu_times_s()[0]
                for _ in range(repeats):
                    start_s = time.perf_counter()
                    async with session.get("/rooms", params=parameters, raise_for_status=True) as response:
                        result_count = len((await response.json())["rooms"])
                    samples_ms.append(1000 * (time.perf_counter() - start_s))
                cpu_ms = 1000 * (relay.get_cpu_times_s()[0] - start_cpu_s) / repeats
                columns = {"results": result_count, "relay_cpu_ms": cpu_ms, "other_load": other_load.get_core_count()}
                row = report.add({"what": name}, samples_ms, **columns)
                report.add_target(f"{name}: p95, ms", row["p95_ms"], at_most=TARGET_MS)


def main() -> None:
    parser = reporting.create_parser(__doc__)
    parser.add_argument("--calls", type=int, default=10_000, metavar="N")
    parser.add_argument("--repeats", type=int, choices=range(1, 1001), default=20, metavar="N")
    options = parser.parse_args()
    report = reporting.Report(f"Searching {options.calls:,} stored calls", reporting.describe_machine(["aiohttp"]))
    with tempfile.TemporaryDirectory() as directory:
        write_log(path := Path(directory) / "incidents.sqlite3", options.calls)
        report.add({"what": "baseline: parse every record"}, [measure_baseline_ms(path) for _ in range(3)])
        asyncio.run(measure_requests(report, path, options.calls, options.repeats))
    report.write_output(options)


if __name__ == "__main__":
    reporting.run_main(main)
