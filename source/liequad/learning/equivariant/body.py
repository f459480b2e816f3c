"""Equivariant actors and invariant critics for the skrl agents, around any factory of `liequad.learning.bodies`."""

from collections.abc import Callable
from dataclasses import replace

from torch import nn

from liequad.learning.bodies import Ports
from liequad.learning.equivariant.layout import action_pattern, observation_pattern
from liequad.learning.equivariant.network import equivariant_mlp


def equivariant_body(ports: Ports, factory: Callable[[Ports], nn.Module]) -> nn.Module:
    """A body for `ports` whose hidden layers, which see only invariants, come from `factory`."""
    observations = "".join(observation_pattern(ports.env, group) for group in ports.groups)
    actions = action_pattern(ports.env)
    inputs, outputs = {
        "actor": (observations, actions),
        "actor_with_std": (observations, actions + "s" * len(actions)),
        "value": (observations, "s"),
        "q": (observations + actions, "s"),
    }[ports.role]
    return equivariant_mlp(inputs, outputs, lambda i, o: factory(replace(ports, inputs=i, outputs=o)))
