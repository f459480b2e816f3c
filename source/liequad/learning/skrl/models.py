"""skrl models around any body from `liequad.learning.bodies`. Actions lie in [−1, 1]."""

import math
from abc import abstractmethod
from typing import Any

import torch
import torch.nn.functional as F
from skrl.models.torch import GaussianMixin, Model
from torch import Tensor, nn

type Outputs = tuple[Tensor, dict[str, Any]]

LOG_STD_RANGE = (-7.0, 2.0)


def gaussian_log_prob(standardised: Tensor, log_std: Tensor) -> Tensor:
    """Log-density [B, 1] of a diagonal Gaussian at a point that lies `standardised` [B, A] deviations from its mean."""
    constant = 0.5 * math.log(2 * math.pi) * standardised.shape[-1]
    return -torch.addcmul(log_std, standardised, standardised, value=0.5).sum(-1, keepdim=True) - constant


class Actor(Model):
    """A body, and a head that reshapes its mean. Calling it on observations [B, O] gives the deterministic action."""

    def __init__(self, body: nn.Module, head: nn.Module, **spaces: Any) -> None:
        super().__init__(**spaces)
        self.body = body
        self.head = head

    @abstractmethod
    def forward(self, observations: Tensor) -> Tensor: ...

    # skrl declares `role` as a keyword, and its own mixins pass it by position.
    def compute(self, inputs: dict[str, Any], role: str = "") -> Outputs:
        return self(inputs["observations"]), {}

    def act(self, inputs: dict[str, Any], *, role: str = "") -> Outputs:
        return self.compute(inputs, role)


class GaussianActor(GaussianMixin, Actor):
    """PPO's: a Gaussian about the head's output, with learned deviations. The env clips the samples."""

    def __init__(self, body: nn.Module, head: nn.Module, initial_log_std: float, **spaces: Any) -> None:
        Actor.__init__(self, body, head, **spaces)
        GaussianMixin.__init__(self, clip_log_std=False)
        self.log_std = nn.Parameter(torch.full((self.num_actions,), float(initial_log_std)))

    def forward(self, observations: Tensor) -> Tensor:
        return self.head(self.body(observations))

    def compute(self, inputs: dict[str, Any], role: str = "") -> Outputs:
        return self(inputs["observations"]), {"log_std": self.log_std}


class SquashedActor(Actor):
    """SAC's: tanh of a Gaussian. skrl's Gaussian clips instead, and its log-probability ignores the bound."""

    def __init__(self, body: nn.Module, head: nn.Module, initial_log_std: float, **spaces: Any) -> None:
        super().__init__(body, head, **spaces)
        self._initial_log_std = initial_log_std

    def gaussian(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        """Mean and log-deviation [B, A] before tanh."""
        mean, log_std = self.body(observations).chunk(2, dim=-1)
        return self.head(mean), F.hardtanh(log_std + self._initial_log_std, *LOG_STD_RANGE)

    def forward(self, observations: Tensor) -> Tensor:
        return self.gaussian(observations)[0].tanh()

    def act(self, inputs: dict[str, Any], *, role: str = "") -> Outputs:
        mean, log_std = self.gaussian(inputs["observations"])
        noise = torch.randn_like(mean)
        sample = torch.addcmul(mean, log_std.exp(), noise)
        # log(1 − tanh² u), in a form that stays finite where tanh rounds to 1.
        log_slope = 2 * (math.log(2) - sample - F.softplus(-2 * sample))
        return sample.tanh(), {"log_prob": gaussian_log_prob(noise, log_std + log_slope), "log_std": log_std}


class DeterministicActor(Actor):
    """TD3's: the head's output on tanh of the body's."""

    def forward(self, observations: Tensor) -> Tensor:
        return self.head(self.body(observations).tanh())

    def perturb(self, actions: Tensor, noise: Tensor) -> Tensor:
        """Add noise to actions [B, A], for exploration and for target smoothing."""
        return (actions + noise).clamp(-1.0, 1.0)


class Critic(Model):
    """V, or Q when given `taken_actions`. It reads `states` where the env has them."""

    def __init__(self, body: nn.Module, **spaces: Any) -> None:
        super().__init__(**spaces)
        self.body = body

    def compute(self, inputs: dict[str, Any], *, role: str = "") -> Outputs:
        features = inputs["states" if self.num_states else "observations"]
        if "taken_actions" in inputs:
            features = torch.cat([features, inputs["taken_actions"]], dim=-1)
        return self.body(features), {}

    def act(self, inputs: dict[str, Any], *, role: str = "") -> Outputs:
        return self.compute(inputs)
