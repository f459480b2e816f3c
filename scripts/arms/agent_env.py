"""A wrapped Gymnasium vector env, in the form that liequad's skrl agents train on."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor

from liequad.wrappers import VectorRotationActionWrapper

type Groups = dict[str, Tensor]


class AgentEnv:
    """The policy sees `observation`, and then `desired_goal` if there is one."""

    device, cfg = "cpu", None

    def __init__(self, envs: VectorRotationActionWrapper, steps: int) -> None:
        self._envs, self.num_envs, self.max_episode_length = envs, envs.num_envs, steps
        self._keys = [key for key in ("observation", "desired_goal") if key in envs.single_observation_space.spaces]
        size = sum(envs.single_observation_space[key].shape[0] for key in self._keys)
        self.single_observation_space = {"policy": gym.spaces.Box(-np.inf, np.inf, (size,))}
        self.single_action_space = envs.single_action_space
        # The policy's head needs to know where the rotation ends.
        terms = {"arm": SimpleNamespace(action_dim=envs.values.stop, rotation=envs.rotation)}
        width = envs.single_action_space.shape[0]
        self.action_manager = SimpleNamespace(active_terms=[*terms], get_term=terms.get, total_action_dim=width)

    def _groups(self, observed: dict[str, np.ndarray]) -> Groups:
        return {"policy": torch.from_numpy(np.concatenate([observed[key] for key in self._keys], -1, dtype="float32"))}

    def reset(self, seed: int | None = None) -> tuple[Groups, dict[str, Any]]:
        # Given one number, Gymnasium would seed the envs with its successors, which the next seed's run would share.
        seeds = np.random.SeedSequence(seed).generate_state(self.num_envs).tolist()
        return self._groups(self._envs.reset(seed=seeds)[0]), {}

    def step(self, actions: Tensor) -> tuple[Groups, Tensor, Tensor, Tensor, dict[str, Any]]:
        observed, rewards, terminated, truncated, info = self._envs.step(actions.numpy())
        groups = self._groups(observed)
        final = groups["policy"].clone()
        for index in np.flatnonzero(terminated | truncated):
            final[index] = self._groups(info["final_obs"][index])["policy"]
        outcome = torch.tensor(rewards, dtype=torch.float), torch.tensor(terminated), torch.tensor(truncated)
        return groups, *outcome, {"final_obs": {"policy": final}}

    def close(self) -> None:
        self._envs.close()


class GoalAgentEnv(AgentEnv):
    """Adds what hindsight replay asks for. `observation` must begin with the achieved goal."""

    def __init__(self, envs: VectorRotationActionWrapper, steps: int, within: Callable[[Any, Any], Any]) -> None:
        super().__init__(envs, steps)
        self._within = within
        self._state_size, self._goal_size = (envs.single_observation_space[key].shape[0] for key in self._keys)
        self.reached = torch.zeros(self.num_envs, 2 * self._state_size)
        """`observation` before and after the last step."""
        self.command_manager = SimpleNamespace(get_term=lambda name: self)

    def reset(self, seed: int | None = None) -> tuple[Groups, dict[str, Any]]:
        groups, extras = super().reset(seed)
        self._before = groups["policy"]
        return groups, extras

    def step(self, actions: Tensor) -> tuple[Groups, Tensor, Tensor, Tensor, dict[str, Any]]:
        groups, rewards, terminated, truncated, extras = super().step(actions)
        moments = self._before, extras["final_obs"]["policy"]
        self.reached = torch.cat([moment[:, : self._state_size] for moment in moments], dim=1)
        self._before = groups["policy"]
        if truncated.any():
            extras["log"] = {"Metrics/success": (rewards[truncated] + 1).mean()}
        return groups, rewards, terminated, truncated, extras

    def what_if(self, at: Tensor, reached: Tensor) -> SimpleNamespace:
        """The task in the states `at`, had the goals been those achieved in the states `reached`."""
        goal = reached[:, : self._goal_size]
        return SimpleNamespace(
            observe=lambda group: torch.cat([at, goal], dim=1), reward=lambda: self._reward(at, goal)
        )

    def _reward(self, at: Tensor, goal: Tensor) -> Tensor:
        return self._within(at[:, : self._goal_size], goal).float() - 1
