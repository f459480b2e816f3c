"""Works through a study as one Slurm job array. Each job is a warm worker with its own share of the runs."""

import hashlib
import itertools
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import submitit
from submitit.core.utils import FailedJobError

from liequad.errors import UserError, say
from liequad.evaluation.study.jobs import Run, Test
from liequad.evaluation.study.local import run_locally
from liequad.evaluation.study.schedule import Schedule, by_env
from liequad.evaluation.study.store import Store
from liequad.evaluation.study.worker import Wandb

_POLL_S = 10
"""Between questions to the cluster's controller."""


@dataclass
class _Share:
    """One job. Whenever it is queued again, it goes on from its finished runs."""

    runs: list[Run]
    evaluations: list[tuple[Run, Test]]
    store: Store
    wandb: Wandb | None

    def __call__(self) -> None:
        job, before = os.environ["SLURM_JOB_ID"], self._over()

        def requeue(*_: Any) -> None:
            # A run that is longer than the time limit would otherwise go round for ever.
            if self._over() > before and subprocess.run(["scontrol", "requeue", job]).returncode == 0:
                sys.exit(1)

        # Slurm sends this shortly before the time limit. submitit's own handler breaks unless it has set the limit.
        signal.signal(signal.SIGUSR2, requeue)
        # submitit ignores this one, and a job that outlived its worker would record a preemption as a failed run.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        run_locally(Schedule(self.runs, self.evaluations, self.store), self.store, 1, self.wandb, lambda: None)

    def _over(self) -> int:
        return sum(self.store.is_over(run) + self.store.is_over(run, test) for run, test in self.evaluations)


def sbatch_options(text: str) -> dict[str, Any]:
    """From words such as `--partition=gpu --exclusive`. The dashes are optional."""
    if shutil.which("sbatch") is None:
        raise UserError("--slurm needs Slurm, and there is no sbatch here.")
    try:
        words = [word.removeprefix("--").partition("=") for word in shlex.split(text)]
    except ValueError as error:
        raise UserError(f"--slurm: {error}.") from None
    for key, _, value in words:
        if not (key[:1].isalpha() and key.replace("-", "").isalnum() and value.isprintable()):
            raise UserError(f"--slurm takes long options of sbatch, such as '--time=4:00:00', not '{key}'.")
        if key in ("job-name", "array"):
            raise UserError(f"--slurm: the study sets --{key} itself.")
    return {key: value if equals else True for key, equals, value in words}


def _job_name(store: Store) -> str:
    return f"liequad-{hashlib.sha256(bytes(store.folder)).hexdigest()[:12]}"


def _queued(store: Store) -> bool:
    """submitit would ask sacct, which many clusters do not keep. A controller that does not answer is asked again."""
    answer = subprocess.run(["squeue", "--noheader", "--me", f"--name={_job_name(store)}"], capture_output=True)
    return bool(answer.returncode or answer.stdout.strip())


def await_jobs(store: Store, tick: Callable[[], None]) -> None:
    """Return once Slurm has no job of this folder. Those of a launch that was killed go on without it."""
    if not (mark := store.folder / "slurm" / "submitted").exists():
        return
    if shutil.which("squeue") is None:
        raise UserError(f"Slurm jobs may still be at work in this folder. If they are not, delete {mark}.")
    say(f"Waiting for the Slurm jobs named {_job_name(store)}. Ctrl-C cancels them.")
    try:
        for second in itertools.count():
            if second % _POLL_S == 0 and not _queued(store):
                break
            tick()
            time.sleep(1)
    except KeyboardInterrupt:
        subprocess.run(["scancel", "--me", f"--name={_job_name(store)}"])
        raise
    mark.unlink()
    tick()


def run_on_slurm(
    evaluations: list[tuple[Run, Test]],
    store: Store,
    count: int | None,
    options: dict[str, Any],
    wandb: Wandb | None,
    tick: Callable[[], None],
) -> None:
    """Train and evaluate in `count` jobs, by default one for each env config."""
    if not (due := [pair for pair in evaluations if not store.is_over(*pair)]):
        return
    groups = [list(group) for group in by_env({run.name: run for run, _ in due}.values()).values()]
    if count:
        runs = [run for group in groups for run in group]
        groups = [runs[index * len(runs) // count : (index + 1) * len(runs) // count] for index in range(count)]
    shares = [_Share(group, [pair for pair in due if pair[0] in group], store, wandb) for group in groups if group]
    folder = store.folder / "slurm"
    folder.mkdir(exist_ok=True)
    executor = submitit.SlurmExecutor(folder)
    # submitit's own time limit is five minutes. With none, the partition's holds.
    executor.update_parameters(job_name=_job_name(store), time=None, wckey=None, additional_parameters=options)
    (folder / "submitted").touch()
    try:
        executor.submit_array(shares)
    except FailedJobError as error:
        (folder / "submitted").unlink()
        raise UserError(f"Slurm refused the jobs. {error}") from None
    await_jobs(store, tick)
    for run, test in due:
        for each in (None, test):
            if not store.is_over(run, each):
                store.fail(run, each, "Its Slurm job ended before it did. The folder 'slurm' has the job's output.")
