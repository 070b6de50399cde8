"""Prints the main metrics to the terminal."""

from rich import box
from rich import table as rich_table
from rich.console import Console
from rich.text import Text

from callguard.evaluation.result import Evaluation
from callguard.evaluation.tables import (
    Cell,
    Table,
    create_breakdown_tables,
    create_detection_table,
    create_fakes_table,
    create_real_table,
    create_unjudged_table,
)

_DETECTION_COLUMNS = ("Real / fake", "AUC", "AUC lost", "EER", "Frame AUC", "Accuracy")
_BREAKDOWN_COLUMNS = (
    "Real / fake",
    "AUC",
    "Fakes warned of",
    "Fakes at no signs",
    "False positives",
    "Score above 0.5",
    "Inconclusive",
)


def print_summary(evaluation: Evaluation, console: Console) -> None:
    """Print each condition of `evaluation` to `console`, and a breakdown of the first. Generators are omitted."""
    console.print(Text(f"{evaluation.models.version} on {evaluation.data}, split {evaluation.split}", "bold"))
    console.print("Under each figure is its 95% interval, from resampling people.", style="dim", highlight=False)
    for medium, conditions in evaluation.metrics.items():
        for table in (
            create_detection_table(conditions).select_columns(*_DETECTION_COLUMNS),
            create_fakes_table(conditions),
            create_real_table(conditions),
            create_unjudged_table(conditions),
        ):
            _print_table(table, medium, console)
        first = next(iter(conditions))
        for table in create_breakdown_tables(conditions[first]):
            if table.row_header != "Generator":
                _print_table(table.select_columns(*_BREAKDOWN_COLUMNS), f"{first} {medium}", console)
    if evaluation.overlap_warning:
        console.print(Text(f"\n{evaluation.overlap_warning}", "bold red"))


def _print_table(table: Table, subject: str, console: Console) -> None:
    if not table.columns:
        return
    rendered = rich_table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    rendered.add_column(table.row_header, overflow="fold")
    for header, cells in table.columns.items():
        width = max(len(part) for cell in cells.values() for part in (cell.value, cell.interval, *header.split()))
        rendered.add_column(header, justify="right", width=max(width, 7))
    for name in table.rows:
        rendered.add_row(Text(name), *(_render_cell(cells[name]) for cells in table.columns.values()))
    console.print(Text(f"\n{table.title}: {subject}", "bold"), rendered)


def _render_cell(cell: Cell) -> Text:
    return Text.assemble(cell.value, (f"\n{cell.interval}" if cell.interval else "", "dim"))
