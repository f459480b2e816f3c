"""Many evaluations side by side in one env, since an eager step costs much the same for 25 vehicles and for 2,500."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor

MAX_ENVS = 4096
"""The size of the pool of `Draws` in any env up to this size, which therefore takes the same random numbers."""


class Blocks:
    """An env whose vehicles form blocks of `size`. Each block draws what an env of that size would from its seed.

    So a policy's figures do not depend on what flies beside it. Vehicles beyond the last block are left as they are.
    """

    def __init__(self, env: Any, size: int, seeds: Sequence[int]) -> None:
        self._env, self._size, self._conditions = env, size, env.quadrotor.conditions
        self.slices = [slice(index * size, (index + 1) * size) for index in range(len(seeds))]
        self._by_seed: dict[int, list[slice]] = defaultdict(list)
        for seed, block in zip(seeds, self.slices, strict=True):
            self._by_seed[seed].append(block)
        self._streams: dict[int, torch.Generator] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)

    def reset(self, seed: int | None = None) -> Any:
        """Start every block from its own seed, and not from `seed`."""
        result, gpus = None, [self._env.device] if "cuda" in self._env.device else []
        for its_seed, blocks in self._by_seed.items():
            self._env.seed(its_seed)
            for block in blocks:
                with torch.random.fork_rng(gpus), self._noise_from(partial(self._set_noise, [block], None)):
                    result = self._env.reset(env_ids=block)
                    self._streams[its_seed] = torch.Generator().set_state(torch.get_rng_state())
        return result

    def step(self, actions: Tensor) -> Any:
        with self._noise_from(self._draw_noise):
            return self._env.step(actions)

    def _draw_noise(self) -> None:
        for seed, blocks in self._by_seed.items():
            self._set_noise(blocks, self._streams[seed])

    def _set_noise(self, blocks: list[slice], stream: torch.Generator | None) -> None:
        if self._conditions.cfg.noise[1]:
            noise = self._conditions._noise
            drawn = torch.empty(noise.shape[1], self._size).normal_(generator=stream).T
            for block in blocks:
                noise[block] = drawn

    @contextmanager
    def _noise_from(self, draw: Callable[[], None]) -> Iterator[None]:
        self._conditions.draw_noise = draw
        try:
            yield
        finally:
            del self._conditions.draw_noise
