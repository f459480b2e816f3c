"""Penalties that make an actor's output smooth: the two of CAPS (Mysore et al., 2021), and one on its size."""

from collections.abc import Callable
from typing import Any

import torch
from pydantic import BaseModel, ConfigDict, NonNegativeFloat
from torch import Tensor


class Smoothness(BaseModel):
    """The weights of three mean squared differences, which are added to the actor's loss. All are off by default."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    temporal: NonNegativeFloat = 0.0
    """Between the actions at an observation and at the next one."""
    spatial: NonNegativeFloat = 0.0
    """Between the actions at an observation and at a noisy copy of it."""
    magnitude: NonNegativeFloat = 0.0
    """Between the action and the one that hovers."""
    noise_std: NonNegativeFloat = 0.05
    """Of the noisy copy, in the observation's scaled units."""

    @property
    def enabled(self) -> bool:
        return bool(self.temporal or self.spatial or self.magnitude)

    def loss(
        self, actor: Callable[[Tensor], Tensor], observations: Tensor, next_observations: Tensor, hover: Tensor
    ) -> Tensor:
        """The weighted sum, for a deterministic `actor`, observations [B, O] and the hovering action [A]."""
        noisy = observations + self.noise_std * torch.randn_like(observations)
        now, later, disturbed = actor(torch.cat([observations, next_observations, noisy])).chunk(3)
        return (
            self.temporal * (now - later).square()
            + self.spatial * (now - disturbed).square()
            + self.magnitude * (now - hover).square()
        ).mean()


def hover_action(env: Any) -> Tensor:
    """The action [A] that holds the nominal vehicle still. It is zero for an action term that does not give one."""
    terms = [env.action_manager.get_term(name) for name in env.action_manager.active_terms]
    values = [value for term in terms for value in getattr(term, "hover_action", [0.0] * term.action_dim)]
    return torch.tensor(values, dtype=torch.float, device=env.device)
