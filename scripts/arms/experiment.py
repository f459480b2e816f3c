"""Training and scoring the runs of one task."""

import dataclasses
import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from agent_env import AgentEnv, GoalAgentEnv
from recipes import Recipe

from liequad.errors import say
from liequad.geometry.representations import NAMED
from liequad.learning.checkpoints import newest_checkpoint
from liequad.learning.skrl.learner import read_agent
from liequad.learning.skrl.runner import make_runner, read_actor

CHECKPOINTS = 10
"""In a run of the recipe's length."""
_SCORING_SEED = 2**32
"""Beyond every seed of training."""


class Experiment:
    """A task's simulators, which serve one run after another."""

    def __init__(self, task: str, recipe: Recipe) -> None:
        # Each suite takes seconds to import.
        if recipe.has_goals:
            import fetch as suite
        else:
            import panda as suite

        self._suite, self._recipe = suite, recipe
        self.simulators = suite.simulators(task, recipe.envs)

    def wrapped(self, action: str) -> Any:
        """The simulators under a named action. As in the primer, no delta is centred."""
        return self._suite.with_rotation(self.simulators, dataclasses.replace(NAMED[action], centring="none"))

    def env(self, action: str) -> AgentEnv:
        if self._recipe.has_goals:
            return GoalAgentEnv(self.wrapped(action), self._suite.STEPS, self._suite.within)
        return AgentEnv(self.wrapped(action), self._suite.STEPS)

    def _config(self, seed: int, timesteps: int) -> dict[str, Any]:
        recipe = self._recipe
        experiment = {"directory": "", "checkpoint_interval": recipe.steps // recipe.envs // CHECKPOINTS}
        return {
            "seed": seed,
            "models": {"actor": recipe.body, "critic": recipe.body},
            "memory": recipe.memory,
            "agent": recipe.agent | {"experiment": experiment},
            "trainer": {"timesteps": timesteps, "stagger_episodes": False},
        }

    def steps_of(self, checkpoint: Path) -> int:
        """The env steps that it was trained for."""
        return read_agent(checkpoint, "cpu")["timestep"] * self._recipe.envs

    def train(self, action: str, seed: int, steps: int, run: Path) -> None:
        """Bring the run in the folder `run` to `steps` env steps, from its newest checkpoint if it has one."""
        checkpoint = newest_checkpoint(run)
        done = self.steps_of(checkpoint) if checkpoint else 0
        say(f"{run}: {done:,} of {steps:,} steps are done.")
        if (left := math.ceil((steps - done) / self._recipe.envs)) > 0:
            runner = make_runner(self.env(action), self._config(seed, left), run)
            if checkpoint:
                runner.agent.load(str(checkpoint))
            runner.run()

    @torch.no_grad()
    def score(self, action: str, checkpoint: Path, episodes: int) -> float:
        """With no noise, on fixed starts: the share of episodes that end at their goal, or else the mean return."""
        env, scores = self.env(action), []
        actor = read_actor(env, self._config(0, 1), checkpoint)
        for batch in range(math.ceil(episodes / env.num_envs)):
            groups, _ = env.reset(_SCORING_SEED + batch)
            returns, running = torch.zeros(env.num_envs), torch.ones(env.num_envs, dtype=torch.bool)
            while running.any():
                groups, rewards, terminated, truncated, _ = env.step(actor(groups["policy"]))
                returns += rewards * running
                running &= ~(terminated | truncated)
            scores.append(rewards + 1 if self._recipe.has_goals else returns)
        return float(np.concatenate(scores)[:episodes].mean())
