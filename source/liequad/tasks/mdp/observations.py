"""Observation terms: the nominal errors in world coordinates, and the Lie errors of equation (6)."""

from typing import Any

from torch import Tensor

from liequad.flight import tracking as errors
from liequad.geometry import so3
from liequad.geometry.symmetry import INVARIANT, VECTORS, transforms
from liequad.geometry.vectors import limit_norm
from liequad.tasks.mdp.commands import measured


@transforms(VECTORS)
def position_error_w(env: Any, limit: float | None = None) -> Tensor:
    """e_p = p − p_d [m], [N, 3], no longer than `limit`, so that a far target looks like one met in training."""
    x, d = measured(env)
    return x.p_w - d.p_w if limit is None else limit_norm(x.p_w - d.p_w, limit)


@transforms(VECTORS)
def velocity_error_w(env: Any) -> Tensor:
    """e_v = v − v_d [m/s], [N, 3]."""
    x, d = measured(env)
    return x.v_w - d.v_w


@transforms(VECTORS)
def attitude_w(env: Any) -> Tensor:
    """R by columns, [N, 9]."""
    return so3.columns(env.quadrotor.measured.q)


@transforms(INVARIANT)
def rate_error_b(env: Any) -> Tensor:
    """e_ω = ω − ω_d [rad/s], [N, 3]."""
    x, d = measured(env)
    return x.omega_b - d.omega_b


@transforms(INVARIANT)
def heading_error(env: Any) -> Tensor:
    """e_b [rad], [N, 1]."""
    return errors.heading_error(*measured(env))[:, None]


@transforms(VECTORS)
def position_error_d(env: Any, limit: float | None = None) -> Tensor:
    """E_p [m], [N, 3], no longer than `limit`."""
    error = measured(env).position()
    return error if limit is None else limit_norm(error, limit)


@transforms(VECTORS)
def velocity_error_d(env: Any) -> Tensor:
    """E_v [m/s], [N, 3]."""
    return measured(env).velocity()


@transforms(VECTORS)
def attitude_error_d(env: Any) -> Tensor:
    """E_R by columns, [N, 9]."""
    return so3.columns(measured(env).attitude())


@transforms(INVARIANT)
def lie_rate_error_b(env: Any) -> Tensor:
    """E_ω [rad/s], [N, 3]."""
    return measured(env).rate()


@transforms(INVARIANT)
def thrust_surplus(env: Any) -> Tensor:
    """The share by which this episode's thrust-to-weight ratio exceeds the nominal one, [N, 1]. For critics."""
    quadrotor = env.quadrotor
    return (quadrotor.wrench_gain[:, 0] * quadrotor.nominal_mass / quadrotor.mass - 1)[:, None]
