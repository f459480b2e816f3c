"""What `liequad study` does."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

import filelock

from liequad.errors import UserError, say
from liequad.evaluation.study.jobs import Plan
from liequad.evaluation.study.local import run_locally
from liequad.evaluation.study.plan import keep_plan, kept_plan, read_plan
from liequad.evaluation.study.progress import Progress
from liequad.evaluation.study.schedule import Schedule
from liequad.evaluation.study.slurm import await_jobs, run_on_slurm, sbatch_options
from liequad.evaluation.study.store import Stopwatch, Store, write_json
from liequad.evaluation.study.worker import Wandb


def run_study(
    name: str | None,
    out: Path,
    workers: int | None = None,
    slurm: str | None = None,
    wandb: str | None = None,
    dry_run: bool = False,
    train: bool = True,
) -> dict[str, Any]:
    """Do whatever of a study has no result in the folder `out`, and write the report there.

    With no `name`, or with one of the folder's own plans, it only writes the report.
    Workers are spawned, so a script that calls this needs the guard `if __name__ == "__main__"`.
    """
    store, watch = Store(out.expanduser().resolve()), Stopwatch()
    store.check()
    options = None if slurm is None else sbatch_options(slurm)
    with watch.timing("checks"):
        kept = kept_plan(name, store)
        plan = kept or read_plan(str(name))
    due = [run for run in plan.runs if not store.result(run).exists()]
    counts = {"runs": len(plan.runs), "envs": len({run.recipe.env for run in plan.runs})}
    if dry_run:
        unflown = sum(not store.result(*pair).exists() for pair in plan.evaluations)
        steps = sum(run.recipe.env_steps for run in due)
        return counts | {"runs_left": len(due), "env_steps_left": steps, "evaluations_left": unflown}
    if kept:
        return _report(plan, store)
    if wandb:
        from liequad.learning.run_log import require_wandb_login

        require_wandb_login()
    store.create()
    if others := len(set(store.folder.glob("runs/*/result.json")) - set(map(store.result, plan.runs))):
        say(f"Stored runs of other configurations or seeds: {others}. They are kept, and left out of the report.")
    stored = sum(store.result(*pair).exists() for pair in plan.evaluations)
    count = workers or len(os.sched_getaffinity(0))
    if train:
        with _alone_in(store):
            keep_plan(plan, store)
            say(f"{len(due)} of {len(plan.runs)} runs to train.")
            group = Wandb(wandb, f"{plan.name}-{store.folder.name}", plan.run_names) if wandb else None
            _work(plan, store, count if options is None else workers, options, group)
    else:
        keep_plan(plan, store)
        trained = [(run, test) for run, test in plan.evaluations if store.result(run).exists()]
        run_locally(Schedule([], trained, store), store, count, None, lambda: None)
    if sum(store.result(*pair).exists() for pair in plan.evaluations) > stored:
        write_json(store.launches / f"{uuid4().hex}.json", {"seconds": watch.take()})
    return _report(plan, store)


def _report(plan: Plan, store: Store) -> dict[str, Any]:
    from liequad.evaluation.study.report.write import write_report

    return write_report(plan, store)


@contextmanager
def _alone_in(store: Store) -> Iterator[None]:
    try:
        lock = filelock.FileLock(store.folder / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(f"A study is running in {store.folder}. --no-train reports on it meanwhile.") from None
    try:
        with lock:
            yield
    except KeyboardInterrupt:
        say("Stopped. The same command resumes the study, and --no-train reports what has finished.")
        raise


def _work(plan: Plan, store: Store, count: int | None, slurm: dict[str, Any] | None, wandb: Wandb | None) -> None:
    with Progress(plan, store) as progress:
        await_jobs(store, progress.update)
    # What failed before is tried again, since the cause may have been the machine's.
    for run, test in plan.evaluations:
        for path in (store.failure(run), store.failure(run, test)):
            path.unlink(missing_ok=True)
    with Progress(plan, store) as progress:
        if slurm is None:
            run_locally(Schedule(plan.runs, plan.evaluations, store), store, count or 1, wandb, progress.update)
        else:
            run_on_slurm(plan.evaluations, store, count, slurm, wandb, progress.update)
