"""A learning curve: the return of snapshots of the deterministic policy, all from the same starts.

Training's own episodes would not do. Long ones end only when they crash, and each algorithm explores in its own way.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium
import torch
from torch import Tensor, nn

from liequad.evaluation.study.blocks import Blocks
from liequad.learning.tracing import Tensors

POINTS = 32
"""Evenly spaced, from the untrained policy to the final one."""
EPISODES = 8
"""For each point. It is more where the env has room for more at once."""
MAX_STEPS = 1000
"""Longer episodes are cut short."""


class Snapshots(gymnasium.Wrapper):
    """Copies the weights of `actor` as an agent takes `steps` steps of the env."""

    actor: nn.Module

    def __init__(self, env: Any, steps: int, on_progress: Callable[[float], object]) -> None:
        super().__init__(env)
        self.moments = [round(point * steps / (POINTS - 1)) for point in range(POINTS)]
        self.weights: list[Tensors] = []
        self._on_progress = on_progress
        # Both libraries take one step before they start.
        self._step = -1
        self.device = env.device

    def step(self, action: Any) -> Any:
        self.take()
        self._step += 1
        return self.env.step(action)

    def take(self) -> None:
        """Take the snapshots that are due."""
        while len(self.weights) < POINTS and self.moments[len(self.weights)] <= self._step:
            self._on_progress(len(self.weights) / POINTS)
            self.weights.append({name: value.clone() for name, value in self.actor.state_dict().items()})


@torch.no_grad()
def measure_curve(snapshots: Snapshots, inputs: Callable[[Tensors], Any], seed: int) -> dict[str, Any]:
    """Fly the snapshots side by side in the training env. `inputs` gives the actor's from the observation groups."""
    env: Any = snapshots.env
    episodes = min(env.num_envs, max(EPISODES, env.num_envs // POINTS))
    width, steps = min(POINTS, env.num_envs // episodes), min(MAX_STEPS, int(env.max_episode_length))
    blocks, used = Blocks(env, episodes, [seed] * width), width * episodes
    actor = snapshots.actor.eval()
    each = torch.vmap(lambda weights, seen: torch.func.functional_call(actor, weights, (inputs(seen),)))

    def act(weights: Tensors, observations: Tensors) -> Tensor:
        split = {group: values[:used].unflatten(0, (width, episodes)) for group, values in observations.items()}
        return nn.functional.pad(each(weights, split).flatten(0, 1), (0, 0, 0, env.num_envs - used))

    returns: list[float] = []
    for first in range(0, POINTS, width):
        chosen = [snapshots.weights[point % POINTS] for point in range(first, first + width)]
        stacked = {name: torch.stack([weights[name] for weights in chosen]) for name in chosen[0]}
        returns += _returns(blocks, partial(act, stacked), steps, used).view(width, episodes).mean(1).tolist()
    env_steps = [moment * env.num_envs for moment in snapshots.moments]
    return {"env_steps": env_steps, "return": returns[:POINTS], "episodes": episodes, "episode_steps": steps}


def _returns(env: Blocks, act: Callable[[Tensors], Tensor], steps: int, used: int) -> Tensor:
    """Of the first episode in each of the first `used` envs."""
    observations, _ = env.reset()
    total, flying = torch.zeros(used, device=env.device), torch.ones(used, dtype=torch.bool, device=env.device)
    for _ in range(steps):
        observations, reward, terminated, truncated, _ = env.step(act(observations).clamp(-1, 1))
        total += reward[:used].where(flying, 0)
        flying &= ~(terminated | truncated)[:used]
        if not flying.any():
            break
    return total
