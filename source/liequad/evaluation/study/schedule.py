"""Which job a worker gets next. A new env costs seconds even from the compiler's cache, so workers keep to theirs."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence

from liequad.evaluation.study.jobs import Run, Test
from liequad.evaluation.study.store import Store

type Job = Run | list[tuple[Run, Test]]
"""A training, or evaluations that fly side by side."""


def results_of(job: Job) -> Sequence[tuple[Run, Test | None]]:
    return [(job, None)] if isinstance(job, Run) else job


def by_env(runs: Iterable[Run]) -> dict[str, deque[Run]]:
    """Each env's runs go seed by seed, so that a study that is cut short has some of each cell."""
    groups: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        groups[run.recipe.env].append(run)
    return {env: deque(sorted(group, key=lambda run: run.seed)) for env, group in groups.items()}


class Schedule:
    """Of the given work, whatever is not over in `store`."""

    def __init__(self, runs: Iterable[Run], evaluations: Iterable[tuple[Run, Test]], store: Store) -> None:
        self._store = store
        self._runs = by_env(run for run in runs if not store.is_over(run))
        self._batches: dict[str, list[tuple[Run, Test]]] = defaultdict(list)
        for run, test in evaluations:
            if not store.is_over(run, test):
                self._batches[test.digest].append((run, test))

    def take(self, held: str | None, others: Sequence[str | None]) -> Job | None:
        """The job for a worker that holds the env `held`, while the others hold theirs. None if it has to wait."""
        if held and self._runs.get(held):
            return self._runs[held].popleft()
        for digest, batch in list(self._batches.items()):
            if all(self._store.is_over(run) for run, _ in batch):
                del self._batches[digest]
                if trained := [(run, test) for run, test in batch if self._store.result(run).exists()]:
                    return trained
        left, holders = [env for env, runs in self._runs.items() if runs], Counter(others)
        if not left:
            return None
        fullest = max(left, key=lambda env: len(self._runs[env]) / (1 + holders[env]))
        return self._runs[next((env for env in left if not holders[env]), fullest)].popleft()
