"""An Isaac Lab env as the agents need it."""

from typing import Any

import gymnasium
import numpy as np
import torch
from skrl.envs.wrappers.torch import Wrapper
from torch import Tensor


def critic_groups(env: Any) -> tuple[str, ...]:
    """The observation groups that a critic reads, in order, for an unwrapped env."""
    groups = env.single_observation_space.keys()
    return ("critic",) if "critic" in groups else tuple(name for name in ("policy", "privileged") if name in groups)


class Env(Wrapper):
    """skrl's `observations` are the "policy" group. Its `states` are the critic's groups, where they differ."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.critic_groups = critic_groups(self._unwrapped)
        self._privileged = self.critic_groups != ("policy",)
        self._states: Tensor | None = None
        self.reached: dict[str, Tensor | None] = {}
        """`next_observations` and `next_states` of the last step, as they were before any reset."""

    @property
    def observation_space(self) -> gymnasium.Space:
        return self._unwrapped.single_observation_space["policy"]

    @property
    def state_space(self) -> gymnasium.Space | None:
        size = sum(self._unwrapped.single_observation_space[name].shape[0] for name in self.critic_groups)
        return gymnasium.spaces.Box(-np.inf, np.inf, (size,)) if self._privileged else None

    @property
    def action_space(self) -> gymnasium.Space:
        # Isaac Lab calls the actions unbounded, on which skrl's TD3 crashes and a uniform warm-up means nothing.
        return gymnasium.spaces.Box(-1.0, 1.0, self._unwrapped.single_action_space.shape)

    def _state_of(self, groups: dict[str, Tensor]) -> Tensor | None:
        return torch.cat([groups[name] for name in self.critic_groups], dim=-1) if self._privileged else None

    def reset(self, seed: int | None = None) -> tuple[Tensor, dict[str, Any]]:
        groups, extras = self._env.reset(seed=seed)
        self._states = self._state_of(groups)
        return groups["policy"], extras

    def step(self, actions: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, Any]:
        """Observations [N, O] after resets, then rewards, terminations and time-outs [N, 1], and the env's extras."""
        groups, rewards, terminated, truncated, extras = self._env.step(actions)
        self._states = self._state_of(groups)
        # skrl would store the next episode's first observation, and bootstrap from it. `final_obs` covers all envs and
        # lingers on later steps, so only the mask says where it is true.
        ended, final = (terminated | truncated)[:, None], extras.get("final_obs", groups)
        last = {name: torch.where(ended, final[name], groups[name]) for name in {"policy", *self.critic_groups}}
        self.reached = {"next_observations": last["policy"], "next_states": self._state_of(last)}
        # A crash on an episode's last step has no future to bootstrap from.
        return groups["policy"], rewards[:, None], terminated[:, None], (truncated & ~terminated)[:, None], extras

    def state(self) -> Tensor | None:
        return self._states

    def render(self, *args: Any, **kwargs: Any) -> None:
        """Isaac Lab's step feeds the viewers."""

    def close(self) -> None:
        self._env.close()
