"""rsl_rl's PPO update with its gradients traced, for the settings that allow it."""

from typing import Any

import torch
from rsl_rl.models import MLPModel
from rsl_rl.modules.distribution import GaussianDistribution, HeteroscedasticGaussianDistribution

from liequad.learning.equivariant.rsl_rl import EquivariantModel
from liequad.learning.gradients import clipped_surrogate, flat_gradient, limited, pieces
from liequad.learning.rsl_rl.rotation import RotationGaussian
from liequad.learning.rsl_rl.smoothness import SmoothnessLoss
from liequad.learning.tracing import Tensors, Traced

_DISTRIBUTIONS = GaussianDistribution, HeteroscedasticGaussianDistribution, RotationGaussian
_UNTRACED = "rnd", "is_multi_gpu", "use_mixed_precision", "use_clipped_value_loss", "normalize_advantage_per_mini_batch"


def can_trace(ppo: Any) -> bool:
    """Whether `TracedUpdate` covers the settings of rsl_rl's `ppo`."""
    models = all(type(m) in (MLPModel, EquivariantModel) and not m.obs_normalization for m in (ppo.actor, ppo.critic))
    extension = ppo.symmetry is None or isinstance(ppo.symmetry, SmoothnessLoss)
    # A user's own distribution may keep Python state, which a replay would freeze.
    known = models and extension and type(ppo.actor.distribution) in _DISTRIBUTIONS
    return known and ppo.schedule != "adaptive" and not any(getattr(ppo, o) for o in _UNTRACED)


class TracedUpdate:
    """The same steps as `ppo.update`, with no module calls, no autograd and no wait for a GPU between them."""

    def __init__(self, ppo: Any) -> None:
        self._ppo = ppo
        self._weights = [[each for each in m.parameters() if each.requires_grad] for m in (ppo.actor, ppo.critic)]
        self._gradients = [torch.cat([each.new_zeros(each.numel()) for each in part]) for part in self._weights]
        for weights, flat in zip(self._weights, self._gradients, strict=True):
            for weight, gradient in zip(weights, pieces(flat, weights), strict=True):
                weight.grad = gradient
        self._differentiate = Traced(self._find_gradients, onnx=ppo.onnx_updates)

    def __call__(self) -> dict[str, float]:
        ppo, storage = self._ppo, self._ppo.storage
        columns = {name: getattr(storage, name) for name in ("actions", "actions_log_prob", "advantages", "returns")}
        for name, model in ("actor", ppo.actor), ("critic", ppo.critic):
            columns[name] = model.get_latent(storage.observations)
        # As in rsl_rl, every epoch sees the same mini-batches, so they are gathered once.
        size = storage.dones.numel() // ppo.num_mini_batches
        order = torch.randperm(size * ppo.num_mini_batches, device=ppo.device).split(size)
        batches = [{name: each.flatten(0, 1).index_select(0, rows) for name, each in columns.items()} for rows in order]
        losses = []
        for batch in batches * ppo.num_learning_epochs:
            losses.append(self._differentiate(batch))
            ppo.optimizer.step()
        storage.clear()
        return {name: torch.stack([each[name] for each in losses]).mean().item() for name in losses[0]}

    def _find_gradients(self, batch: Tensors) -> Tensors:
        ppo, distribution = self._ppo, self._ppo.actor.distribution
        distribution.update(ppo.actor.mlp(batch["actor"]))
        log_ratio = distribution.log_prob(batch["actions"]) - batch["actions_log_prob"][:, 0]
        losses = {
            "surrogate": clipped_surrogate(log_ratio, batch["advantages"][:, 0], ppo.clip_param),
            "entropy": distribution.entropy.mean(),
            "value": (ppo.critic.mlp(batch["critic"]) - batch["returns"]).square().mean(),
        }
        actor = losses["surrogate"] - ppo.entropy_coef * losses["entropy"] if ppo.entropy_coef else losses["surrogate"]
        if ppo.symmetry:
            losses["symmetry"] = ppo.symmetry.compute_loss(ppo.actor, None, len(log_ratio))
            actor = actor + losses["symmetry"]
        objectives = actor, ppo.value_loss_coef * losses["value"]
        # Both are found before either is written, since a write ends a run of ONNX Runtime.
        found = [limited(each, ppo.max_grad_norm) for each in map(flat_gradient, objectives, self._weights)]
        for flat, gradient in zip(self._gradients, found, strict=True):
            flat.copy_(gradient)
        return {name: loss.detach() for name, loss in losses.items()}
