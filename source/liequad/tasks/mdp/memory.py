"""Observation terms with memory, for what one state does not show: commands on their way, and a wrong model."""

import math
from typing import Any

import torch
from isaaclab.managers import ManagerTermBase
from torch import Tensor

from liequad.geometry import so3
from liequad.geometry.symmetry import INVARIANT, VECTORS, transforms
from liequad.geometry.vectors import limit_norm, zeros
from liequad.runtime.restarts import MaskedReset, assign
from liequad.tasks.mdp.commands import measured


class Memory(MaskedReset, ManagerTermBase):
    """Starts each episode at zero. It changes in `advance` only, since a step can be observed more than once."""

    def __init__(self, cfg: Any, env: Any, width: int) -> None:
        super().__init__(cfg, env)
        self._value = zeros(self.num_envs, width, self.device)

    def restart(self, mask: Tensor, drawn: Tensor) -> None:
        assign(self._value, mask, 0)


@transforms(INVARIANT)
class RecentActions(Memory):
    """The last two actions in ±1, and all actions smoothed over `seconds`, as lagging rotors smooth them, [N, 3A]."""

    def __init__(self, cfg: Any, env: Any) -> None:
        super().__init__(cfg, env, env.action_manager.total_action_dim)

    def __call__(self, env: Any, seconds: float = 0.08) -> Tensor:
        actions = env.action_manager
        return torch.cat([actions.action.clamp(-1, 1), actions.prev_action.clamp(-1, 1), self._value], dim=1)

    def advance(self) -> None:
        share = 1 - math.exp(-self._env.step_dt / self.cfg.params["seconds"])
        self._value += share * (self._env.action_manager.action.clamp(-1, 1) - self._value)


@transforms(VECTORS)
class ErrorIntegralW(Memory):
    """∫e_p dt [m·s], [N, 3]. Against wind-up, e_p is cut to `error_limit` [m] and the integral to `limit`."""

    def __init__(self, cfg: Any, env: Any) -> None:
        super().__init__(cfg, env, 3)

    def __call__(self, env: Any, error_limit: float = 0.05, limit: float = 0.05) -> Tensor:
        return self._value

    def advance(self) -> None:
        x, d = measured(self._env)
        gained = self._env.step_dt * limit_norm(x.p_w - d.p_w, self.cfg.params["error_limit"])
        self._value.copy_(limit_norm(self._value + gained, self.cfg.params["limit"]))


class ErrorIntegralD(ErrorIntegralW):
    """R_dᵀ∫e_p dt: gathered in the world, where weight and wind stand still, and shown in the desired frame."""

    def __call__(self, env: Any, error_limit: float = 0.05, limit: float = 0.05) -> Tensor:
        return so3.unrotate(measured(env).d.q, self._value)
