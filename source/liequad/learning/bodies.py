"""The replaceable part of an actor or a critic. A config names a factory `(ports, **options) -> nn.Module`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, Literal

import torch
from torch import nn

from liequad.errors import unknown

type Role = Literal["actor", "actor_with_std", "value", "q"]

ACTIVATIONS = {"relu": partial(nn.ReLU, inplace=True), "elu": nn.ELU, "tanh": nn.Tanh, "silu": nn.SiLU}


@dataclass(frozen=True)
class Ports:
    """What a body reads and writes, for O observations and A actions.

    | role             | input                     | output                               |
    |------------------|---------------------------|--------------------------------------|
    | `actor`          | [B, O]                    | [B, A] means                         |
    | `actor_with_std` | [B, O]                    | [B, 2A] means, then log-deviations   |
    | `value`          | [B, O]                    | [B, 1]                               |
    | `q`              | [B, O + A], actions last  | [B, 1]                               |
    """

    role: Role
    inputs: int
    outputs: int
    env: Any
    """The unwrapped env, whose terms say what the values mean."""
    groups: tuple[str, ...]
    """The observation groups that the body reads, one after another."""


def mlp(ports: Ports, hidden_dims: Sequence[int], activation: str) -> nn.Module:
    """A multilayer perceptron."""
    if activation not in ACTIVATIONS:
        raise unknown("activation", activation, ACTIVATIONS)
    sizes = [ports.inputs, *hidden_dims]
    hidden = [layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), ACTIVATIONS[activation]())]
    output = nn.Linear(sizes[-1], ports.outputs)
    # An actor then starts near the middle of its range, whatever it observes.
    with torch.no_grad():
        output.weight.mul_(0.1)
        output.bias.zero_()
    return nn.Sequential(*hidden, output)
