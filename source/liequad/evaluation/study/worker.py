"""A process that stays warm from one job to the next. It imports the simulator only once it has its own settings."""

import gc
import multiprocessing
import os
import shutil
import signal
import sys
import threading
import traceback
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

from liequad.errors import UserError
from liequad.evaluation.study.jobs import Run
from liequad.evaluation.study.schedule import Job, results_of
from liequad.evaluation.study.store import Stopwatch, Store

_THREAD_COUNTS = "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"


@dataclass(frozen=True)
class Wandb:
    project: str
    group: str
    names: dict[str, str]
    """For each run's folder."""


class Worker:
    """The study's handle on one such process. `connection` has something to read when `job` is over."""

    def __init__(self, store: Store, wandb: Wandb | None) -> None:
        self._store = store
        # A fork would inherit the parent's thread pools, and CUDA does not survive one.
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, store, wandb))
        self._process.start()
        theirs.close()
        self.job: Job | None = None
        self.env: str | None = None
        """The digest of the env that it holds."""

    def start(self, job: Job) -> None:
        self.job, self.env = job, job.recipe.env if isinstance(job, Run) else None
        self.connection.send(job)

    def finish(self) -> bool:
        """Note how the job ended, and say whether the worker can go on. A failure may have left it in any state."""
        try:
            reason = self.connection.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            code = self._process.exitcode or 0
            how = f"signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exit status {code}"
            reason = f"Its worker ended with {how}."
        if reason and self.job is not None:
            for run, test in results_of(self.job):
                self._store.fail(run, test, reason)
        self.job = None
        return not reason

    def stop(self) -> None:
        self._process.kill()
        self._process.join()
        self.connection.close()


def _serve(connection: Connection, store: Store, wandb: Wandb | None) -> None:
    # Ctrl-C, and Slurm's warning of its time limit, are for the parent.
    for number in (signal.SIGINT, signal.SIGUSR2):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    os.environ.update(dict.fromkeys(_THREAD_COUNTS, "1"))
    # This names the W&B service of the launch, which a Slurm job outlives and cannot reach from another node.
    os.environ.pop("WANDB_SERVICE", None)
    if wandb:
        os.environ["WANDB_RUN_GROUP"] = wandb.group
    shared_log = store.folder / "workers.log"
    _print_to(shared_log)
    watch = Stopwatch()
    with watch.timing("start_up"):
        from liequad.evaluation.study.testing import evaluate_runs
        from liequad.evaluation.study.training import Trainer

        # The sweep after each run would otherwise go through every imported object.
        gc.freeze()
    trainer = Trainer(store, watch, wandb and wandb.project)
    while True:
        job: Job = connection.recv()
        try:
            if isinstance(job, Run):
                folder = store.run_folder(job)
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir(parents=True)
                _print_to(folder / "log.txt")
                if wandb:
                    os.environ["WANDB_NAME"] = wandb.names[job.name]
                trainer.train(job)
            else:
                _print_to(shared_log)
                with watch.timing("evaluation"):
                    trainer.close()
                evaluate_runs(job, store, watch)
        except Exception as error:  # Whatever it is, it is this job's failure and not the study's.
            traceback.print_exc()
            connection.send(str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}")
        else:
            connection.send(None)


def _end_with_parent() -> None:
    """A worker that outlived a killed study would write into the runs of the next launch."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _print_to(path: Path) -> None:
    with path.open("a") as file:
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
            os.dup2(file.fileno(), stream.fileno())
