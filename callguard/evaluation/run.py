"""Runs an evaluation, with progress."""

import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from callguard.errors import CallguardError
from callguard.evaluation.conditions import CONDITIONS, find_condition
from callguard.evaluation.corpus import read_items
from callguard.evaluation.media_loader import is_still
from callguard.evaluation.outcomes import ItemResult, scan_cases
from callguard.evaluation.report import write_result_files
from callguard.evaluation.result import Evaluation, select_items
from callguard.evaluation.training_record import TrainingRecord
from callguard.inference.model_set import ModelSet
from callguard.inference.scorer import Backend


def evaluate(
    data: Path,
    output: Path,
    *,
    model: Path | None = None,
    split: str | None = None,
    sources: Sequence[str] = (),
    only: str | None = None,
    conditions: Sequence[str] = (),
    backend: Backend = "auto",
    jobs: int | None = None,
    face_images: bool = False,
) -> Evaluation:
    """Return the evaluation of `model` on `data` under `conditions` (default: all), and write it to `output`."""
    requested = {find_condition(name).name for name in conditions}
    selected = [condition for name, condition in CONDITIONS.items() if name in requested or not requested]
    models = ModelSet.open(model)
    split, items = select_items(read_items(data), split, sources, only)
    try:
        output.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=output).close()  # Fail before the scan, which may take hours.
    except OSError as error:
        raise _create_write_error(output, error) from error

    console = Console(stderr=True, highlight=False)
    overlap_warning = TrainingRecord.from_models(models.members).describe_overlap(items)
    for message in filter(None, (models.hint, overlap_warning)):
        console.print(message, markup=False, soft_wrap=True)
    clips = [item for item in items if not is_still(item.path)]
    cases = [(condition, item) for condition in selected for item in (clips if condition.codec else items)]
    results = scan_cases(cases, models, backend=backend, jobs=jobs, face_images=face_images)
    results = _report_progress(results, Counter(condition.name for condition, _ in cases), console)
    evaluation = Evaluation.from_results(results, models, data, split, overlap_warning)
    try:
        write_result_files(evaluation, output)
    except OSError as error:
        raise _create_write_error(output, error) from error
    return evaluation


def _report_progress(results: Iterable[ItemResult], totals: Counter[str], console: Console) -> Iterator[ItemResult]:
    """Yield `results`, with a progress bar on a terminal and a line for each finished condition."""
    done_counts = Counter[str]()
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Starting", total=totals.total())
        for each in results:
            name = each.condition
            done_counts[name] += 1
            progress.update(task, advance=1, description=name)
            if done_counts[name] == totals[name]:
                console.print(f"{name}: {done_counts[name]} scanned")
            yield each


def _create_write_error(directory: Path, error: OSError) -> CallguardError:
    return CallguardError(f"The directory {directory} cannot be written to: {error.strerror or error}.")
