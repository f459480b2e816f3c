"""skrl's SAC with a temperature that is saved and shared by all ranks, and a traced update."""

import math
from typing import Any

import skrl.agents.torch.sac as stock
import torch
from torch import Tensor, nn

from liequad.learning.skrl.learner import stock_settings
from liequad.learning.skrl.off_policy import Batch, OffPolicy
from liequad.learning.skrl.settings import SacSettings


class SAC(OffPolicy, stock.SAC):
    settings: SacSettings

    def __init__(self, *, settings: SacSettings, **kwargs: Any) -> None:
        super().__init__(settings=settings, cfg=stock_settings(settings, stock.SAC_CFG), **kwargs)
        self.log_temperature = nn.Parameter(torch.tensor(math.log(settings.initial_entropy_value), device=self.device))
        self.checkpoint_modules["log_temperature"] = temperature = nn.ParameterList([self.log_temperature])
        self.entropy_optimizer = self.add_optimizer("entropy_optimizer", temperature)
        self.retrace()

    def retrace(self) -> None:
        self._step = self.traced(self._gradient_step)

    def resume(self) -> None:
        super().resume()
        if not self.settings.learn_entropy:
            self.log_temperature.data.fill_(math.log(self.settings.initial_entropy_value))

    def explore(self, observations: Tensor) -> Tensor:
        return self.policy.act({"observations": observations})[0]

    def gradient_step(self, batch: Batch) -> dict[str, Tensor]:
        return self._step(batch)

    def _gradient_step(self, batch: Batch) -> dict[str, Tensor]:
        with torch.no_grad():
            temperature = self.log_temperature.exp()
            next_actions, outputs = self.policy.act({"observations": batch["next_observations"]})
            next_value = self.next_value(batch, next_actions) - temperature * outputs["log_prob"]
        losses = {"value": self.fit_critics(batch, next_value), "temperature": temperature}

        actions, outputs = self.policy.act(batch)
        entropy = -outputs["log_prob"].mean()
        value = torch.minimum(*self.q_values([self.critic_1, self.critic_2], batch, actions)).mean()
        loss = -(value + temperature * entropy)
        losses |= {"actor": loss.detach(), "entropy": entropy.detach()}
        self.policy_optimizer.descend(self.smoothed(loss, batch["observations"], batch["next_observations"], losses))

        if self.settings.learn_entropy:
            self.entropy_optimizer.descend(self.log_temperature * (entropy.detach() - float(self._target_entropy)))  # pyright: ignore[reportArgumentType]
        self.move_targets()
        return losses
