"""skrl's PPO with true time-outs, smoothness penalties and a traced update."""

from typing import Any

import skrl.agents.torch.ppo as stock
import torch
import torch.nn.functional as F
from skrl.agents.torch.ppo.ppo import compute_gae
from torch import Tensor

from liequad.errors import UserError
from liequad.learning.gradients import clipped_surrogate
from liequad.learning.skrl.learner import Learner, stock_settings
from liequad.learning.skrl.models import gaussian_log_prob
from liequad.learning.skrl.settings import PpoSettings


class PPO(Learner, stock.PPO):
    """The actor and the critic have an optimiser each, so that one's gradient never clips the other's."""

    settings: PpoSettings
    value: Any

    def __init__(self, *, settings: PpoSettings, **kwargs: Any) -> None:
        # By default skrl runs GAE across a time-out, into the next episode.
        cfg = stock_settings(settings, stock.PPO_CFG) | {"time_limit_bootstrap": True}
        super().__init__(settings=settings, cfg=cfg, **kwargs)
        self.policy_optimizer = self.add_optimizer("optimizer", self.policy)
        self.value_optimizer = self.add_optimizer("value_optimizer", self.value)
        self.retrace()

    def retrace(self) -> None:
        self._step = self.traced(self._gradient_step)

    def init(self, *, trainer_cfg: Any = None) -> None:
        super().init(trainer_cfg=trainer_cfg)
        self._names = ["observations", "actions", "log_prob", "returns", "advantages"]
        if self.state_space is not None:
            self._names.append("states")
        if self.settings.smoothness.enabled:
            self.memory.create_tensor(name="next_observations", size=self.observation_space, dtype=torch.float32)
            self._names.append("next_observations")

    def record_transition(self, *, rewards: Tensor, next_observations: Tensor, **transition: Any) -> None:
        if self.settings.smoothness.enabled:
            self.memory.get_tensor_by_name("next_observations")[self.memory.memory_index] = next_observations
        # A new tensor, because skrl adds the time-outs' values in place, to what would be the env's own buffer.
        rewards = rewards * self.settings.rewards_shaper_scale
        super().record_transition(rewards=rewards, next_observations=next_observations, **transition)

    def post_interaction(self, *, timestep: int, timesteps: int) -> None:
        if self.training and self.memory.memory_index == 0:
            self.update(timestep=timestep, timesteps=timesteps)

    def update(self, *, timestep: int, timesteps: int) -> None:
        memory, settings = self.memory, self.settings
        if len(memory) < max(settings.mini_batches, 2):
            raise UserError(f"An iteration's {len(memory)} steps cannot fill {settings.mini_batches} mini_batches.")
        with torch.no_grad():
            last = {"observations": self._current_next_observations, "states": self._current_next_states}
            returns, advantages = compute_gae(
                **{name: memory.get_tensor_by_name(name) for name in ("rewards", "terminated", "truncated", "values")},
                last_values=self.value.act(last)[0],
                discount_factor=settings.discount_factor,
                lambda_coefficient=settings.gae_lambda,
                time_limit_bootstrap=True,
            )
        memory.set_tensor_by_name("returns", returns)
        memory.set_tensor_by_name("advantages", advantages)
        # Of equal sizes, as a traced step needs.
        size = len(memory) // settings.mini_batches * settings.mini_batches
        for _ in range(settings.learning_epochs):
            for batch in memory.sample(self._names, batch_size=size, mini_batches=settings.mini_batches):
                self.note_update(self._step(dict(zip(self._names, batch, strict=True))))

    def _gradient_step(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        settings, log_std = self.settings, self.policy.log_std
        standardised = (batch["actions"] - self.policy(batch["observations"])) / log_std.exp()
        log_ratio = gaussian_log_prob(standardised, log_std) - batch["log_prob"]
        surrogate = clipped_surrogate(log_ratio, batch["advantages"], settings.ratio_clip)
        # A Gaussian's entropy is minus its log-density one deviation out on every axis.
        entropy = -gaussian_log_prob(torch.ones_like(log_std), log_std)[0]
        value = F.mse_loss(self.value.act(batch)[0], batch["returns"])
        losses = {"value": value.detach(), "surrogate": surrogate.detach(), "entropy": entropy.detach()}
        loss = surrogate - settings.entropy_loss_scale * entropy
        next_observations = batch.get("next_observations", batch["observations"])
        self.policy_optimizer.descend(self.smoothed(loss, batch["observations"], next_observations, losses))
        self.value_optimizer.descend(value)
        return losses
