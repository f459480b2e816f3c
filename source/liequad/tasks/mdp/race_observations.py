"""What a racing policy observes, in the world (`_w`) or the body frame (`_b`), and in the race's units."""

from typing import Any

import torch
from torch import Tensor

from liequad.geometry import so3
from liequad.geometry.symmetry import INVARIANT, VECTORS, transforms
from liequad.geometry.vectors import limit_norm, pack
from liequad.tasks.mdp.race import race


def _in_body(env: Any, vectors_w: Tensor) -> Tensor:
    return so3.unrotate_each(env.quadrotor.measured.q, vectors_w)


@transforms(VECTORS)
def velocity_w(env: Any) -> Tensor:
    """v, [N, 3]."""
    return env.quadrotor.measured.v_w / race(env).units[1]


@transforms(INVARIANT)
def velocity_b(env: Any) -> Tensor:
    """Rᵀv, [N, 3]."""
    return _in_body(env, velocity_w(env))


@transforms(INVARIANT)
def gravity_b(env: Any) -> Tensor:
    """−Rᵀe₃, [N, 3]."""
    return -so3.axis_z(so3.inverse(env.quadrotor.measured.q))


@transforms(INVARIANT)
def height(env: Any) -> Tensor:
    """Above the floor, [N, 1]."""
    return env.quadrotor.measured.p_w[:, 2:] / race(env).units[0]


@transforms(VECTORS)
def gates_w(env: Any, count: int) -> Tensor:
    """For each of the next gates, the way to it from the one before, and its direction, [N, 6·count].

    The first way begins at the vehicle, and is doubled. Past the finish the last gate repeats.
    """
    parts, before = [], env.quadrotor.measured.p_w
    for later in range(count):
        gate = race(env).gate(later)
        parts += [(gate.p_w - before) * ((1 if later else 2) / race(env).units[0]), so3.axis_x(gate.q)]
        before = gate.p_w
    return torch.cat(parts, dim=1)


@transforms(INVARIANT)
def gates_b(env: Any, count: int) -> Tensor:
    """`gates_w` in the body frame."""
    return _in_body(env, gates_w(env, count))


@transforms(VECTORS)
def poles_w(env: Any, count: int) -> Tensor:
    """The way to the poles nearest to this leg, no longer than 1, and zero where the track has fewer, [N, 3·count]."""
    p_w, parts = env.quadrotor.measured.p_w, []
    for top in race(env).course.poles(race(env).next)[:count]:
        x, y, z = ((top - p_w) / race(env).units[0]).unbind(1)
        parts.append(torch.where(top[:, 2:] > 0, limit_norm(pack(x, y, z.clamp(max=0)), 1.0), 0))
    return torch.cat(parts, dim=1)


@transforms(INVARIANT)
def poles_b(env: Any, count: int) -> Tensor:
    """`poles_w` in the body frame."""
    return _in_body(env, poles_w(env, count))


@transforms(INVARIANT)
def gates_left(env: Any) -> Tensor:
    """How many gates follow the next, up to 4, [N, 1]. For critics."""
    return (race(env).course.last - race(env).next).float().clamp(0, 4)[:, None]
