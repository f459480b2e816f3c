"""Episode statistics, gathered by mask and reported every few steps."""

from collections.abc import Sequence

import torch
from torch import Tensor

from liequad.geometry.vectors import pack, zeros
from liequad.runtime.restarts import assign


class EpisodeLog:
    """Means of named values over the episodes that have ended since the last report."""

    def __init__(self, names: Sequence[str], num_envs: int, device: str) -> None:
        self._names = list(names)
        self._totals = zeros(num_envs, len(names) + 1, device)
        self._means = torch.zeros(len(names), device=device)

    def add(self, ended: Tensor, values: Sequence[Tensor]) -> None:
        """Count the episodes where `ended` [N] is set, with one value [N] for each name."""
        assign(self._totals, ended, self._totals + pack(*values, torch.ones_like(ended, dtype=torch.float)))

    def report(self) -> dict[str, Tensor]:
        """The means. With no new episode a CPU reports nothing, and a GPU, which cannot ask, the last means."""
        totals = self._totals.sum(0)
        if totals.is_cpu and not totals[-1]:
            return {}
        self._totals.zero_()
        self._means = torch.where(totals[-1] > 0, totals[:-1] / totals[-1], self._means)
        return dict(zip(self._names, self._means.unbind(), strict=True))
