"""skrl's TD3 with noise that goes through the actor, and a traced update."""

from typing import Any

import skrl.agents.torch.td3 as stock
import torch
from skrl.resources.noises.torch import GaussianNoise
from torch import Tensor

from liequad.learning.skrl.learner import stock_settings
from liequad.learning.skrl.off_policy import Batch, OffPolicy
from liequad.learning.skrl.settings import Td3Settings


class TD3(OffPolicy, stock.TD3):
    settings: Td3Settings
    target_policy: Any

    def __init__(self, *, settings: Td3Settings, **kwargs: Any) -> None:
        cfg = stock_settings(settings, stock.TD3_CFG)
        # skrl warns if it has no noises. They are drawn here, where a head can act on them.
        for noise in ("exploration_noise", "smooth_regularization_noise"):
            cfg |= {noise: GaussianNoise, f"{noise}_kwargs": {"mean": 0.0, "std": 1.0, "device": kwargs["device"]}}
        super().__init__(settings=settings, cfg=cfg, **kwargs)
        self.exploration_std = settings.exploration_std
        self.retrace()

    def retrace(self) -> None:
        self._critic_step = self.traced(self._step_critics)
        self._actor_step = self.traced(self._step_actor)

    def schedule(self, progress: float) -> None:
        super().schedule(progress)
        first, last = self.settings.exploration_std, self.settings.final_exploration_std
        self.exploration_std = first + progress * (last - first)

    def action_std(self, observations: Tensor) -> Tensor:
        return torch.tensor(self.exploration_std)

    def explore(self, observations: Tensor) -> Tensor:
        actions = self.policy(observations)
        noise = self.exploration_std * torch.randn_like(actions)
        if share := self.settings.uniform_action_share:
            uniform = torch.rand_like(actions[:, :1]) < share
            noise = torch.where(uniform, torch.empty_like(actions).uniform_(-1, 1) - actions, noise)
        return self.policy.perturb(actions, noise)

    def gradient_step(self, batch: Batch) -> dict[str, Tensor]:
        losses = self._critic_step(batch)
        return losses if (self.updates + 1) % self.settings.policy_delay else losses | self._actor_step(batch)

    def _step_critics(self, batch: Batch) -> dict[str, Tensor]:
        std, clip = self.settings.smooth_regularization_std, self.settings.smooth_regularization_clip
        with torch.no_grad():
            actions = self.target_policy(batch["next_observations"])
            noise = (std * torch.randn_like(actions)).clamp(-clip, clip)
            next_value = self.next_value(batch, self.target_policy.perturb(actions, noise))
        return {"value": self.fit_critics(batch, next_value)}

    def _step_actor(self, batch: Batch) -> dict[str, Tensor]:
        loss = -self.q_values([self.critic_1], batch, self.policy(batch["observations"]))[0].mean()
        losses = {"actor": loss.detach()}
        self.policy_optimizer.descend(self.smoothed(loss, batch["observations"], batch["next_observations"], losses))
        self.move_targets()
        return losses
