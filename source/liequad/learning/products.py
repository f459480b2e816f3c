"""A body for tasks whose answer depends on products of observations, such as the error GᵀR between two rotations."""

import dataclasses
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from liequad.errors import UserError
from liequad.learning.bodies import Ports, mlp


class Products(nn.Module):
    """Puts `count` products (a·o)(b·o) before x [B, n], with learned a and b, where o is x's first `inputs` values."""

    def __init__(self, inputs: int, count: int) -> None:
        super().__init__()
        self.left, self.right = (nn.Linear(inputs, count, bias=False) for _ in range(2))
        for factor in (self.left, self.right):
            nn.init.normal_(factor.weight, std=inputs**-0.5)

    def forward(self, x: Tensor) -> Tensor:
        o = x[..., : self.left.in_features]
        return torch.cat([self.left(o) * self.right(o), x], dim=-1)


def mlp_on_products(ports: Ports, hidden_dims: Sequence[int], activation: str, products: int) -> nn.Module:
    """An MLP that also reads `products` learned products of its observations. With none, it is a plain MLP."""
    if not isinstance(products, int) or products < 0:
        raise UserError(f"A network's 'products' is a whole number from 0 up, not {products!r}.")
    layers = mlp(dataclasses.replace(ports, inputs=ports.inputs + products), hidden_dims, activation)
    # Products that include the action would roughen the slope of Q, which is all that the actor learns from.
    actions = ports.env.action_manager.total_action_dim if ports.role == "q" else 0
    return nn.Sequential(Products(ports.inputs - actions, products), layers) if products else layers
