"""The quadrotor's equations of motion. Equation numbers are those of the Lie-error paper."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

from liequad.geometry import so3
from liequad.geometry.vectors import cross


class State(NamedTuple):
    """A rigid body's state, or its rate of change."""

    p_w: Tensor
    """Position [m] from the env's origin, [..., 3]."""
    v_w: Tensor
    """Velocity [m/s], [..., 3]."""
    q: Tensor
    """Attitude R as a quaternion xyzw, [..., 4]."""
    omega_b: Tensor
    """Body rates [rad/s], [..., 3]."""


def derivative(
    x: State, wrench: Tensor, mass: Tensor, inertia: Tensor, gravity_w: Tensor, force_b: Tensor | None = None
) -> State:
    """Equation (1): ṗ = v, v̇ = (F/m)·Re₃ − g·e₃, Ṙ = Rω̂, ω̇ = J⁻¹(τ − ω × Jω).

    `wrench` is thrust F [N] and body torque τ [N·m], [..., 4]. `mass` [kg] is [...], `inertia` [kg·m²] the diagonal
    of J, [..., 3], and `gravity_w` [m/s²] is −g·e₃. `force_b` [N], [..., 3], is any force besides thrust and weight.
    """
    force_w = wrench[..., :1] * so3.axis_z(x.q)
    if force_b is not None:
        force_w = force_w + so3.rotate(x.q, force_b)
    return State(
        p_w=x.v_w,
        v_w=force_w * mass.reciprocal()[..., None] + gravity_w,
        q=so3.rate(x.q, x.omega_b),
        omega_b=(wrench[..., 1:] - cross(x.omega_b, inertia * x.omega_b)) * inertia.reciprocal(),
    )


def runge_kutta(f: Callable[[State], State], x: State, dt: float | Tensor) -> State:
    """The state after one fourth-order step of `dt` [s] along ẋ = f(x)."""

    def along(k: State, h: float | Tensor) -> State:
        return State(*(value + h * slope for value, slope in zip(x, k, strict=True)))

    k1 = f(x)
    k2 = f(along(k1, dt / 2))
    k3 = f(along(k2, dt / 2))
    k4 = f(along(k3, dt))
    y = along(State(*(a + 2 * (b + c) + d for a, b, c, d in zip(k1, k2, k3, k4, strict=True))), dt / 6)
    return State(y.p_w, y.v_w, so3.normalize(y.q), y.omega_b)
