"""The report's figures."""

import math
from contextlib import AbstractContextManager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from liequad.evaluation.study.grids import METRIC, Grid, Labels, named
from liequad.evaluation.study.layout import METRICS, Layout, panel_axes
from liequad.evaluation.study.report.results import Results
from liequad.evaluation.study.report.tables import headings, sample_at, summary

_PANELS_ACROSS = 3


def style() -> AbstractContextManager[None]:
    """Users' names stay text, where matplotlib would read dollars as maths. Publishers refuse Type 3 fonts."""
    look = {"font.size": 9, "axes.grid": True, "grid.alpha": 0.25, "axes.spines.top": False, "axes.spines.right": False}
    settings: Any = {"text.parse_math": False, "text.usetex": False, "pdf.fonttype": 42} | look
    return matplotlib.rc_context(settings)


def _pen(index: int) -> dict[str, Any]:
    return {"color": f"C{index % 10}", "linestyle": ("-", "--", ":", "-.")[index // 10 % 4]}


def _legend(figure: Figure, lines: dict[str, Any]) -> None:
    if any(lines):
        across = max(1, int(11 * figure.get_figwidth() / (6 + max(map(len, lines)))))
        figure.legend(lines.values(), lines, loc="outside lower center", ncols=across, frameon=False)


def learning_curves(grid: Grid, results: Results) -> Figure | None:
    """The mean over seeds, in a band of one standard deviation. None before any run has finished."""

    def split(labels: Labels, on_panel: bool) -> str:
        return named({axis: label for axis, label in labels.items() if (axis in panel_axes(grid)) == on_panel})

    panels: dict[str, dict[str, list[Any]]] = {}
    for cell in grid.cells:
        stored = [results.stored(entry.run) for entry in results.entries(grid, cell.labels)]
        if curves := [each["curve"] for each in stored if each]:
            panels.setdefault(split(cell.labels, True), {})[split(cell.labels, False)] = curves
    if not panels:
        return None
    names = list(dict.fromkeys(split(cell.labels, False) for cell in grid.cells))
    across = 2 if len(panels) == 4 else min(len(panels), _PANELS_ACROSS)
    down, lines = math.ceil(len(panels) / across), {}
    figure = Figure(figsize=(1.6 + 2.9 * across, 0.6 + 2.6 * down), layout="constrained")
    for number, (title, cells) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(down, across, number, title=title, xlabel="Env steps")
        axes.set_ylabel("Return" if (number - 1) % across == 0 else "")
        axes.xaxis.set_major_formatter(EngFormatter(sep=" "))
        axes.locator_params("x", nbins=5)
        for name, curves in cells.items():
            steps, returns = curves[0]["env_steps"], np.array([curve["return"] for curve in curves])
            mean, pen = returns.mean(0), _pen(names.index(name))
            (lines[name],) = axes.plot(steps, mean, **pen)
            if len(curves) > 1:
                band = returns.std(0, ddof=1)
                axes.fill_between(steps, mean - band, mean + band, color=pen["color"], alpha=0.18, linewidth=0)
    _legend(figure, {name: lines[name] for name in names if name in lines})
    return figure


def table_plot(grid: Grid, results: Results, layout: Layout) -> Figure:
    """A table of one metric: a line for each row, across the columns."""
    name = layout.table.metrics[0]
    figure, lines = Figure(figsize=(6.5, 3.8), layout="constrained"), {}
    axes = figure.add_subplot(ylabel=METRICS[name].title)
    for row, labels in enumerate(layout.rows):
        samples = [sample_at(grid, results, layout.labels(row, column)) for column in range(len(layout.columns))]
        figures = [summary(sample, layout.table, name) if sample.trials else (None, None) for sample in samples]
        means, deviations = METRICS[name].scale * np.array(figures, dtype=float).T
        # A little apart, so that the bars do not hide each other.
        places = np.arange(len(means)) + 0.2 * ((row + 0.5) / len(layout.rows) - 0.5)
        lines[", ".join(headings(labels))] = axes.errorbar(places, means, deviations, marker="o", **_pen(row))
    ticks = ["\n".join(label for axis, label in column.items() if axis != METRIC) for column in layout.columns]
    axes.set_xticks(range(len(ticks)), ticks)
    _legend(figure, lines)
    return figure
