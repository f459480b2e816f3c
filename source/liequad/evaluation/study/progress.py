"""The progress bar, from what the workers leave in the study's folder, wherever they run."""

import sys
import time
from collections import defaultdict
from datetime import timedelta
from statistics import fmean
from typing import Any, Self

import rich.progress
from rich.console import Console

from liequad.errors import say
from liequad.evaluation.study.jobs import Plan, Run
from liequad.evaluation.study.store import Store, read_json


class Progress:
    """A bar on a terminal, and anywhere a line for each run that ends."""

    def __init__(self, plan: Plan, store: Store) -> None:
        self._store, self._names, self._total = store, plan.run_names, len(plan.runs)
        self._due = [run for run in plan.runs if not store.is_over(run)]
        self._left = {run.name: run for run in self._due}
        self._evaluations = [pair for pair in plan.evaluations if not store.is_over(*pair)]
        self._seconds: dict[Any, list[float]] = defaultdict(list)
        for run in plan.runs:
            self._learn_from(run)
            if run.name in self._left:
                store.progress(run).unlink(missing_ok=True)
        columns = rich.progress.BarColumn(), rich.progress.TaskProgressColumn(), "{task.description}"
        self._bar = rich.progress.Progress(
            *columns, console=Console(stderr=True), transient=True, auto_refresh=False, disable=not sys.stderr.isatty()
        )
        self._task = self._bar.add_task("starting", total=1)
        self._start = time.monotonic()

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: Any) -> None:
        self._bar.stop()

    def update(self) -> None:
        ended = [self._left.pop(name) for name, run in list(self._left.items()) if self._store.is_over(run)]
        for run in ended:
            self._learn_from(run)
        self._evaluations = [
            pair for pair in self._evaluations if pair[0].name in self._left or not self._store.is_over(*pair)
        ]
        costs = [self._cost(run) for run in self._due]
        share = sum(cost * self._done(run) for cost, run in zip(costs, self._due, strict=True)) / (sum(costs) or 1)
        if not share:
            # Start-up, or a wait in Slurm's queue, says nothing about the pace.
            self._start = time.monotonic()
        status = f"{self._total - len(self._left)} of {self._total} runs"
        if not self._left:
            status += f", {len(self._evaluations)} evaluations left"
        elif share:
            status += f", about {timedelta(seconds=round((time.monotonic() - self._start) * (1 / share - 1)))} left"
        for run in ended:
            failure = read_json(self._store.failure(run))
            say(f"{self._names[run.name]}: {'FAILED. ' + failure['reason'] if failure else 'trained.'} {status}.")
        self._bar.update(self._task, completed=share, description=status, refresh=True)

    def _learn_from(self, run: Run) -> None:
        if result := read_json(self._store.result(run)):
            for kind in _kinds(run):
                self._seconds[kind].append(result["seconds"]["training"]["wall"] / run.recipe.env_steps)

    def _cost(self, run: Run) -> float:
        """Its seconds, going by the finished runs that are most like it."""
        alike = next(filter(None, (self._seconds.get(kind) for kind in _kinds(run))), None)
        return fmean(alike) * run.recipe.env_steps if alike else 1.0

    def _done(self, run: Run) -> float:
        if run.name not in self._left:
            return 1.0
        try:
            return float(self._store.progress(run).read_text())
        except (OSError, ValueError):  # It has not started, or the file is being written.
            return 0.0


def _kinds(run: Run) -> list[Any]:
    return [run.recipe.digest, (run.recipe.task, run.recipe.agent), run.recipe.task, None]
