"""What a training run reports, under the same names whichever library trains it."""

import contextlib
import io
import json
import os
import shutil
import time
from pathlib import Path
from typing import Any

import torch.distributed as dist
from rsl_rl.utils.log_writer import LogWriter
from rsl_rl.utils.logger import Logger
from torch.utils.tensorboard import SummaryWriter

from liequad.errors import UserError
from liequad.learning.checkpoints import RECORD_FILE
from liequad.learning.progress import Progress

ENV_STEPS = "Train/env_steps"


def require_wandb_login() -> None:
    """W&B would wait at a prompt, which a batch job never answers."""
    import wandb

    if wandb.setup().settings.mode not in ("offline", "dryrun", "disabled") and not wandb.login(
        prompt=False, verify=False
    ):
        raise UserError(
            "Weights & Biases has no login here. Run `wandb login`, set WANDB_API_KEY, "
            "or set WANDB_MODE=offline to keep the run on disk."
        )


class WandbWriter(SummaryWriter, LogWriter):
    """TensorBoard, and a W&B run with the run's record, one row for each iteration, and the checkpoints."""

    def __init__(self, log_dir: str, project: str) -> None:
        import wandb

        require_wandb_login()
        super().__init__(log_dir, flush_secs=10)
        record = Path(log_dir, RECORD_FILE)
        config = json.loads(record.read_text(encoding="utf-8")) if record.is_file() else {}
        entity = os.getenv("WANDB_ENTITY") or os.getenv("WANDB_USERNAME")
        name = os.getenv("WANDB_NAME") or Path(log_dir).name
        try:
            self._run = wandb.init(entity=entity, project=project, dir=log_dir, name=name, config=config)
        except wandb.Error as error:
            raise UserError(f"Weights & Biases cannot start a run: {error}") from None
        if not self._run.offline and not self._run.disabled:
            print(f"Resume or play this run anywhere with --checkpoint wandb:{self._run.path}")
        # An iteration is a different amount of experience for each agent.
        self._run.define_metric("*", step_metric=ENV_STEPS)
        self._row: dict[str, float] = {}
        self._videos: set[Path] = set()

    def add_scalar(self, tag: str, scalar_value: Any, global_step: int) -> None:  # pyright: ignore
        # These repeat two curves with seconds for steps.
        if not tag.endswith("/time"):
            super().add_scalar(tag, scalar_value, global_step)
            self._row[tag] = float(scalar_value)

    def commit(self, iteration: int) -> None:
        self._run.log(self._row, step=iteration, commit=True)
        self._row = {}

    def save_model(self, model_path: str, it: int) -> None:
        # Under the one name that `--checkpoint wandb:ENTITY/PROJECT/RUN` looks for.
        copy = shutil.copy(model_path, Path(self._run.dir, f"model_{it}.pt"))
        self._run.save(copy, base_path=self._run.dir, policy="now")

    def save_video(self, video: Path, it: int) -> None:
        import wandb

        if video not in self._videos:
            self._videos.add(video)
            self._run.log({"video": wandb.Video(str(video), format="mp4")}, step=it, commit=False)

    def stop(self) -> None:
        self._run.finish()


class RunLog(Logger):
    """rsl_rl's logger, for both libraries, with a progress line in place of its table. Only rank 0 writes."""

    def __init__(
        self, run: str | None, num_envs: int, rollouts: int, logger: Any, wandb_project: str, device: str
    ) -> None:
        """`logger` is "tensorboard", "wandb" or one of rsl_rl's writer configs. An iteration is `rollouts` steps."""
        if logger == "wandb":
            logger = {"class_name": WandbWriter, "project": wandb_project}
        rank, ranks = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
        cfg = {"algorithm": {}, "num_steps_per_env": rollouts, "logger": logger, "neptune_project": wandb_project}
        super().__init__(run, cfg, {}, num_envs, ranks > 1, ranks, rank, device)
        # rsl_rl would copy the uncommitted changes of the checkout around it into the run, and upload them to W&B.
        self.git_status_repos.clear()
        self._per_iteration = rollouts * num_envs * ranks

    def begin(self, iterations: int) -> None:
        """Start the clock for that many iterations."""
        self._progress = Progress(iterations * self._per_iteration)
        self._start = time.perf_counter()

    def log(self, it: int, start_it: int, *args: Any, **kwargs: Any) -> None:
        if self.writer is None:
            return
        self._progress.update((it + 1 - start_it) * self._per_iteration, self.ep_extras)
        with contextlib.redirect_stdout(io.StringIO()):
            super().log(it, start_it, *args, **kwargs)
        self.writer.add_scalar(ENV_STEPS, (it + 1) * self._per_iteration, it)
        if isinstance(self.writer, WandbWriter):
            self.writer.commit(it)

    def end(self, resume_from: Path | None = None) -> None:
        """Close the run. `resume_from` is the checkpoint of one that was interrupted."""
        if self.writer is None:
            return
        elapsed = time.perf_counter() - self._start
        if isinstance(self.writer, SummaryWriter):
            # Its thread would otherwise stay for as long as the process, which may train many runs.
            self.writer.close()
        self.stop_logging_writer()
        hint = f" Resume with --checkpoint {resume_from}" if resume_from else f" Next: liequad eval {self.log_dir}"
        recorded = Path(str(self.log_dir), RECORD_FILE).is_file()
        print(("Stopped." if resume_from else f"Trained in {elapsed:.1f} s.") + hint * recorded)
