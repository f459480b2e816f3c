"""Small vectors, shaped [..., k] and stored one component after another.

With that layout the kernel loads a component of several envs at once, and eager operations vectorise across the batch.
Eagerly, `torch.cross` and sums over the last axis loop over three or four components, which is several times slower.
"""

import functools
import operator

import torch
from torch import Tensor


def pack(*components: Tensor) -> Tensor:
    """The vector [..., k] of k components, each [...]."""
    return torch.stack(components).movedim(0, -1)


def zeros(count: int, width: int, device: torch.device | str) -> Tensor:
    """A buffer [count, width]."""
    return torch.empty_strided((count, width), (1, count), device=device).zero_()


def dot(a: Tensor, b: Tensor) -> Tensor:
    """a·b, [...]."""
    return functools.reduce(operator.add, (a * b).unbind(-1))


def norm(a: Tensor) -> Tensor:
    """‖a‖, [...]."""
    return dot(a, a).sqrt()


def cross(a: Tensor, b: Tensor) -> Tensor:
    """a × b, [..., 3]."""
    (ax, ay, az), (bx, by, bz) = a.unbind(-1), b.unbind(-1)
    return pack(ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx)


def limit_norm(a: Tensor, limit: float) -> Tensor:
    """a, shortened to `limit` where it is longer."""
    return a * (limit * dot(a, a).clamp(min=limit**2).rsqrt())[..., None]


def largest(a: Tensor) -> Tensor:
    """The largest component, [...]."""
    return functools.reduce(torch.maximum, a.unbind(-1))
