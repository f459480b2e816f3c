"""Delays an action term's command."""

import math
from typing import Any

import torch
from torch import Tensor

from liequad.geometry.vectors import pack, zeros
from liequad.runtime.restarts import assign


class DelayLine:
    """A physics step in which a command arrives gets the old and the new one, each by its share of the time."""

    def __init__(self, env: Any, width: int) -> None:
        self._delay, self._width = env.quadrotor.conditions.delay, width
        self._dt, self._step_dt = env.physics_dt, env.step_dt
        slots = 1 + math.ceil(env.cfg.conditions.delay_ms[1] / 1000 / env.step_dt - 1e-9)
        self._sent = zeros(env.num_envs, slots * width, env.device)
        self._age = zeros(env.num_envs, 1, env.device)
        self._flying = zeros(env.num_envs, 1, env.device)

    def restart(self, mask: Tensor) -> None:
        """Forget every command where `mask` [N] is set."""
        assign(self._flying, mask, 0)

    def send(self, command: Tensor, steady: Tensor) -> None:
        """Once an env step. A new episode finds the line full of `steady`. Both are [N, width]."""
        older = [torch.where(self._flying > 0, each, steady) for each in self._sent.split(self._width, dim=1)[:-1]]
        self._sent.copy_(pack(*(value for each in (command, *older) for value in each.unbind(1))))
        self._flying.fill_(1)
        self._age.zero_()

    def receive(self) -> Tensor:
        """Once a physics step: the command that acts during it."""
        self._age.add_(self._dt)
        *newer, command = self._sent.split(self._width, dim=1)
        for steps_ago, sent in reversed(list(enumerate(newer))):
            arrived = ((self._age + steps_ago * self._step_dt - self._delay) / self._dt).clamp(0, 1)
            command = command + arrived * (sent - command)
        return command
