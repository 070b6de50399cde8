"""The report's plots, as SVG."""

import io
from collections.abc import Iterator, Mapping
from typing import TypeAlias

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from numpy.typing import ArrayLike

from callguard.evaluation.metrics import Metrics, Results, get_item_scores
from callguard.evaluation.statistics import Estimate, compute_roc
from callguard.inference.card import Calibration

Plot: TypeAlias = tuple[str, bytes]
"""A title and an SVG image."""

_REAL_COLOUR, _FAKE_COLOUR = "#1f6fb2", "#c8501e"
_MAX_ROWS = 24


def create_plots(
    results: Mapping[str, Results], metrics: Mapping[str, Metrics], calibration: Calibration
) -> list[Plot]:
    """Return one medium's plots. Those that are not by condition show the first."""
    with matplotlib.rc_context():
        matplotlib.rcParams.update({"font.size": 9, "text.parse_math": False, "svg.hashsalt": "callguard"})
        return [_render_svg(axes) for axes in _create_axes_list(results, metrics, calibration) if axes.has_data()]


def _create_axes_list(
    results: Mapping[str, Results], metrics: Mapping[str, Metrics], calibration: Calibration
) -> Iterator[Axes]:
    first = next(iter(metrics))
    yield _plot_roc(results)
    yield _plot_histogram(f"Scores, {first}", results[first], calibration)
    if not results[first][0].is_image:
        yield _plot_delays(results)
    if len(metrics) > 1:
        yield _plot_intervals("AUC by condition", {name: each.overall.per_item.auc for name, each in metrics.items()})
        false_positive_rates = {name: each.overall.real_accused for name, each in metrics.items()}
        yield _plot_intervals("False positives, by condition", false_positive_rates, as_percent=True)
    for kind, subsets in (("family", metrics[first].families), ("source", metrics[first].sources)):
        yield _plot_intervals(
            f"AUC by {kind}, {first}", _sort_estimates({name: each.per_item.auc for name, each in subsets.items()})
        )
    people = {name: each.accused for name, each in metrics[first].people.items()}
    yield _plot_intervals(f"False positives by demographic label, {first}", people, as_percent=True)


def _create_axes(title: str, x: str = "", y: str = "") -> Axes:
    axes = Figure(figsize=(4.6, 3.6), layout="constrained").subplots()
    axes.set(title=title, xlabel=x, ylabel=y, axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="0.92")
    return axes


def _render_svg(axes: Axes) -> Plot:
    file, figure = io.BytesIO(), axes.get_figure(root=True)
    assert figure is not None
    figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
    return axes.get_title(), file.getvalue()


def _plot_roc(results: Mapping[str, Results]) -> Axes:
    axes = _create_axes("ROC", "Real items above the threshold", "Fakes above the threshold")
    for index, (name, subset) in enumerate(results.items()):
        if (scored := get_item_scores(subset)).has_both_labels:
            _plot_line(axes, *compute_roc(scored), name, index)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return axes


def _plot_delays(results: Mapping[str, Results]) -> Axes:
    axes = _create_axes("Time to a warning", "Seconds into the clip", "Fakes warned of")
    for index, (name, subset) in enumerate(results.items()):
        fakes = [each.result for each in subset if each.item.fake]
        if times_s := sorted(each.first_warning_s for each in fakes if each.first_warning_s is not None):
            rates = np.arange(len(times_s) + 1) / len(fakes)
            end_s = max(each.duration_s for each in fakes)
            _plot_line(axes, np.repeat([0, *times_s, end_s], 2)[1:-1], np.repeat(rates, 2), name, index)
    axes.set_ylim(0, 1)
    return axes


def _plot_line(axes: Axes, x: ArrayLike, y: ArrayLike, name: str, index: int) -> None:
    """Plot `y` against `x`. The line with `index` 0 is bold and on top."""
    color, width, z_order = (f"C{index - 1}", 1, 2) if index else ("black", 2, 3)
    axes.plot(x, y, label=name, color=color, linewidth=width, zorder=z_order)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(fontsize=7, frameon=False)


def _plot_histogram(title: str, results: Results, calibration: Calibration) -> Axes:
    axes, scored = _create_axes(title, "Score", "Items"), get_item_scores(results)
    for name, mask, color in (("real", ~scored.fake, _REAL_COLOUR), ("fake", scored.fake, _FAKE_COLOUR)):
        axes.hist(scored.scores[mask], bins=20, range=(0, 1), label=name, color=color, alpha=0.6)
    axes.margins(y=0.25)
    axes.locator_params("y", integer=True)
    axes.axvline(calibration.no_signs_below, color="black", linestyle=":", linewidth=1, label="no signs below")
    axes.axvline(calibration.suspect_above, color="black", linestyle="--", linewidth=1, label="suspect above")
    axes.legend(fontsize=7, frameon=False, loc="upper left")
    return axes


def _sort_estimates(estimates: Mapping[str, Estimate | None]) -> dict[str, Estimate]:
    available = [(name, each) for name, each in estimates.items() if each]
    return dict(sorted(available, key=lambda pair: pair[1].value)) if len(available) > 1 else {}


def _plot_intervals(title: str, estimates: Mapping[str, Estimate | None], *, as_percent: bool = False) -> Axes:
    axes = _create_axes(title)
    available = [(name, each) for name, each in estimates.items() if each][:_MAX_ROWS]
    for row, (_, each) in enumerate(available):
        if each.low is not None and each.high is not None:
            axes.hlines(row, each.low, each.high, color=_REAL_COLOUR, alpha=0.4, linewidth=3)
        axes.plot(each.value, row, "o", color=_REAL_COLOUR, markersize=4, clip_on=False)
    axes.set_yticks(range(len(available)), [name[:28] for name, _ in available])
    axes.set_ylim(len(available) - 0.4, -0.6)
    if as_percent:
        axes.set_xlim(left=0)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    else:
        axes.set_xlim(min(0.5, axes.get_xlim()[0]), 1)
    return axes
