"""Trains a study's runs, one after another in the same compiled env wherever they can share one."""

import gc
from contextlib import ExitStack, closing
from importlib.metadata import version
from operator import itemgetter
from pathlib import Path
from typing import Any

import torch
from isaaclab.app import launch_simulation

from liequad.errors import UserError
from liequad.evaluation.study.curve import Snapshots, measure_curve
from liequad.evaluation.study.identity import training_digests
from liequad.evaluation.study.jobs import Run
from liequad.evaluation.study.store import Stopwatch, Store, write_json
from liequad.learning.rsl_rl import runner as rsl_rl
from liequad.learning.skrl import runner as skrl
from liequad.runtime.fused_env import FusedEnv
from liequad.tasks.launcher import make_env
from liequad.tasks.record import Record
from liequad.tasks.setup import Setup


class Trainer:
    """Isaac Lab allows one env at a time, so `close` comes before any other is made."""

    def __init__(self, store: Store, watch: Stopwatch, wandb: str | None) -> None:
        self._store, self._watch, self._wandb = store, watch, wandb
        self._open = ExitStack()
        self._env: Any = None
        self._reusable_for: str | None = None

    def close(self) -> None:
        if self._env is not None:
            self._env = self._reusable_for = None
            self._open.close()
            torch._dynamo.reset()
            gc.collect()

    def train(self, run: Run) -> None:
        """Leave an ordinary run folder, with the result as its last file."""
        recipe, folder = run.recipe, self._store.run_folder(run)
        with self._watch.timing("start_up"):
            setup = Setup.parse(recipe.task, recipe.agent, recipe.words)
            env_cfg, agent_cfg = setup.resolve()
            if training_digests(Record.of(setup, env_cfg, agent_cfg), recipe.files)[0] != recipe.digest:
                raise UserError("Its configuration, or a file that it names, has changed since the study started.")
            self._adapt(run, env_cfg, agent_cfg)
            Record.of(setup, env_cfg, agent_cfg).write(folder)
        env = self._env_for(run, env_cfg)
        with self._watch.timing("training"):
            snapshots = self._learn(env, run, agent_cfg, folder)
        if not all(values.isfinite().all() for values in snapshots.weights[-1].values()):
            raise UserError("Training diverged: the policy's weights are not finite.")
        with self._watch.timing("curve"):
            inputs = itemgetter("policy") if isinstance(agent_cfg, dict) else dict
            curve = measure_curve(snapshots, inputs, run.seed)
        with self._watch.timing("start_up"):
            # An agent is full of cycles, and holds its replay until they are swept.
            del snapshots
            gc.collect()
        self._store.progress(run).unlink(missing_ok=True)
        facts = {"liequad": version("liequad"), "device": str(env.device), "env_steps": recipe.env_steps}
        write_json(self._store.result(run), facts | {"curve": curve, "seconds": self._watch.take()})

    def _adapt(self, run: Run, env_cfg: Any, agent_cfg: Any) -> None:
        env_cfg.seed = run.seed
        if isinstance(agent_cfg, dict):
            agent_cfg["seed"], settings = run.seed, agent_cfg["agent"]
            if "save_replay" in settings:
                settings["save_replay"] = False
            if self._wandb:
                settings["experiment"] |= {"wandb": True, "wandb_project": self._wandb}
        else:
            agent_cfg.seed, agent_cfg.device = run.seed, env_cfg.sim.device
            if self._wandb:
                agent_cfg.logger, agent_cfg.wandb_project = "wandb", self._wandb

    def _env_for(self, run: Run, cfg: Any) -> Any:
        if self._reusable_for != run.recipe.env:
            with self._watch.timing("start_up"):
                self.close()
                self._open.enter_context(launch_simulation(cfg, {"device": cfg.sim.device}))
                self._env = env = self._open.enter_context(closing(make_env(cfg)))
            with self._watch.timing("compilation"):
                env.reset()
                env.step(env.action_manager.action.clone())
            # A curriculum, a start-up event or a contact solver would carry something from one run into the next.
            forgets = isinstance(env, FusedEnv) and not env.plan.slow_terms
            self._reusable_for = run.recipe.env if forgets and "startup" not in env.event_manager.active_terms else None
        self._env.cfg.equivariant, self._env.common_step_counter = cfg.equivariant, 0
        return self._env

    def _learn(self, env: Any, run: Run, agent_cfg: Any, folder: Path) -> Snapshots:
        progress = self._store.progress(run)
        snapshots = Snapshots(env, run.recipe.env_steps // env.num_envs, lambda share: progress.write_text(str(share)))
        env.reset(seed=run.seed)
        if isinstance(agent_cfg, dict):
            runner: Any = skrl.make_runner(snapshots, agent_cfg, folder)
            snapshots.actor = runner.agent.policy
            runner.run()
        else:
            runner = rsl_rl.make_runner(snapshots, agent_cfg, folder)
            snapshots.actor = runner.alg.get_policy()
            runner.learn(agent_cfg.max_iterations, agent_cfg.init_at_random_ep_len)
        snapshots.take()
        return snapshots
