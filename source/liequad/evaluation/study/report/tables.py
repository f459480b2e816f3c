"""The report's tables as plain text, which each format then escapes in its own way."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple

from liequad.evaluation.study.grids import DEFAULT_SCENARIO, METRIC, SCENARIO, Grid, Labels, named
from liequad.evaluation.study.layout import HEADLINES, METRICS, Layout, Metric, comparisons, lay_out
from liequad.evaluation.study.report.results import DONE, FAILED, PENDING, Results, Sample
from liequad.evaluation.study.report.statistics import Estimate, difference, spread
from liequad.evaluation.study.spec import Table

_TRAINING = Table(title="Training", metrics=["steps_to_90", "peak_return", "env_steps", "train_s", "train_cpu_s"])
_OURS, _PUBLISHED = "Ours", "Published"


class Text(NamedTuple):
    text: str
    style: str = ""
    """`best`, `published`, `missing` or none."""


@dataclass(frozen=True)
class Printed:
    """Each row starts with a label for each of `stubs`. Each column has a heading on each level."""

    title: str
    note: str
    stubs: list[str]
    columns: list[tuple[str, ...]]
    rows: list[tuple[list[str], list[Text]]]

    @property
    def headings(self) -> list[list[tuple[str, int]]]:
        """For each level, its headings and how many columns each spans."""
        levels = range(1, len(self.columns[0]) + 1)
        groups = [itertools.groupby([column[:level] for column in self.columns]) for level in levels]
        return [[(path[-1], len(list(same))) for path, same in level] for level in groups]

    @property
    def body(self) -> Iterator[tuple[bool, list[str], list[Text]]]:
        """Whether each row starts a group, its labels without those that it repeats, and its entries."""
        above: list[str] = []
        for labels, entries in self.rows:
            shown = [label * (labels[: at + 1] != above[: at + 1]) for at, label in enumerate(labels)]
            yield len(labels) > 1 and bool(above) and bool(shown[0]), shown, entries
            above = labels


class Contrast(NamedTuple):
    """A cell against its baseline."""

    labels: Labels
    baseline: str
    scenario: str
    metric: str
    gap: Estimate
    percent: Estimate


def layouts(grid: Grid, results: Results) -> list[Layout]:
    headlines = [name for name in results.metrics(grid) if name in HEADLINES] or ["success_rate"]
    return [lay_out(grid, table, headlines) for table in (*(grid.part.tables or [Table(title="Results")]), _TRAINING)]


def sample_at(grid: Grid, results: Results, labels: Labels) -> Sample:
    return results.sample(grid, labels, labels[SCENARIO], labels[METRIC])


def summary(sample: Sample, table: Table, metric: str) -> tuple[float, float | None]:
    """The mean and the standard deviation of a sample that is not empty."""
    if table.spread == "seeds":
        return fmean(sample.by_seed), spread(sample.by_seed)
    pooled = [value for values in sample.trials for value in values]
    return fmean(pooled), None if metric == "success_rate" else spread(pooled)


def _number(value: float, metric: Metric, sign: str = "") -> str:
    return f"{value * metric.scale:{sign}z,.{metric.digits}f}".replace("-", "−")


def _ours(sample: Sample, table: Table, metric: str) -> Text:
    if not sample.trials:
        reason = next((status for status in (DONE, FAILED, PENDING) if status in sample.statuses), "")
        return Text("–" if reason == DONE else reason, "missing")
    mean, deviation = summary(sample, table, metric)
    text = " ± ".join(_number(value, METRICS[metric]) for value in (mean, *filter(None, [deviation])))
    if len(sample.trials) < len(sample.statuses):
        failed = f", {sample.statuses.count(FAILED)} failed" * (FAILED in sample.statuses)
        text += f" ({len(sample.trials)} of {len(sample.statuses)} seeds{failed})"
    return Text(text)


def _best(layout: Layout, samples: dict[tuple[int, int], Sample]) -> set[tuple[int, int]]:
    """The entries that are significantly better than all others that differ only on the layout's `best` axis."""
    groups: dict[Any, dict[tuple[int, int], list[float]]] = defaultdict(dict)
    for position, sample in samples.items():
        labels = layout.labels(*position)
        if sample.trials and (sign := METRICS[labels[METRIC]].better):
            key = tuple(label for axis, label in labels.items() if axis != layout.best)
            groups[key][position] = [sign * value for value in sample.by_seed]
    best = set()
    for scores in groups.values():
        first, *others = sorted(scores, key=lambda position, scores=scores: fmean(scores[position]), reverse=True)
        if others and all(difference(scores[first], scores[other])[0].is_significant for other in others):
            best.add(first)
    return best


def headings(labels: Labels) -> list[str]:
    return [METRICS[label].title if axis == METRIC else label for axis, label in labels.items()]


