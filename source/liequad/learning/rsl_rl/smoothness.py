"""The smoothness penalties under rsl_rl."""

from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor

from liequad.errors import UserError
from liequad.learning.smoothness import Smoothness


class SmoothnessLoss:
    """Stands where rsl_rl's PPO keeps its symmetry extension, which is its only place for one more actor loss."""

    use_mirror_loss = True
    mirror_loss_coeff = 1.0

    def __init__(self, algorithm: Any, smoothness: Smoothness, hover: Tensor) -> None:
        if algorithm.symmetry or algorithm.actor.is_recurrent:
            raise UserError("agent.algorithm.smoothness works with neither symmetry_cfg nor a recurrent actor.")
        self._storage, self._groups = algorithm.storage, algorithm.actor.obs_groups
        self._smoothness, self._hover = smoothness, hover

    def augment_batch(self, batch: Any, size: int) -> None:
        """The batch stays as it is."""

    def compute_loss(self, actor: Any, batch: Any, size: int) -> Tensor:
        """The penalties on `size` steps of the rollout. They are drawn here, since a batch has no next observations."""
        storage, envs = self._storage, self._storage.num_envs
        parts = [storage.observations[group].flatten(0, 1) for group in self._groups]
        now = torch.randint(max(len(parts[0]) - envs, envs), (size,), device=parts[0].device)
        # An episode's last step is paired with itself, and not with the next episode's first.
        later = torch.where(storage.dones.flatten()[now].bool(), now, (now + envs) % len(parts[0]))

        def act(observations: Tensor) -> Tensor:
            groups = observations.split([part.shape[1] for part in parts], dim=1)
            return actor(TensorDict(dict(zip(self._groups, groups, strict=True)), batch_size=[len(observations)]))

        observations, next_observations = (torch.cat([part[rows] for part in parts], dim=1) for rows in (now, later))
        return self._smoothness.loss(act, observations, next_observations, self._hover)
