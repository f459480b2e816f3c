"""Runs LieQuad-Rotate's own observation and reward terms on attitudes and goals that the env is not in."""

import copy
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from liequad.errors import UserError
from liequad.flight.dynamics import State


def at_rest(q: Tensor) -> State:
    """The state of a body that rests at its env's origin with the attitude q [N, 4]."""
    still = torch.zeros_like(q[:, :3])
    return State(still, still, q, still)


class WhatIf:
    """What terms see in place of `env`: B bodies with the attitudes q and the goals `goal`, both [B, 4]."""

    def __init__(self, env: Any, q: Tensor, goal: Tensor) -> None:
        self._env, self.num_envs, self.device, self.step_dt = env, len(q), q.device, env.step_dt
        self.quadrotor = SimpleNamespace(state=at_rest(q), measured=at_rest(q))
        self.command_manager = SimpleNamespace(get_term={"reference": SimpleNamespace(desired=at_rest(goal))}.get)

    def __getattr__(self, name: str) -> Any:
        raise UserError(f"A term reads env.{name}, which cannot be rebuilt from an attitude and a goal alone.")

    def observe(self, group: str) -> Tensor:
        """An observation group with its noise, clipping and scales, [B, O]."""
        manager = copy.copy(self._env.observation_manager)
        manager._env = self
        return manager.compute_group(group)

    def reward(self) -> Tensor:
        """The reward of a step that ends here, [B]."""
        terms = [term for term in self._env.reward_manager._term_cfgs if term.weight]
        rewards: list[Tensor] = [term.weight * self.step_dt * term.func(self, **term.params) for term in terms]
        return sum(rewards, torch.zeros(self.num_envs, device=self.device))
