"""The shape of a study's tables, curves and comparisons, which is known and checked before any run."""

import math
import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from liequad.errors import UserError
from liequad.evaluation.study.grids import METRIC, SCENARIO, Grid, Labels, check_labels, crossed, named, within
from liequad.evaluation.study.spec import Table

MAX_ENTRIES = 20_000
"""In one table."""


@dataclass(frozen=True)
class Metric:
    title: str
    better: int = 0
    """1 where more is better, −1 where less is."""
    digits: int = 2
    scale: float = 1.0
    """From the stored value to the one shown."""
    of_training: bool = False
    """Whether it is the same in every scenario."""


METRICS = {
    "position_rmse_cm": Metric("Position RMSE [cm]", -1),
    "mean_distance_cm": Metric("Mean distance [cm]", -1),
    "heading_rmse_deg": Metric("Heading RMSE [°]", -1),
    "final_error_cm": Metric("Final error [cm]", -1),
    "return_mean": Metric("Return", 1),
    "optimal_return": Metric("Optimal return"),
    "final_error_deg": Metric("Final error [°]", -1),
    "lap_time_s": Metric("Lap time [s]", -1),
    "gates_passed": Metric("Gates passed", 1),
    "success_rate": Metric("Success [%]", 1, 1, 100),
    "action_change_rms": Metric("Action change", -1, 3),
    "action_norm": Metric("Action length", 0, 2),
    "reference_tilt_deg": Metric("Reference tilt [°]", 0, 1),
    "steps_to_90": Metric("Steps to 90% [k]", -1, 0, 1e-3, of_training=True),
    "peak_return": Metric("Peak return", 1, of_training=True),
    "final_return": Metric("Final return", 1, of_training=True),
    "env_steps": Metric("Env steps [k]", 0, 0, 1e-3, of_training=True),
    "train_s": Metric("Training [s]", -1, 1, of_training=True),
    "train_cpu_s": Metric("Training [CPU s]", -1, 1, of_training=True),
}
HEADLINES = "position_rmse_cm", "heading_rmse_deg", "return_mean", "lap_time_s", "success_rate"
"""A table that names no metrics has those of these that the task gives."""
_RESERVED = {
    *(SCENARIO, METRIC, *METRICS, "part", "seed", "seeds", "run", "status", "trials", "return", "failed", "against"),
    *("mean", "std", "std_over", "published", "published_std"),
    *("difference", "low", "high", "percent", "percent_low", "percent_high"),
}
"""These head columns of the CSV files, as the user's axes do."""

type Published = tuple[Decimal, Decimal | None]
"""A mean and its spread, with the digits that the paper prints."""


@dataclass(frozen=True)
class Layout:
    """A row's labels, a column's and `fixed` together name one metric of one cell in one scenario."""

    table: Table
    rows: list[Labels]
    columns: list[Labels]
    fixed: Labels
    best: str | None
    published: dict[tuple[int, int], Published]
    """By row and column."""

    @property
    def places(self) -> list[tuple[int, int]]:
        return [(row, column) for row in range(len(self.rows)) for column in range(len(self.columns))]

    def labels(self, row: int, column: int) -> Labels:
        return self.fixed | self.rows[row] | self.columns[column]


