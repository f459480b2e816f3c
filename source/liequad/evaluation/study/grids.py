"""Crosses a study's axes into cells."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from liequad.errors import UserError, unknown
from liequad.evaluation.study.spec import Part, Rule, Scenario, Settings, Study

SCENARIO, METRIC = "scenario", "metric"
"""The axes that every table has."""

DEFAULT_SCENARIO = "default"
"""Whatever `liequad eval` does on the task when given no scenario."""
DEFAULT_SEEDS = [0, 1, 2]
MAX_RUNS = 10_000

type Labels = dict[str, str]
"""One label for each of some axes."""


@dataclass(frozen=True)
class Cell:
    labels: Labels
    task: str
    agent: str
    presets: tuple[str, ...]
    overrides: dict[str, Any]


@dataclass(frozen=True)
class Grid:
    """A part of a study, with what it inherits filled in."""

    name: str
    part: Part
    axes: dict[str, list[str]]
    cells: list[Cell]
    seeds: list[int]
    scenarios: dict[str, Scenario]


@contextmanager
def within(*places: str) -> Iterator[None]:
    """Say where in a study a mistake is."""
    try:
        yield
    except UserError as error:
        raise UserError(": ".join([*filter(None, places), str(error)])) from None


def named(labels: Labels) -> str:
    return ", ".join(labels.values())


def crossed(axes: Mapping[str, Sequence[str]]) -> list[Labels]:
    """Every combination, with the last axis changing fastest."""
    return [dict(zip(axes, labels, strict=True)) for labels in itertools.product(*axes.values())]


def matches(labels: Labels, wanted: Mapping[str, Sequence[str]]) -> bool:
    return all(labels.get(axis) in options for axis, options in wanted.items())


def check_labels(wanted: Mapping[str, Sequence[str]], axes: Mapping[str, Sequence[str]]) -> None:
    """Refuse an axis, or a label on one, that `axes` lacks."""
    for axis, labels in wanted.items():
        if axis not in axes:
            raise unknown("axis", axis, axes)
        if wrong := [label for label in labels if label not in axes[axis]]:
            raise unknown(f"{axis}:", wrong[0], axes[axis])


def make_grids(study: Study) -> list[Grid]:
    """One grid for each part. A study with no parts is its own only part."""
    if study.parts and (misplaced := study.model_fields_set & {"axes", "curves", "baseline", "tables"}):
        raise UserError(f"With parts, '{min(misplaced)}' belongs inside each part.")
    top, parts = (study, study.parts) if study.parts else (Part(), {"": study})
    runs = sum(
        math.prod(map(len, part.axes.values())) * len(part.seeds or top.seeds or DEFAULT_SEEDS)
        for part in parts.values()
    )
    if runs > MAX_RUNS:
        raise UserError(f"The axes and seeds make {runs:,} runs, more than the limit of {MAX_RUNS:,}.")
    anywhere: dict[str, list[str]] = {}
    for axis, values in (each for part in parts.values() for each in part.axes.items()):
        anywhere.setdefault(axis, []).extend(values)
    grids = []
    with within("when"):
        for rule in top.when:
            check_labels(rule.match, anywhere)
    for name, part in parts.items():
        with within(name):
            grids.append(_grid(name, top, part))
    return grids


def _grid(name: str, top: Part, part: Part) -> Grid:
    axes = {axis: list(values) for axis, values in part.axes.items()}
    with within("when"):
        for rule in part.when:
            check_labels(rule.match, axes)
    cells = []
    for labels in crossed(axes):
        rules: list[Rule] = [rule for rule in (*top.when, *part.when) if matches(labels, rule.match)]
        if not any(rule.skip for rule in rules):
            values = [part.axes[axis][label] for axis, label in labels.items()]
            cells.append(_cell(labels, [top, part, *values, *rules]))
    if not cells:
        raise UserError("Every cell is skipped.")
    scenarios = {}
    listed = top.scenarios if part.scenarios is None else part.scenarios
    for label, each in (listed or {DEFAULT_SCENARIO: Scenario()}).items():
        by_label = None if each.reference or each.track else label
        scenario = each.scenario or by_label
        changes = {"scenario": None if scenario == DEFAULT_SCENARIO else scenario}
        scenarios[label] = each.model_copy(update=changes | {"trials": each.trials or part.trials or top.trials})
    return Grid(name, part, axes, cells, part.seeds or top.seeds or DEFAULT_SEEDS, scenarios)


def _cell(labels: Labels, levels: list[Settings]) -> Cell:
    task = next((level.task for level in reversed(levels) if level.task), None)
    if task is None:
        raise UserError("No task is given. Add a line such as 'task: LieQuad-Hover'.")
    agent = next((level.agent for level in reversed(levels) if level.agent), "rsl_rl")
    presets = tuple(dict.fromkeys(name for level in levels for name in level.presets))
    overrides = {key: value for level in levels for key, value in level.overrides.items()}
    return Cell(labels, task, agent, presets, overrides)
