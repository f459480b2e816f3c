"""The parts of a gradient step that the agents of both libraries share."""

from collections.abc import Sequence

import torch
from torch import Tensor


def clipped_surrogate(log_ratio: Tensor, advantages: Tensor, clip: float) -> Tensor:
    """PPO's loss, from the log of each action's new probability over its old one."""
    ratio = log_ratio.exp()
    return -torch.minimum(advantages * ratio, advantages * ratio.clamp(1 - clip, 1 + clip)).mean()


def flat_gradient(loss: Tensor, weights: Sequence[Tensor]) -> Tensor:
    """The gradient of `loss` as one vector."""
    return torch.cat([each.reshape(-1) for each in torch.autograd.grad(loss, weights, materialize_grads=True)])


def limited(flat: Tensor, max_norm: float) -> Tensor:
    """`flat`, shortened as `clip_grad_norm_` shortens it."""
    return flat * (max_norm / (flat.norm() + 1e-6)).clamp(max=1.0)


def pieces(flat: Tensor, weights: Sequence[Tensor]) -> list[Tensor]:
    """Views of `flat` in the shapes of `weights`."""
    parts = flat.split([each.numel() for each in weights])
    return [part.view_as(each) for part, each in zip(parts, weights, strict=True)]
