"""Configures Ray to connect only to its own nodes, and to use little CPU when idle."""

import os

from callguard.workers.process_transport import MALLOC_TUNING

_RAY_SETTINGS = {
    "enable_metrics_collection": 0,
    "event_stats": 0,
    "gcs_pull_resource_loads_period_milliseconds": 2000,
    "kill_idle_workers_interval_ms": 2000,
    "local_fs_monitor_interval_ms": 2000,
    "memory_monitor_refresh_ms": 2000,
    "raylet_check_gc_period_milliseconds": 2000,
    "raylet_report_resources_period_milliseconds": 500,
    "task_events_report_interval_ms": 0,
    "worker_niceness": 0,  # Workers set their own priority.
}
"""Ray's default intervals suit thousands of short tasks a second, but these actors are long-lived."""


def disable_telemetry() -> None:
    """Apply the settings. Call this before importing Ray, which reads them on import."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] = "0"  # Under `uv run`, Ray would upload the working directory.
    os.environ.setdefault("GLIBC_TUNABLES", MALLOC_TUNING)  # Ray's workers inherit this.
    for name, value in _RAY_SETTINGS.items():
        os.environ.setdefault(f"RAY_{name}", str(value))
    from ray._private.node import Node

    # Even with the dashboard and usage statistics off, Ray starts the dashboard process, which queries three cloud
    # metadata services and, after `ray start`, reports to Ray's telemetry server that statistics are off.
    Node.start_api_server = lambda *_, **__: None  # type: ignore[method-assign]
    Node.start_log_monitor = lambda *_: None  # type: ignore[method-assign]  # It polls for output that is not used.
