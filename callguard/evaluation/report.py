"""Writes an evaluation as `result.json` and a self-contained `report.html`."""

import base64
import json
from pathlib import Path

import jinja2

from callguard.evaluation import tables
from callguard.evaluation.metrics import find_worst_errors
from callguard.evaluation.plots import create_plots
from callguard.evaluation.result import Evaluation

RESULT_FILE, REPORT_FILE = "result.json", "report.html"
WORST_ERRORS = 12


def write_result_files(evaluation: Evaluation, directory: Path) -> None:
    """Write both files of `evaluation` into the existing `directory`."""
    (directory / RESULT_FILE).write_text(json.dumps(evaluation.as_json(), indent=1) + "\n", encoding="utf-8")
    (directory / REPORT_FILE).write_text(_render_report(evaluation), encoding="utf-8", errors="replace")


def _render_report(evaluation: Evaluation) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("callguard.evaluation", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    calibration = evaluation.models.primary.card.calibration
    return environment.get_template("report.html").render(
        evaluation=evaluation,
        calibration=calibration,
        tables=tables,
        plots={
            name: create_plots(evaluation.results[name], each, calibration) for name, each in evaluation.metrics.items()
        },
        find_worst_errors=lambda results: find_worst_errors(results, WORST_ERRORS),
    )
