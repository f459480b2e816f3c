"""Resets by mask, from random draws made in bulk."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from isaaclab.managers import EventTermCfg
from torch import Tensor

from liequad.geometry.vectors import zeros

type EnvIds = Tensor | Sequence[int] | slice | None


class MaskedReset:
    """A term that starts new episodes by mask, so that it can do so inside the fused step. Mix it into a term class."""

    cfg: Any
    _env: Any

    def draw(self, count: int) -> Tensor:
        """The random numbers of `count` episodes, [count, k]. It runs ahead of time, so it reads no state."""
        return torch.empty(count, 0, device=self._env.device)

    def restart(self, mask: Tensor, drawn: Tensor) -> None:
        """Start an episode where `mask` [N] is set, from those rows of `drawn` [N, k]."""
        raise NotImplementedError

    def reset(self, env_ids: EnvIds = None) -> Any:
        """Isaac Lab's reset by index. An event restarts when it is called instead."""
        if not isinstance(self.cfg, EventTermCfg):
            self.restart_ids(env_ids)

    def restart_ids(self, env_ids: EnvIds) -> None:
        """`restart` for Isaac Lab's resets, which come by index."""
        mask = torch.zeros(self._env.num_envs, dtype=torch.bool, device=self._env.device)
        mask[slice(None) if env_ids is None else env_ids] = True
        rows = self.draw(int(mask.sum()))
        drawn = zeros(len(mask), rows.shape[1], mask.device)
        drawn[mask] = rows
        self.restart(mask, drawn)


def assign(buffer: Tensor, mask: Tensor, value: Tensor | float) -> None:
    """Set the rows of `buffer` [N, ...] where `mask` [N] is set."""
    buffer.copy_(torch.where(mask.reshape(-1, *[1] * (buffer.ndim - 1)), value, buffer))


def uniform(count: int, width: int, device: torch.device | str) -> Tensor:
    """Draws from [−1, 1], [count, width]."""
    return zeros(count, width, device).uniform_(-1, 1)


def _indexable(values: Tensor) -> Any:
    """The same memory. For a few rows on a CPU, NumPy's calls cost less than torch's."""
    return values.numpy() if values.is_cpu else values


class Draws:
    """Each env's next draw for every term. A draw is replaced once used, so no two episodes share one."""

    def __init__(self, terms: Sequence[MaskedReset], num_envs: int, device: str) -> None:
        self.terms = list(terms)
        self._widths = [term.draw(1).shape[1] for term in terms]
        # Row-major, since only the rows of a few envs are read and replaced in a step.
        self._next = torch.zeros(num_envs, sum(self._widths), device=device)
        self._rows = _indexable(self._next)
        self._pool = self._rows[:0]
        self._bulk = max(num_envs * (1 if self._next.is_cpu else 16), 4096)
        self._settings = None

    def pair_terms_with_samples(self) -> list[tuple[MaskedReset, Tensor]]:
        """Each term, and its columns of the next samples, [N, k]."""
        return list(zip(self.terms, self._next.split(self._widths, dim=1), strict=True))

    def restart(self, mask: Tensor) -> None:
        """Restart every term where `mask` [N] is set."""
        for term, drawn in self.pair_terms_with_samples():
            term.restart(mask, drawn)

    def replace(self, used: Tensor) -> None:
        """Replace the draws where `used` [N] is set. A GPU replaces them all, since finding which would stall it."""
        if not used.is_cpu:
            self._rows[:] = self._take(len(used))
        elif len(env_ids := used.numpy().nonzero()[0]):
            self._rows[env_ids] = self._take(len(env_ids))

    def refresh(self, force: bool = False) -> None:
        """Draw everything again if a term's settings have changed, as a curriculum changes them."""
        settings = [getattr(term.cfg, "params", None) or vars(term.cfg) for term in self.terms]
        if force or settings != self._settings:
            self._settings = [
                {key: copy.deepcopy(v) if isinstance(v, list | dict) else v for key, v in each.items()}
                for each in settings
            ]
            self._pool = self._pool[:0]
            self._rows[:] = self._take(len(self._rows))

    def _take(self, count: int) -> Any:
        if len(self._pool) < count:
            self._pool = _indexable(torch.cat([term.draw(self._bulk) for term in self.terms], dim=1))
        taken, self._pool = self._pool[:count], self._pool[count:]
        return taken
