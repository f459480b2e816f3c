"""rsl_rl's runner with safe checkpoints and short progress lines."""

import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import isaaclab_rl.rsl_rl.utils
from isaaclab_rl.rsl_rl import RslRlVecEnvWrapper, check_rsl_rl_version, handle_deprecated_rsl_rl_cfg
from rsl_rl.runners import OnPolicyRunner
from tensordict import TensorDict
from torch import Tensor

from liequad.learning.checkpoints import read_checkpoint, write_checkpoint
from liequad.learning.equivariant.rsl_rl import EquivariantModel, with_equivariant_models
from liequad.learning.rsl_rl.rotation import add_rotation_head
from liequad.learning.run_log import RunLog


def install() -> None:
    """Have the launcher use `Runner`. It takes import paths for models and algorithms, but not for runners."""
    isaaclab_rl.rsl_rl.utils.OnPolicyRunner = Runner
    # Its announcement of a W&B run crashes on wandb 0.32, which has no `util.generate_id`.
    if launcher := sys.modules.get("isaaclab_rl.entrypoints.backends.train_rsl_rl"):
        vars(launcher)["announce_new_run"] = lambda *_: None


class Runner(OnPolicyRunner):
    """Its checkpoints are written whole or not at all, and are read without executing anything."""

    alg: Any
    logger: RunLog

    def __init__(self, env: Any, train_cfg: dict, *args: Any, **kwargs: Any) -> None:
        if getattr(env.cfg, "equivariant", False):
            train_cfg = with_equivariant_models(train_cfg, env.unwrapped)
        super().__init__(env, train_cfg, *args, **kwargs)
        add_rotation_head(self.alg.get_policy(), env.unwrapped)
        rollouts, logger, project = (self.cfg[key] for key in ("num_steps_per_env", "logger", "wandb_project"))
        self.logger = RunLog(self.logger.log_dir, env.num_envs, rollouts, logger, project, self.device)

    def get_inference_policy(self, device: str | None = None) -> Any:
        actor = super().get_inference_policy(device)
        return actor.for_inference() if isinstance(actor, EquivariantModel) else actor

    def learn(self, num_learning_iterations: int, init_at_random_ep_len: bool = False) -> None:
        first = self.current_learning_iteration
        last = first + num_learning_iterations
        self.alg.progress = first / last
        # The first step compiles, which is no part of the training time.
        self.env.step(self.env.unwrapped.action_manager.action.clone())  # pyright: ignore
        self.env.reset()  # pyright: ignore
        log = self.logger.log

        def log_and_advance(it: int, **values: Any) -> None:
            self.alg.progress = (it + 1) / last
            log(it=it, **values)

        self.logger.log = log_and_advance  # pyright: ignore
        self.logger.begin(num_learning_iterations)
        try:
            super().learn(num_learning_iterations, init_at_random_ep_len)
        except KeyboardInterrupt:
            if self.logger.writer is not None:
                path = Path(str(self.logger.log_dir), f"model_{self.current_learning_iteration}.pt")
                self.save(str(path))
                self.logger.end(resume_from=path)
            raise
        finally:
            self.logger.log = log
        self.logger.end()

    def save(self, path: str, infos: dict | None = None) -> None:
        content = self.alg.save() | {"iter": self.current_learning_iteration, "infos": infos}
        write_checkpoint(content, Path(path), run=Path(path).parent)
        self.logger.save_model(path, self.current_learning_iteration)

    def load(
        self, path: str, load_cfg: dict | None = None, strict: bool = True, map_location: str | None = None
    ) -> dict:
        content = read_checkpoint(Path(path), map_location or self.device)
        if self.alg.load(content, load_cfg, strict):
            # The stored number is that of the last finished iteration.
            self.current_learning_iteration = content["iter"] + 1
        return content["infos"]


def make_runner(env: Any, agent_cfg: Any, run: Path | None = None) -> Runner:
    """A runner for an Isaac Lab env, as the launcher makes it. It logs to the folder `run`."""
    settings = handle_deprecated_rsl_rl_cfg(agent_cfg, check_rsl_rl_version()).to_dict()  # pyright: ignore
    return Runner(RslRlVecEnvWrapper(env, agent_cfg.clip_actions), settings, run and str(run), env.device)


def load_actor(env: Any, agent_cfg: Any, checkpoint: Path) -> Callable[[dict[str, Tensor]], Tensor]:
    """The checkpoint's deterministic actor."""
    runner = make_runner(env, agent_cfg)
    runner.load(str(checkpoint), {"actor": True})
    actor = runner.get_inference_policy()
    bound = agent_cfg.clip_actions or math.inf
    return lambda observations: actor(TensorDict(observations, batch_size=[len(observations["policy"])])).clamp(
        -bound, bound
    )
