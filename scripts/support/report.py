"""Options, percentiles, and table, plot and JSON output for the benchmarks."""

import argparse
import importlib.metadata
import json
import os
import platform
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.markup import escape
from rich.table import Table

from callguard.errors import CallguardError

PERCENTILES = {"p50_ms": 50, "p95_ms": 95, "p99_ms": 99}


def create_parser(description: str | None) -> argparse.ArgumentParser:
    """Return a parser with `description` and the output options. A benchmark adds its own."""
    options = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    options.add_argument("--json", action="store_true", help="print one JSON object rather than tables")
    options.add_argument("--plot", type=Path, metavar="FILE", help="also draw the percentiles, as PNG or SVG")
    return options


def run_main(main: Callable[[], None]) -> None:
    """Call `main`, and exit with the message of any `CallguardError`."""
    try:
        main()
    except CallguardError as error:
        sys.exit(str(error))


def get_percentiles(samples_ms: Sequence[float]) -> dict[str, float]:
    """Return the percentiles of `samples_ms`, without interpolation: below 100 samples, p99 is the maximum."""
    return {name: float(np.percentile(samples_ms, rank, method="higher")) for name, rank in PERCENTILES.items()}


def describe_machine(packages: Sequence[str]) -> dict[str, str]:
    """Return the CPU, the system, and the version of each installed package in `packages`."""
    cpu = platform.processor() or platform.machine()
    with suppress(OSError):
        if match := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            cpu = match[1]
    details = {
        "cpu": f"{cpu}, {os.cpu_count()} cores",
        "system": platform.system(),
        "python": platform.python_version(),
    }
    for package in packages:
        with suppress(importlib.metadata.PackageNotFoundError):
            details[package] = importlib.metadata.version(package)
    return details


@dataclass
class Report:
    """A benchmark's results: rows of timings, and comparisons with targets."""

    title: str
    machine: dict[str, str]
    rows: list[dict[str, Any]] = field(default_factory=list)
    targets: list[dict[str, Any]] = field(default_factory=list)
    _names: list[str] = field(default_factory=list)

    def add(self, labels: dict[str, Any], samples_ms: Sequence[float], **columns: Any) -> dict[str, Any]:
        """Add and return a row of `labels`, the percentiles of `samples_ms`, and further `columns`."""
        self.rows.append({**labels, **get_percentiles(samples_ms), "samples": len(samples_ms), **columns})
        self._names.append(", ".join(map(str, labels.values())))
        return self.rows[-1]

    def add_target(
        self, name: str, measured: float, *, at_least: float | None = None, at_most: float | None = None
    ) -> None:
        """Record whether `measured` is within `at_least` and `at_most`."""
        met = (at_least is None or measured >= at_least) and (at_most is None or measured <= at_most)
        bounds = [
            f"{word} {bound:g}" for word, bound in (("at least", at_least), ("at most", at_most)) if bound is not None
        ]
        self.targets.append(
            {"target": name, "expected": ", ".join(bounds), "measured": float(measured), "met": bool(met)}
        )

    def write_output(self, options: argparse.Namespace) -> None:
        """Print tables or JSON, and write a plot, according to `options`."""
        if options.json:
            print(json.dumps({key: getattr(self, key) for key in ("title", "machine", "rows", "targets")}))
        else:
            console = Console()
            console.width = console.width if console.is_terminal else 200
            console.print(escape(self.title), style="bold")
            console.print(escape("; ".join(f"{key}: {value}" for key, value in self.machine.items())), highlight=False)
            for rows in filter(None, (self.rows, self.targets)):
                console.print(_build_table(rows))
        if options.plot:
            self._plot(options.plot)

    def _plot(self, path: Path) -> None:
        from matplotlib.figure import Figure

        figure = Figure(figsize=(10, 1.5 + 0.28 * len(self.rows)), layout="constrained")
        axes, positions = figure.subplots(), range(len(self.rows))
        axes.hlines(positions, [row["p50_ms"] for row in self.rows], [row["p99_ms"] for row in self.rows], color="grey")
        for name, marker in zip(PERCENTILES, "od|", strict=True):
            axes.plot([row[name] for row in self.rows], positions, marker, label=name.removesuffix("_ms"))
        axes.set_yticks(positions, self._names)
        axes.set(xscale="log", xlabel=f"ms, on {self.machine['cpu']}", title=self.title)
        axes.invert_yaxis()
        axes.grid(axis="x", which="both", alpha=0.3)
        axes.legend()
        figure.savefig(path, dpi=120)


def _build_table(rows: list[dict[str, Any]]) -> Table:
    table = Table(box=None, padding=(0, 1))
    columns = {key: value for row in rows for key, value in row.items()}
    for key, example in columns.items():
        table.add_column(key.replace("_", " "), justify="left" if isinstance(example, str) else "right")
    for row in rows:
        table.add_row(*(_format_cell(row.get(key)) for key in columns))
    return table


def _format_cell(value: Any) -> str:
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "NO"
        case float():
            return f"{value:.2f}" if abs(value) >= 0.1 else f"{value:.4f}"
    return escape(str(value))
