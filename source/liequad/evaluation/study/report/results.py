"""What a study's folder holds for its plan. Results of any other configuration stay where they are, unread."""

import math
from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from liequad.evaluation.study.grids import Grid, Labels
from liequad.evaluation.study.jobs import Entry, Plan, Run, Test
from liequad.evaluation.study.layout import METRICS
from liequad.evaluation.study.report.statistics import steps_to_90
from liequad.evaluation.study.store import Store, read_json

DONE, FAILED, PENDING = "done", "failed", "not run yet"
PHASES = "checks", "start_up", "compilation", "training", "curve", "evaluation"


@dataclass(frozen=True)
class Sample:
    """One metric of one cell in one scenario."""

    trials: list[list[float]]
    """For each seed that has any, the values that count."""
    statuses: list[str]
    """Of every seed."""
    left_out: int
    """How many trials do not count."""

    @property
    def by_seed(self) -> list[float]:
        return [fmean(values) for values in self.trials]


class Results:
    """Read once, so that a report agrees with itself while its study runs."""

    def __init__(self, plan: Plan, store: Store) -> None:
        self.plan = plan
        self._stored: dict[tuple[str, str | None], dict[str, Any]] = {}
        self._failed: dict[tuple[str, str | None], str] = {}
        for run, test in [*((run, None) for run in plan.runs), *plan.evaluations]:
            if result := read_json(store.result(run, test)):
                self._stored[_key(run, test)] = result
            elif failure := read_json(store.failure(run, test)):
                self._failed[_key(run, test)] = failure["reason"]
        self._launches = list(filter(None, map(read_json, store.launches.glob("*.json"))))
        self._by_cell: dict[Any, list[Entry]] = defaultdict(list)
        for entry in plan.entries:
            self._by_cell[entry.part, *entry.labels.values()].append(entry)

    def stored(self, run: Run, test: Test | None = None) -> dict[str, Any]:
        return self._stored.get(_key(run, test), {})

    def status(self, run: Run, test: Test | None = None) -> str:
        if self.stored(run, test):
            return DONE
        return FAILED if {_key(run, test), _key(run, None)} & self._failed.keys() else PENDING

    def entries(self, grid: Grid, labels: Labels) -> list[Entry]:
        """A cell's seeds. A cell that is skipped has none."""
        return self._by_cell.get((grid.name, *(labels[axis] for axis in grid.axes)), [])

    def of_training(self, run: Run) -> dict[str, float]:
        if not (result := self.stored(run)):
            return {}
        steps, returns = result["curve"]["env_steps"], result["curve"]["return"]
        wall, cpu = (result["seconds"]["training"][clock] for clock in ("wall", "cpu"))
        figures = {"env_steps": result["env_steps"], "train_s": wall, "train_cpu_s": cpu}
        if not all(map(math.isfinite, returns)):
            return figures
        curve = {"steps_to_90": steps_to_90(steps, returns), "peak_return": max(returns), "final_return": returns[-1]}
        return curve | figures

    def of_trials(self, run: Run, test: Test) -> dict[str, list[float]]:
        """Each metric's values in the trials that count for it."""
        trials = self.stored(run, test).get("trials", {})
        return {metric: [value for value in values if value is not None] for metric, values in trials.items()}

    def sample(self, grid: Grid, labels: Labels, scenario: str, metric: str) -> Sample:
        trials, statuses, left_out = [], [], 0
        for entry in self.entries(grid, labels):
            test = None if METRICS[metric].of_training else entry.tests[scenario]
            if test is None:
                values = [value for name, value in self.of_training(entry.run).items() if name == metric]
            else:
                values = self.stored(entry.run, test).get("trials", {}).get(metric, [])
            trials.append([value for value in values if value is not None])
            left_out += len(values) - len(trials[-1])
            statuses.append(self.status(entry.run, test))
        return Sample([values for values in trials if values], statuses, left_out)

    def metrics(self, grid: Grid) -> list[str]:
        """Those that a part's evaluations have given."""
        pairs = [(e.run, test) for e in self.plan.entries if e.part == grid.name for test in e.tests.values()]
        given = {name for run, test in pairs for name in self.stored(run, test).get("trials", ())}
        return [name for name in METRICS if name in given]

    def failures(self) -> list[str]:
        names = self.plan.run_names
        scenarios = {test.digest: label for entry in self.plan.entries for label, test in entry.tests.items()}
        return [
            f"{names[run]}{f', scenario {scenarios[test]}' if test else ''}: {reason}"
            for (run, test), reason in self._failed.items()
        ]

    def seconds(self) -> dict[str, dict[str, float]]:
        """Wall and CPU seconds by phase, summed over the workers."""
        timed = [each["seconds"] for each in (*self._stored.values(), *self._launches)]
        return {
            phase: {clock: sum(each[phase][clock] for each in timed if phase in each) for clock in ("wall", "cpu")}
            for phase in PHASES
        }

    def overhead(self, clock: str) -> float | None:
        """Everything but training, as a share of training."""
        seconds = {phase: each[clock] for phase, each in self.seconds().items()}
        return sum(seconds.values()) / seconds["training"] - 1 if seconds["training"] else None


def _key(run: Run, test: Test | None) -> tuple[str, str | None]:
    return run.name, None if test is None else test.digest
