"""The CSV files. Values are as `liequad eval` gives them, so a success rate is from 0 to 1."""

import csv
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

from liequad.evaluation.study.grids import METRIC, SCENARIO, Grid, Labels
from liequad.evaluation.study.jobs import Entry
from liequad.evaluation.study.layout import METRICS, Layout
from liequad.evaluation.study.report import tables
from liequad.evaluation.study.report.results import FAILED, Results

type Row = dict[str, Any]


def write_sheet(path: Path, rows: list[Row]) -> None:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    # Excel takes a file with no byte order mark for the machine's own code page.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        lines = [columns, *([row.get(column) for column in columns] for row in rows)]
        csv.writer(file, lineterminator="\n").writerows([map(_field, line) for line in lines])


def _field(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.6g}"
    # A spreadsheet would run it as a formula.
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


def _place(results: Results, part: str, labels: Labels) -> Row:
    """The first columns of a row, which are the same for every part."""
    axes = {axis: labels.get(axis) for grid in results.plan.grids for axis in grid.axes}
    return ({"part": part} if part else {}) | axes


def _head(results: Results, entry: Entry) -> Row:
    return _place(results, entry.part, entry.labels) | {"seed": entry.run.seed}


def runs(results: Results) -> Iterator[Row]:
    for entry in results.plan.entries:
        row = _head(results, entry) | {"run": f"runs/{entry.run.name}", "status": results.status(entry.run)}
        yield row | results.of_training(entry.run)


def scores(results: Results) -> Iterator[Row]:
    for entry in results.plan.entries:
        for scenario, test in entry.tests.items():
            row = {"scenario": scenario, "status": results.status(entry.run, test), "trials": test.trials}
            means = {name: fmean(values) for name, values in results.of_trials(entry.run, test).items() if values}
            yield _head(results, entry) | row | means


def curves(results: Results) -> Iterator[Row]:
    for entry in results.plan.entries:
        if curve := results.stored(entry.run).get("curve"):
            for steps, value in zip(curve["env_steps"], curve["return"], strict=True):
                yield _head(results, entry) | {"env_steps": steps, "return": value}


def times(results: Results) -> Iterator[Row]:
    for phase, seconds in results.seconds().items():
        yield {"phase": phase, "wall_s": seconds["wall"], "cpu_s": seconds["cpu"]}


def summary(results: Results, grid: Grid, shown: list[Layout]) -> Iterator[Row]:
    """Each entry of a part's tables, once."""
    rows: dict[Any, Row] = {}
    for layout in shown:
        for at in layout.places:
            labels = layout.labels(*at)
            metric, sample = METRICS[labels[METRIC]], tables.sample_at(grid, results, labels)
            if not sample.statuses:
                continue
            row = _place(results, grid.name, labels)
            row |= {SCENARIO: None if metric.of_training else labels[SCENARIO], METRIC: labels[METRIC]}
            row = rows.setdefault(tuple(row.values()), row)
            if "seeds" not in row:
                row |= {"seeds": len(sample.trials), "failed": sample.statuses.count(FAILED)}
                if not metric.of_training:
                    row |= {"trials": sum(map(len, sample.trials)), "excluded_trials": sample.left_out}
                figures = tables.summary(sample, layout.table, labels[METRIC]) if sample.trials else (None, None)
                row |= dict(zip(("mean", "std"), figures, strict=True)) | {"std_over": layout.table.spread}
            for name, value in zip(("published", "published_std"), layout.published.get(at, ()), strict=False):
                row[name] = None if value is None else float(value) / metric.scale
    yield from rows.values()


def differences(results: Results, grid: Grid, found: list[tables.Contrast]) -> Iterator[Row]:
    names = "difference", "low", "high", "percent", "percent_low", "percent_high"
    for each in found:
        row = {"against": each.baseline, SCENARIO: each.scenario, METRIC: each.metric}
        yield _place(results, grid.name, each.labels) | row | dict(zip(names, (*each.gap, *each.percent), strict=True))
