"""The memories of the agents."""

from typing import Any

import torch
from skrl.memories.torch import RandomMemory
from torch import Tensor


class Rollouts(RandomMemory):
    """skrl's memory, with one gather for each tensor in place of one for each tensor and mini-batch."""

    def sample_by_index(self, names: list[str], *, indexes: Any, mini_batches: int = 1) -> list[list[Tensor]]:
        indexes = indexes.to(self.device)
        parts = [self.tensors_view[name].index_select(0, indexes).chunk(mini_batches) for name in names]
        return [list(batch) for batch in zip(*parts, strict=True)]


class Replay(Rollouts):
    """A ring of [steps, envs, size] tensors. Override `sample` to choose or to change what the agent learns from.

    It holds `observations`, `actions`, `rewards` (the env's, unscaled), `next_observations` (the true last one where an
    episode ends), `terminated` and `truncated`, and `states` and `next_states` if critics see more than the actor.
    """

    def __init__(self, env: Any, capacity: int) -> None:
        steps = max(1, capacity // env.num_envs)
        # Without replacement, skrl shuffles the whole buffer for each batch.
        super().__init__(memory_size=steps, num_envs=env.num_envs, device=env.device, replacement=True)

    def state_dict(self) -> dict[str, Tensor]:
        """The filled steps, oldest first."""
        if self.filled:
            return {name: tensor.roll(-self.memory_index, 0) for name, tensor in self.tensors.items()}
        return {name: tensor[: self.memory_index].clone() for name, tensor in self.tensors.items()}

    def fits(self, state: dict[str, Tensor]) -> bool:
        """Whether `state` has these tensors, for this number of envs."""
        return all(name in state and state[name].shape[1:] == own.shape[1:] for name, own in self.tensors.items())

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        """Take the newest steps that there is room for."""
        steps = min(len(state["rewards"]), self.memory_size)
        for name, tensor in self.tensors.items():
            tensor[:steps] = state[name][len(state[name]) - steps :]
        self.memory_index, self.filled = steps % self.memory_size, steps == self.memory_size
        # The envs start afresh, so the episodes under way end here.
        torch.logical_not(self.tensors["terminated"][steps - 1], out=self.tensors["truncated"][steps - 1])
