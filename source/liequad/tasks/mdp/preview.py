"""Observation terms that tell a policy what the reference is doing, and is about to do."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from liequad.flight.flatness import Flat
from liequad.flight.vehicle import GRAVITY
from liequad.geometry import so3
from liequad.geometry.symmetry import INVARIANT, VECTORS, transforms
from liequad.geometry.vectors import pack
from liequad.tasks.mdp.commands import measured


def _ahead(env: Any, seconds: float = 0.0) -> Flat:
    return env.command_manager.get_term("reference").ahead(seconds)


def _in_desired_frame(env: Any, vectors_w: Tensor) -> Tensor:
    return so3.unrotate_each(measured(env).d.q, vectors_w)


def _less_gravity(force: Tensor) -> Tensor:
    x, y, z = force.unbind(1)
    return pack(x, y, z - GRAVITY)


@transforms(VECTORS)
def desired_acceleration_w(env: Any) -> Tensor:
    """a_d [m/s²], [N, 3]."""
    return _less_gravity(_ahead(env).force_w)


@transforms(VECTORS)
def desired_thrust_d(env: Any) -> Tensor:
    """R_dᵀ(a_d + g·e₃) − g·e₃ [m/s²], [N, 3]. With a tilted R_d it is (0, 0, F_d/m − g)."""
    return _less_gravity(_in_desired_frame(env, _ahead(env).force_w))


@transforms(VECTORS)
def desired_velocity_w(env: Any) -> Tensor:
    """v_d [m/s], [N, 3], from which drag follows."""
    return measured(env).d.v_w


@transforms(VECTORS)
def desired_velocity_d(env: Any) -> Tensor:
    """R_dᵀv_d [m/s], [N, 3]."""
    return _in_desired_frame(env, desired_velocity_w(env))


@transforms(INVARIANT)
def desired_turning(env: Any) -> Tensor:
    """ω_d [rad/s] and 0.1 s × ω̇_d, [N, 6]."""
    flat = _ahead(env)
    return torch.cat([flat.state.omega_b, 0.1 * flat.omega_rate_d], dim=1)


@transforms(VECTORS)
def desired_turning_d(env: Any) -> Tensor:
    """`desired_turning`, as vectors of the desired frame that turn with the Lie errors."""
    return desired_turning(env)


@transforms(VECTORS)
def acceleration_preview_w(env: Any, seconds: Sequence[float]) -> Tensor:
    """How a_d [m/s²] will have changed after each of K times, [N, 3K]."""
    now = _ahead(env).force_w
    return torch.cat([_ahead(env, each).force_w - now for each in seconds], dim=1)


@transforms(VECTORS)
def acceleration_preview_d(env: Any, seconds: Sequence[float]) -> Tensor:
    """`acceleration_preview_w` in the present desired frame."""
    return _in_desired_frame(env, acceleration_preview_w(env, seconds))


@transforms(VECTORS)
def position_preview_w(env: Any, seconds: Sequence[float]) -> Tensor:
    """From the vehicle to where the reference will be after each of K times [m], [N, 3K]."""
    p_w = measured(env).x.p_w
    return torch.cat([_ahead(env, each).state.p_w - p_w for each in seconds], dim=1)


@transforms(VECTORS)
def position_preview_d(env: Any, seconds: Sequence[float]) -> Tensor:
    """`position_preview_w` in the present desired frame."""
    return _in_desired_frame(env, position_preview_w(env, seconds))