def print_table(grid: Grid, results: Results, layout: Layout) -> Printed:
    table, samples = layout.table, {place: sample_at(grid, results, layout.labels(*place)) for place in layout.places}
    best, compared = _best(layout, samples), {column for _, column in layout.published}
    filled = {place for place, sample in samples.items() if sample.statuses} | layout.published.keys()
    down, across = (sorted({place[side] for place in filled or samples}) for side in (0, 1))

    def entries(row: int, column: int) -> Iterator[Text]:
        text = _ours(samples[row, column], table, layout.labels(row, column)[METRIC])
        yield text._replace(style="best") if (row, column) in best else text
        if column in compared:
            figures = [value for value in layout.published.get((row, column), ()) if value is not None]
            yield Text(" ± ".join(f"{value:,}".replace("-", "−") for value in figures), "published")

    fixed = {axis: label for axis, label in layout.fixed.items() if axis != SCENARIO or _names_scenario(layout)}
    columns = []
    for column in across:
        path = headings(layout.columns[column]) or headings({METRIC: layout.labels(0, column)[METRIC]})
        sources = [(_OURS,), (_PUBLISHED,)] if column in compared else [(_OURS,)] if compared else [()]
        columns += [(*path, *source) for source in sources]
    over = "all trials of" if table.spread == "trials" else "the means of"
    notes = [", ".join(headings(fixed)), f"Mean ± standard deviation over {over} {len(grid.seeds)} seeds"]
    notes += [f"Bold is significantly the best {layout.best}"] * bool(best)
    if any(sample.left_out for sample in samples.values()):
        notes.append("Trials that failed count only against success")
    rows = [(headings(layout.rows[row]), [text for at in across for text in entries(row, at)]) for row in down]
    return Printed(table.title, " ".join(f"{note}." for note in notes if note), list(layout.rows[0]), columns, rows)


def _names_scenario(layout: Layout) -> bool:
    of_trials = [not METRICS[name].of_training for name in layout.table.metrics or HEADLINES]
    return layout.fixed[SCENARIO] != DEFAULT_SCENARIO and any(of_trials)


def contrasts(grid: Grid, results: Results, shown: list[Layout]) -> list[Contrast]:
    """For each metric of the part's tables that can be better or worse, and for the steps to 90%."""
    places = [each.labels(*place) for each in shown[:-1] for place in each.places]
    wanted = [(labels[METRIC], labels[SCENARIO]) for labels in places] + [("steps_to_90", "")]
    found = []
    for metric, scenario in dict.fromkeys((name, where * (not METRICS[name].of_training)) for name, where in wanted):
        for labels, base in comparisons(grid) if METRICS[metric].better else ():
            ours, theirs = (results.sample(grid, each, scenario, metric).by_seed for each in (labels, base))
            if ours and theirs:
                name = named({axis: label for axis, label in base.items() if label != labels[axis]})
                found.append(Contrast(labels, name, scenario, metric, *difference(ours, theirs)))
    return found


def _interval(estimate: Estimate, metric: Metric) -> Text:
    value, low, high = estimate
    if value is None:
        return Text("")
    if low is None or high is None:
        return Text(_number(value, metric, "+"))
    text = f"{_number(value, metric, '+')} [{_number(low, metric)}, {_number(high, metric)}]"
    return Text(text, "best" if estimate.is_significant else "")


def print_contrasts(grid: Grid, found: list[Contrast]) -> Iterator[Printed]:
    """One table for each metric on which anything differs."""
    note = "With Welch's 95% intervals over seeds. Bold ones exclude zero."
    order = [cell.labels for cell in grid.cells]
    for name in dict.fromkeys(each.metric for each in found):
        its = sorted((each for each in found if each.metric == name), key=lambda each: order.index(each.labels))
        if not any(any(each.gap) for each in its):
            continue
        scenarios = list(dict.fromkeys(each.scenario for each in found if each.metric == name))
        rows: dict[tuple[str, ...], list[Text]] = {}
        for each in its:
            at = 2 * scenarios.index(each.scenario)
            pair = _interval(each.gap, METRICS[name]), _interval(each.percent, Metric("", digits=0))
            rows.setdefault((*each.labels.values(), each.baseline), [Text("")] * 2 * len(scenarios))[at : at + 2] = pair
        above = [(scenario,) if set(scenarios) - {"", DEFAULT_SCENARIO} else () for scenario in scenarios]
        columns = [(*path, kind) for path in above for kind in ("Difference", "In %")]
        body = [(list(labels), entries) for labels, entries in rows.items()]
        yield Printed(f"Differences: {METRICS[name].title}", note, [*grid.axes, "against"], columns, body)


def print_times(results: Results) -> Printed:
    rows = [
        ([phase.replace("_", "-")], [Text(f"{value:,.0f}") for value in seconds.values()])
        for phase, seconds in results.seconds().items()
    ]
    shares = [results.overhead(clock) for clock in ("wall", "cpu")]
    rows.append((["overhead"], [Text("–" if share is None else f"{share:.1%}", "best") for share in shares]))
    note = "Summed over the workers. Overhead is all the rest as a share of training."
    return Printed("Time", note, ["phase"], [("Wall [s]",), ("CPU [s]",)], rows)
