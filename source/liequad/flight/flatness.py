"""Differential flatness: the state and inputs that fly a curve of position and yaw, by equation (1)."""

from typing import NamedTuple

import torch
from torch import Tensor

from liequad.flight.drag import Drag
from liequad.flight.dynamics import State
from liequad.flight.rotors import Rotors
from liequad.flight.vehicle import GRAVITY, Vehicle
from liequad.geometry import so3
from liequad.geometry.vectors import cross, dot, norm, pack

_FREE_FALL = 0.05
"""[m/s²]. Near free fall thrust has no direction, and below this the attitude turns smoothly to level."""


class Flat(NamedTuple):
    """A reference's desired state and its feed-forward terms."""

    state: State
    force_w: Tensor
    """a_d + g·e₃ [m/s²], [..., 3]. Its length is F_d/m."""
    omega_rate_d: Tensor
    """ω̇_d [rad/s²], [..., 3]."""


def _tilt(force_w: Tensor, length: Tensor) -> Tensor:
    """The shortest tilt onto a force of that `length`, as a quaternion of any size, [..., 4]. It is linear in both."""
    x, y, z = force_w.unbind(-1)
    return pack(-y, x, torch.zeros_like(x), length + z)


def _length(force_w: Tensor) -> Tensor:
    return (dot(force_w, force_w) + _FREE_FALL**2).sqrt()


def thrust_attitude(force_w: Tensor, yaw: Tensor) -> Tensor:
    """The attitude, [..., 4], that yaws and then tilts the shortest way to put body z along `force_w` [m/s²].

    Unlike a construction from the heading vector, it is regular at 90° of tilt.
    """
    return so3.multiply(so3.normalize(_tilt(force_w, _length(force_w))), so3.from_yaw(yaw))


def _tilt_rates(force_w: Tensor, jerk_w: Tensor, snap_w: Tensor) -> tuple[Tensor, Tensor]:
    """The tilt's own body rates ω = 2·ū⊗u̇/‖u‖² [rad/s] and ω̇ [rad/s²], each [..., 3], where u is `_tilt`."""
    r = _length(force_w)
    r_1 = dot(force_w, jerk_w) / r
    r_2 = (dot(jerk_w, jerk_w) + dot(force_w, snap_w) - r_1 * r_1) / r
    u = _tilt(force_w, r)
    gain = 2 / dot(u, u)[..., None]
    first, second = (gain * so3.between(u, u_n) for u_n in (_tilt(jerk_w, r_1), _tilt(snap_w, r_2)))
    # The scalar part of `first` is the rate at which ‖u‖² grows, as a share of itself.
    return first[..., :3], second[..., :3] - first[..., 3:] * first[..., :3]


def flat_states(derivatives: Tensor, level: bool = False) -> Flat:
    """From (x, y, z, yaw) and its first four time derivatives, [5, ..., 4], in float64. `level` makes R_d yaw only."""
    position, yaw = derivatives[..., :3], derivatives[..., 3]
    force_w, heading = position[2] + derivatives.new_tensor([0.0, 0.0, GRAVITY]), so3.from_yaw(yaw[0])
    turn, turn_rate = yaw[1:3, ..., None] * derivatives.new_tensor([0.0, 0.0, 1.0])
    if level:
        return Flat(State(position[0], position[1], heading, turn), force_w, turn_rate)
    tilt, tilt_rate = (so3.unrotate(heading, each) for each in _tilt_rates(force_w, position[3], position[4]))
    state = State(position[0], position[1], thrust_attitude(force_w, yaw[0]), tilt + turn)
    return Flat(state, force_w, tilt_rate + cross(tilt, turn) + turn_rate)


def flat_wrench(flat: Flat, mass: Tensor | float, inertia: Tensor) -> Tensor:
    """The thrust [N] and torque [N·m], [..., 4], that fly `flat` with no drag."""
    omega = flat.state.omega_b
    return pack(mass * norm(flat.force_w), *(inertia * flat.omega_rate_d + cross(omega, inertia * omega)).unbind(-1))


def needed_thrusts(flat: Flat, vehicle: Vehicle) -> Tensor:
    """Each rotor's thrust [N], [..., 4], with no limits. Drag adds to the total, but not to the attitude."""
    wrench = flat_wrench(flat, vehicle.mass, flat.force_w.new_tensor(vehicle.inertia))
    drag_w = so3.rotate(flat.state.q, Drag(vehicle).force_b(flat.state.q, flat.state.v_w, wrench[..., 0]))
    wrench[..., 0] = norm(vehicle.mass * flat.force_w - drag_w)
    return wrench @ Rotors(vehicle).unmixer.T.to(wrench)