def lay_out(grid: Grid, table: Table, default_metrics: list[str]) -> Layout:
    metrics = table.metrics or default_metrics
    check_labels({SCENARIO: table.scenarios, METRIC: metrics}, {SCENARIO: list(grid.scenarios), METRIC: list(METRICS)})
    check_labels(table.only, grid.axes)
    scenarios = table.scenarios or list(grid.scenarios)
    if all(METRICS[name].of_training for name in metrics):
        scenarios = scenarios[:1]
    axes = {axis: table.only.get(axis) or labels for axis, labels in grid.axes.items()}
    axes |= {SCENARIO: scenarios, METRIC: metrics}
    several = [axis for axis, labels in axes.items() if len(labels) > 1]
    given = [*(table.rows or ()), *(table.columns or ())]
    check_labels(dict.fromkeys([*given, *filter(None, [table.best])], ()), axes)
    if twice := set(table.rows or ()) & set(table.columns or ()):
        raise UserError(f"'{twice.pop()}' is among both the rows and the columns.")
    rows = table.rows if table.rows is not None else [axis for axis in grid.axes if axis not in given]
    columns = table.columns if table.columns is not None else [axis for axis in several if axis not in rows]
    if missing := [axis for axis in several if axis not in (*rows, *columns)]:
        raise UserError(f"'{missing[0]}' has several values, so it must be among the rows or the columns.")
    if math.prod(map(len, axes.values())) > MAX_ENTRIES:
        raise UserError(f"It has more than the limit of {MAX_ENTRIES:,} entries.")
    if table.published and not table.metrics:
        raise UserError("'published' needs 'metrics', to say what its figures are.")
    if table.plot and len(table.metrics) != 1:
        raise UserError("'plot' needs 'metrics' with just one.")
    fixed = {axis: labels[0] for axis, labels in axes.items() if axis not in (*rows, *columns)}
    down, across = (crossed({axis: axes[axis] for axis in side}) for side in (rows, columns))
    with within("published"):
        published = _published(table.published, {axis: axes[axis] for axis in rows}, down, len(across), {})
    best = table.best or next((axis for axis in reversed(rows) if axis in grid.axes), None)
    return Layout(table, down, across, fixed, best, published)


def _published(
    node: Any, axes: dict[str, list[str]], rows: list[Labels], width: int, path: Labels
) -> dict[tuple[int, int], Published]:
    if node is None or node == {}:
        return {}
    if len(path) < len(axes):
        axis = list(axes)[len(path)]
        if not isinstance(node, dict):
            raise UserError(f"Expected the labels of '{axis}' under '{named(path)}'.")
        check_labels({axis: list(node)}, axes)
        parts = [_published(child, axes, rows, width, path | {axis: label}) for label, child in node.items()]
        return {place: figure for part in parts for place, figure in part.items()}
    entries = node if isinstance(node, list) else [node]
    if len(entries) != width:
        raise UserError(f"'{named(path)}' has {len(entries)} entries for {width} columns. Write null for a gap.")
    return {(rows.index(path), column): _figure(entry) for column, entry in enumerate(entries) if entry is not None}


def _figure(entry: Any) -> Published:
    try:
        mean, *spread = map(Decimal, re.split(r"±|\+/?-", entry.replace("−", "-"), maxsplit=1))
        if all(map(math.isfinite, [mean, *spread])):
            return mean, spread[0] if spread else None
    except (AttributeError, ArithmeticError, ValueError):
        pass
    raise UserError(f"Expected a number such as 12.9 or 12.9 ± 4.4, not {entry!r}.")


def panel_axes(grid: Grid) -> list[str]:
    """Each combination of these has its own panel of learning curves."""
    panels = grid.part.curves.panels
    return list(grid.axes)[:-1] if panels is None else panels


def comparisons(grid: Grid) -> list[tuple[Labels, Labels]]:
    """Pairs of a cell and its baseline, which differs from it on the baseline's axes alone."""
    baselines = grid.part.baseline
    if baselines is None:
        baselines = [{axis: labels[0]} for axis, labels in list(grid.axes.items())[-1:]]
    cells = [cell.labels for cell in grid.cells]
    return [(cell, cell | base) for base in baselines for cell in cells if cell | base != cell and cell | base in cells]


def check_layout(grid: Grid) -> None:
    if taken := _RESERVED.intersection(grid.axes):
        raise UserError(f"An axis cannot be called '{min(taken)}', which the report uses itself.")
    for number, table in enumerate(grid.part.tables, 1):
        with within(f"table {number}"):
            lay_out(grid, table, list(HEADLINES))
    with within("curves"):
        check_labels(dict.fromkeys(panel_axes(grid), ()), grid.axes)
    with within("baseline"):
        for baseline in grid.part.baseline or ():
            check_labels({axis: [label] for axis, label in baseline.items()}, grid.axes)
