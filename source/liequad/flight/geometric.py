"""The SE(3) controller of Lee, Leok and McClamroch (2010), with an integral and compensation of drag, lag and delay."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from liequad.flight.drag import Drag
from liequad.flight.dynamics import State, derivative, runge_kutta
from liequad.flight.flatness import Flat, thrust_attitude
from liequad.flight.rotors import Rotors, spin
from liequad.flight.vehicle import GRAVITY, Vehicle
from liequad.geometry import so3
from liequad.geometry.vectors import cross, dot, limit_norm, norm

_MAX_CORRECTION = torch.tensor([5.0, 5.0, 2.0])
"""The body rates [rad/s] that an attitude error may ask for, so that the rotors can stop the turn again."""


class Gains(NamedTuple):
    """Each is [N, 1], so that one batch can try many. The defaults are where a search starts."""

    position_rad_s: Tensor | float = 4.5
    position_damping: Tensor | float = 0.8
    height_rad_s: Tensor | float = 8.0
    integral_per_s: Tensor | float = 1.5
    tilt_rad_s: Tensor | float = 15.0
    tilt_damping: Tensor | float = 0.7
    yaw_rad_s: Tensor | float = 5.0
    lag_share: Tensor | float = 0.6
    """How much of what the rotors still lack is made up within one step."""
    thrust_lead_s: Tensor | float = 0.015


class GeometricController:
    """Flies N nominal vehicles at steps of `dt` [s]. It acts on the state and the reference one step ahead."""

    def __init__(self, vehicle: Vehicle, dt: float, gains: Gains, count: int) -> None:
        self._dt = dt
        self._gains: Any = Gains(*(torch.as_tensor(gain).expand(count, 1) for gain in gains))
        self._rotors, self._drag = Rotors(vehicle), Drag(vehicle)
        self._mass, self._inertia, self._lag = map(torch.tensor, (vehicle.mass, vehicle.inertia, vehicle.lag))
        self._gravity_w = torch.tensor([0.0, 0.0, -GRAVITY])
        self._integral_w = torch.zeros(count, 3)
        self._thrusts = torch.full((count, 4), vehicle.weight / 4)

    def __call__(self, x: State, reference: Sequence[Flat]) -> Tensor:
        """Rotor thrusts [N], [N, 4], from the measured state and the reference now and at the next two steps."""
        k, dt, d = self._gains, self._dt, reference[1].state
        increment = dt * limit_norm(x.p_w - reference[0].state.p_w, 0.05)
        self._integral_w.copy_(limit_norm(self._integral_w + increment, 0.05))
        acting = self._rotors.mix(self._thrusts)
        drag_b = self._drag.force_b(x.q, x.v_w, acting[:, 0])
        x = runge_kutta(lambda s: derivative(s, acting, self._mass, self._inertia, self._gravity_w, drag_b), x, dt)

        # Feed-forward from the reference with its drag, which flatness leaves out.
        forces = [self._with_drag(flat) for flat in reference]
        yaws = [self._yaw(flat.state.q) for flat in reference]
        before, q_d, after = map(thrust_attitude, forces, yaws)
        omega_before, omega_after = (so3.log(so3.between(*pair)) / dt for pair in ((before, q_d), (q_d, after)))
        to_body = so3.between(x.q, q_d)
        omega_d = so3.rotate(to_body, (omega_before + omega_after) / 2)
        omega_rate_d = so3.rotate(to_body, (omega_after - omega_before) / dt)

        w = torch.cat([k.position_rad_s, k.position_rad_s, k.height_rad_s], dim=1)
        offset = k.integral_per_s * self._integral_w
        e_p = limit_norm(x.p_w - d.p_w, 0.6) + offset * torch.tensor([1.0, 1.0, 0.0])
        force_w = forces[1] - limit_norm(w**2 * e_p + 2 * k.position_damping * w * (x.v_w - d.v_w), 0.9 * GRAVITY)
        # A standing error in height means a wrong mass, which scales the force in every direction.
        mass = self._mass * (1 - w[:, 2] ** 2 * offset[:, 2] / GRAVITY).clamp(0.5, 1.5)
        growth = (norm(forces[2]) - norm(forces[0])) / (2 * dt)
        thrust = mass * (dot(force_w, so3.axis_z(x.q)) + k.thrust_lead_s[:, 0] * growth)

        w = torch.cat([k.tilt_rad_s, k.tilt_rad_s, k.yaw_rad_s], dim=1)
        e_r, k_omega = self._attitude_error(x.q, thrust_attitude(force_w, yaws[1])), 2 * k.tilt_damping * w
        correction = (w**2 / k_omega * e_r).clamp(-_MAX_CORRECTION, _MAX_CORRECTION)
        turning = omega_rate_d - k_omega * (x.omega_b - omega_d + correction)
        wanted = torch.cat([thrust[:, None], self._inertia * turning + cross(x.omega_b, self._inertia * x.omega_b)], 1)

        lead = (k.lag_share.clamp(max=1) / -(-dt / self._lag.mean()).expm1()).clamp(min=1)
        command = self._rotors.allocate(acting + lead * (wanted - acting))
        self._thrusts.copy_(spin(self._thrusts, command, self._lag, dt)[1])
        return command

    def _with_drag(self, flat: Flat) -> Tensor:
        d = flat.state
        drag_b = self._drag.force_b(d.q, d.v_w, self._mass * norm(flat.force_w))
        return flat.force_w - so3.rotate(d.q, drag_b) / self._mass

    @staticmethod
    def _yaw(q: Tensor) -> Tensor:
        """The yaw from which `thrust_attitude` tilts to q."""
        return 2 * torch.atan2(q[:, 2], q[:, 3])

    def _attitude_error(self, q: Tensor, q_c: Tensor) -> Tensor:
        """Tilt and yaw apart [rad], [N, 3], so that a large heading error cannot misdirect the thrust."""
        error = so3.between(q, q_c)
        yaw = (self._yaw(error) + torch.pi) % (2 * torch.pi) - torch.pi
        tilt = so3.log(so3.multiply(error, so3.from_yaw(-yaw)))
        return -torch.cat([tilt[:, :2], yaw[:, None]], dim=1)
