"""Hindsight experience replay (Andrychowicz et al., 2017), with goals from each episode's future."""

from typing import Any

import torch
from torch import Tensor

from liequad.learning.skrl.env import critic_groups
from liequad.learning.skrl.memory import Replay


class HindsightReplay(Replay):
    """A replay that gives a share `hindsight` of each batch a goal reached at the same or a later step of its episode.

    The env's `reference` command has `reached` [N, 2k], what the last step started from and arrived at, and
    `what_if(at, goal)`, which runs the task's own terms there.
    """

    def __init__(self, env: Any, capacity: int, hindsight: float) -> None:
        super().__init__(env, capacity)
        self._share = hindsight
        self._groups = {"observations": ("policy",), "states": critic_groups(env)}
        self._goals = env.command_manager.get_term("reference")
        self._ahead = torch.arange(int(env.max_episode_length), device=self.device)
        self.create_tensor("reached", size=self._goals.reached.shape[1], dtype=torch.float32)

    def add_samples(self, **tensors: Any) -> None:
        super().add_samples(reached=self._goals.reached, **tensors)

    def sample_by_index(self, names: list[str], *, indexes: Any, mini_batches: int = 1) -> list[list[Tensor]]:
        indexes = indexes.to(self.device).view(mini_batches, -1)
        batches = {name: self.tensors_view[name][indexes] for name in names}
        # The indexes are random, so the first rows of each batch are as good as any.
        if count := round(self._share * indexes.shape[1]):
            for name, values in self._relabel(indexes[:, :count].flatten(), names).items():
                batches[name][:, :count] = values.view(mini_batches, count, -1)
        return [list(batch) for batch in zip(*batches.values(), strict=True)]

    def future(self, indexes: Tensor) -> Tensor:
        """For flat indexes [B], one drawn uniformly from each one's step to the last stored step of its episode."""
        steps, envs = indexes // self.num_envs, indexes % self.num_envs
        last = (self.tensors["terminated"] | self.tensors["truncated"])[..., 0]
        # The row after the newest is empty, or the oldest.
        last[self.memory_index - 1] = True
        window = last[(steps[:, None] + self._ahead) % self.memory_size, envs[:, None]]
        window[:, -1] = True
        choices = window.byte().argmax(1) + 1
        later = (torch.rand(len(indexes), device=self.device) * choices).long()
        return (steps + later) % self.memory_size * self.num_envs + envs

    def _relabel(self, indexes: Tensor, names: list[str]) -> dict[str, Tensor]:
        reached = self.tensors_view["reached"]
        goal = reached[self.future(indexes)].chunk(2, dim=1)[1]
        before, after = (self._goals.what_if(at, goal) for at in reached[indexes].chunk(2, dim=1))
        relabelled = {"rewards": after.reward()}
        for name in self._groups.keys() & names:
            for key, moment in ((name, before), (f"next_{name}", after)):
                relabelled[key] = torch.cat([moment.observe(group) for group in self._groups[name]], dim=-1)
        return relabelled
