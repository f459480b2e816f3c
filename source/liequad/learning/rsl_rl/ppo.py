"""rsl_rl's PPO with a linear schedule, true time-outs and smoothness penalties."""

from typing import Any

import rsl_rl.algorithms
import torch
from tensordict import TensorDict
from torch import Tensor

from liequad.learning.rsl_rl.smoothness import SmoothnessLoss
from liequad.learning.rsl_rl.update import TracedUpdate, can_trace
from liequad.learning.smoothness import Smoothness, hover_action
from liequad.learning.tracing import Tensors, Traced
from liequad.yaml_file import validated


class PPO(rsl_rl.algorithms.PPO):
    """`progress` is the share of the run that is done, which the runner sets."""

    def __init__(self, *args: Any, onnx_updates: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.onnx_updates = onnx_updates
        self.progress = 0.0
        self._traced: TracedUpdate | None = None
        self._sample = Traced(self._sampled, onnx=onnx_updates)
        self._first_rate = self.learning_rate
        # A policy that starts with random high gains spends its first updates undoing them.
        layers = [module for module in self.actor.modules() if isinstance(module, torch.nn.Linear)]
        with torch.no_grad():
            for layer in layers[-1:]:
                layer.weight *= 0.05
                layer.bias.zero_()
        self._time_outs: list[tuple[int, Tensor, dict[str, Tensor]]] = []
        for group in self.optimizer.param_groups:
            if isinstance(self.optimizer, torch.optim.Adam):
                group["fused"] = True

    @staticmethod
    def construct_algorithm(obs: TensorDict, env: Any, cfg: dict, device: str) -> Any:
        settings = dict(cfg["algorithm"])
        smoothness = validated(Smoothness, settings.pop("smoothness", {}), "agent.algorithm.smoothness")
        algorithm: Any = rsl_rl.algorithms.PPO.construct_algorithm(obs, env, cfg | {"algorithm": settings}, device)
        if smoothness.enabled:
            algorithm.symmetry = SmoothnessLoss(algorithm, smoothness, hover_action(env.unwrapped).to(device))
        return algorithm

    def act(self, obs: TensorDict) -> Tensor:
        # rsl_rl logs the deviations of the actor's last call, and a replay makes no call.
        if self._traced is None or self.storage.step == 0:
            return super().act(obs)
        # In inference mode a layer would be recorded whole, and not as the arithmetic that ONNX Runtime takes.
        with torch.inference_mode(False), torch.no_grad():
            found = self._sample({"actor": self.actor.get_latent(obs), "critic": self.critic.get_latent(obs)})
        step = self.transition
        step.observations = obs
        step.actions, step.values, step.actions_log_prob, *parameters = found.values()
        step.distribution_params = tuple(parameters)
        return step.actions

    def _sampled(self, latents: Tensors) -> Tensors:
        distribution: Any = self.actor.distribution
        distribution.update(self.actor.mlp(latents["actor"]))
        values, actions = self.critic.mlp(latents["critic"]), distribution.sample()
        found = {"actions": actions, "values": values, "log_prob": distribution.log_prob(actions)}
        return found | {f"parameter {index}": each for index, each in enumerate(distribution.params)}

    def process_env_step(self, obs: TensorDict, rewards: Tensor, dones: Tensor, extras: dict[str, Any]) -> None:
        # rsl_rl bootstraps a time-out from the value before the step.
        if "time_outs" in extras and "final_obs" in extras and not self.critic.is_recurrent:
            self._time_outs.append((self.storage.step, extras["time_outs"].clone(), extras["final_obs"]))
            extras = {}
        super().process_env_step(obs, rewards, dones, extras)

    def compute_returns(self, obs: TensorDict) -> None:
        if self._time_outs:
            steps, masks, finals = zip(*self._time_outs, strict=True)
            rows, envs = torch.stack(masks).nonzero(as_tuple=True)
            final = {
                group: torch.stack([each[group] for each in finals])[rows, envs] for group in self.critic.obs_groups
            }
            values = self.critic(TensorDict(final, batch_size=[len(rows)]))
            self.storage.rewards[rows.new_tensor(steps)[rows], envs] += self.gamma * values
            self._time_outs.clear()
        super().compute_returns(obs)

    def update(self) -> dict[str, float]:
        if self.schedule == "linear":
            self.learning_rate = self._first_rate * (1 - self.progress)
            for group in self.optimizer.param_groups:
                group["lr"] = self.learning_rate
        if self._traced is None and can_trace(self):
            self._traced = TracedUpdate(self)
        losses = self._traced() if self._traced else super().update()
        if isinstance(self.symmetry, SmoothnessLoss):
            losses["smoothness"] = losses.pop("symmetry")
        return losses
