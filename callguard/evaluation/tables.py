"""Formats metrics as tables of text, for the terminal and the report."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from callguard.evaluation.metrics import ClassificationMetrics, Metrics, SubsetMetrics
from callguard.evaluation.statistics import Estimate


class Cell(NamedTuple):
    """A formatted value, with its interval and its counts."""

    value: str
    interval: str = ""
    counts: str = ""


EMPTY_CELL = Cell("-")


@dataclass(frozen=True)
class Table:
    """`row_header` titles the row names, and each column maps row names to cells."""

    title: str
    row_header: str
    columns: dict[str, dict[str, Cell]]

    @property
    def rows(self) -> list[str]:
        return list(next(iter(self.columns.values()), ()))

    def select_columns(self, *names: str, title: str | None = None) -> "Table":
        """Return the table with only the columns `names`."""
        return Table(
            title or self.title, self.row_header, {name: self.columns[name] for name in names if name in self.columns}
        )


def _create_table(title: str, row_header: str, rows: dict[str, dict[str, Cell]]) -> Table:
    """Return a table of `rows`, omitting columns that are entirely empty."""
    columns = {header: {name: row[header] for name, row in rows.items()} for header in next(iter(rows.values()), ())}
    return Table(
        title, row_header, {header: cells for header, cells in columns.items() if set(cells.values()) != {EMPTY_CELL}}
    )


def _format_estimate(estimate: Estimate | None, format_value: Callable[[float], str], unit: str = "") -> Cell:
    if estimate is None:
        return EMPTY_CELL
    interval = ""
    if estimate.low is not None and estimate.high is not None:
        interval = (
            format_value(estimate.low) + (" to " if estimate.low < 0 else "\N{EN DASH}") + format_value(estimate.high)
        )
    return Cell(format_value(estimate.value) + unit, interval, f"{estimate.count}/{estimate.of}" if estimate.of else "")


def _format_number(estimate: Estimate | None) -> Cell:
    cell = _format_estimate(estimate, "{:z.2f}".format)
    return cell._replace(value=f"{estimate.value:z.3f}") if estimate else cell


def _format_percent(estimate: Estimate | None) -> Cell:
    return _format_estimate(
        estimate, lambda value: f"{100 * value:.{1 if 0 < value < 0.0995 or 0.995 <= value < 1 else 0}f}", "%"
    )


def _format_plain(value: float | None, format_spec: str = "") -> Cell:
    return EMPTY_CELL if value is None else Cell(format(value, format_spec))


def _format_classification(classification: ClassificationMetrics | None, prefix: str = "") -> dict[str, Cell]:
    return {
        f"{prefix}AUC": _format_number(classification.auc if classification else None),
        f"{prefix}EER": _format_percent(classification.eer if classification else None),
        f"{prefix}accuracy".capitalize(): _format_percent(classification.accuracy if classification else None)._replace(
            counts=""
        ),
    }


def _format_subset(subset: SubsetMetrics) -> dict[str, Cell]:
    return {
        "Real / fake": Cell(f"{subset.per_item.real} / {subset.per_item.fake}"),
        **_format_classification(subset.per_item),
        **_format_classification(subset.per_frame, "Frame "),
        "Fakes warned of": _format_percent(subset.fakes_warned),
        "Fakes at no signs": _format_percent(subset.fakes_passed),
        "False positives": _format_percent(subset.real_accused),
    }


def create_detection_table(conditions: dict[str, Metrics]) -> Table:
    """Return the classification metrics under each of `conditions`."""
    rows = {
        name: {
            "Real / fake": _format_subset(metrics.overall)["Real / fake"],
            **_format_classification(metrics.overall.per_item),
            "AUC lost": _format_number(metrics.auc_lost),
            **_format_classification(metrics.overall.per_frame, "Frame "),
            "Bits a pixel": _format_plain(metrics.bits_per_pixel, ".3f"),
        }
        for name, metrics in conditions.items()
    }
    return _create_table("Scores", "Condition", rows)


def create_fakes_table(conditions: dict[str, Metrics]) -> Table:
    """Return the verdict rates of fakes under each of `conditions`."""
    rows = {
        name: {
            "Warned of": _format_percent(metrics.overall.fakes_warned),
            "Median delay": _format_estimate(metrics.product.median_delay_s, "{:.1f}".format, " s"),
            "Kind right": _format_percent(metrics.product.kind_right),
            "No signs": _format_percent(metrics.product.fakes_passed),
            "Too short to warn of": _format_plain(metrics.product.fakes_too_short or None),
        }
        for name, metrics in conditions.items()
    }
    return _create_table("Fakes", "Condition", rows)


def create_real_table(conditions: dict[str, Metrics]) -> Table:
    """Return the verdict rates of real items under each of `conditions`."""
    rows = {
        name: {
            "No signs": _format_percent(metrics.product.real_no_signs),
            "False positives": _format_percent(metrics.overall.real_accused),
            "By person": _format_percent(metrics.product.real_people_accused),
            "Alarms an hour": _format_false_alarms(metrics),
            "Cannot tell": _format_percent(metrics.product.real_cannot_tell),
            "Time unjudged (all)": _format_percent(metrics.product.time_unjudged),
            "No face (all)": _format_percent(metrics.product.no_face),
        }
        for name, metrics in conditions.items()
    }
    return _create_table("Real people", "Condition", rows)


def create_unjudged_table(conditions: dict[str, Metrics]) -> Table:
    """Return the fraction of real items left unjudged, for each demographic label under each of `conditions`."""
    labels = sorted({label for metrics in conditions.values() for label in metrics.people})
    rows = {
        label: {
            name: _format_percent(metrics.people[label].unjudged if label in metrics.people else None)
            for name, metrics in conditions.items()
        }
        for label in labels
    }
    rows["Most / least judged"] = {name: _format_plain(each.judged_ratio, ".2f") for name, each in conditions.items()}
    return _create_table("Unjudged real items by demographic label", "People", rows)


def _format_false_alarms(metrics: Metrics) -> Cell:
    product = metrics.product
    if product.false_alarms_per_hour_below is None or product.real_hours is None:
        return EMPTY_CELL
    bound = product.false_alarms_per_hour_below
    observed = f"{product.false_alarms} in {60 * product.real_hours:.1f} min"
    return Cell(f"< {bound:.0f}" if bound >= 10 else f"< {bound:.2g}", observed)


def create_breakdown_tables(metrics: Metrics) -> Iterator[Table]:
    """Yield one condition's `metrics` by family, source, generator and demographic label, where the data has them."""
    for title, row_header, subsets in (
        ("By family, against all real items", "Family", metrics.families),
        ("By source, against its own real items", "Source", metrics.sources),
        ("By generator, against all real items", "Generator", metrics.generators),
    ):
        if subsets.keys() - {"unknown"}:
            table = _create_table(title, row_header, {name: _format_subset(subset) for name, subset in subsets.items()})
            yield table.select_columns(
                *(header for header in table.columns if row_header == "Source" or header != "False positives")
            )
    if metrics.people:
        rows = {
            name: {
                "False positives": _format_percent(metrics.accused),
                "Score above 0.5": _format_percent(metrics.above_half),
                "Unjudged": _format_percent(metrics.unjudged),
                "Inconclusive": _format_percent(metrics.inconclusive),
            }
            for name, metrics in metrics.people.items()
        }
        yield _create_table("Real items by the data's demographic labels", "People", rows)
