import os
import time

import psutil
import pytest

from callguard.errors import CallguardError
from callguard.workers.scan_pool import CRASH_MESSAGE, ScanJob, ScanPool

pytestmark = pytest.mark.slow


def run_stub_job(scanner, path, on_progress):
    match path.name:
        case "crash":
            os._exit(1)
        case "unreadable":
            raise CallguardError(f"{path} is empty.")
        case "pid":
            return os.getpid()
        case "hang":
            time.sleep(600)
    return f"{scanner.card.name} {path}"


class CrashingBackend:
    def __reduce__(self):
        return os._exit, (1,)


def test_a_failure_affects_only_its_job_and_closing_kills_the_workers(green_model):
    jobs = [ScanJob(source, run_stub_job) for source in ("crash", "unreadable", "next", "pid", "hang")]
    results = ScanPool(green_model, "openvino", processes=1).map(jobs)
    crashed, unreadable, result, pid = (next(results) for _ in range(4))
    assert (str(crashed), str(unreadable), result) == (f"crash {CRASH_MESSAGE}.", "unreadable is empty.", "green next")
    assert isinstance(crashed, CallguardError) and isinstance(unreadable, CallguardError)
    results.close()
    assert not psutil.pid_exists(pid)


def test_no_job_is_blamed_if_workers_cannot_start(green_model):
    with pytest.raises(CallguardError, match="as it started"):
        next(ScanPool(green_model, CrashingBackend()).map([ScanJob("one", run_stub_job)]))
