"""Reset events: start states, and each episode's vehicle."""

import math
from typing import Any

import torch
from isaaclab.managers import ManagerTermBase
from torch import Tensor

from liequad.flight.dynamics import State
from liequad.geometry import so3
from liequad.geometry.vectors import pack
from liequad.runtime.restarts import EnvIds, MaskedReset, assign, uniform


class StartState(MaskedReset, ManagerTermBase):
    """Starts at any yaw, uniformly within the given bounds on each axis.

    `position` is in m, `velocity` in m/s, `tilt_deg` bounds roll and pitch, and `rate` is in rad/s. A share
    `rest_fraction` of the starts is level and at rest, within `rest_position` [m].
    """

    def __call__(
        self,
        env: Any,
        env_ids: EnvIds,
        position: float = 0.0,
        velocity: float = 0.0,
        tilt_deg: float = 0.0,
        rate: float = 0.0,
        rest_fraction: float = 0.0,
        rest_position: float = 0.0,
    ) -> None:
        self.restart_ids(env_ids)

    def draw(self, count: int) -> Tensor:
        bounds = self.cfg.params
        p, v, angles, omega = uniform(count, 12, self.device).split(3, dim=1)
        moving = torch.rand(count, 1, device=self.device) >= bounds["rest_fraction"]
        angles[:, :2] *= moving * math.radians(bounds["tilt_deg"])
        angles[:, 2] *= math.pi
        p = p * torch.where(moving, bounds["position"], bounds["rest_position"])
        parts = p, v * moving * bounds["velocity"], so3.from_euler(angles), omega * moving * bounds["rate"]
        return torch.cat([part.T for part in parts]).T

    def restart(self, mask: Tensor, drawn: Tensor) -> None:
        self._env.quadrotor.place(mask, State(*drawn.split([3, 3, 4, 3], dim=1)))


class RandomVehicle(MaskedReset, ManagerTermBase):
    """Scales the vehicle's numbers, each uniformly within ± the given share. The policy is not told.

    Jx and Jy share one draw. With `thrust_follows_weight`, `thrust` varies the thrust-to-weight ratio instead.
    """

    def __call__(
        self,
        env: Any,
        env_ids: EnvIds,
        mass: float = 0.0,
        inertia: float = 0.0,
        arm: float = 0.0,
        torque_ratio: float = 0.0,
        thrust: float = 0.0,
        lag: float = 0.0,
        drag: float = 0.0,
        thrust_follows_weight: bool = False,
    ) -> None:
        self.restart_ids(env_ids)

    def draw(self, count: int) -> Tensor:
        shares, vehicle = self.cfg.params, self._env.vehicle
        names = "mass", "inertia", "inertia", "arm", "torque_ratio", "thrust"
        scales = 1 + uniform(count, 6, self.device) * torch.tensor([shares[name] for name in names], device=self.device)
        mass, j_xy, j_z, arm, kappa, thrust = scales.unbind(1)
        # The paper's torques are applied as commanded, whatever the rotors are.
        paper = shares["thrust_follows_weight"]
        gain = (thrust * mass, *[torch.ones_like(arm)] * 3) if paper else (thrust, *[thrust * arm] * 2, thrust * kappa)
        jx, jy, jz = vehicle.inertia
        numbers = [mass * vehicle.mass, j_xy * jx, j_xy * jy, j_z * jz, *gain]
        if any(vehicle.lag) or vehicle.has_drag:
            lag, drag = uniform(count, 2, self.device).unbind(1)
            numbers += [*(seconds * (1 + shares["lag"] * lag) for seconds in vehicle.lag), 1 + shares["drag"] * drag]
        return pack(*numbers)

    def restart(self, mask: Tensor, drawn: Tensor) -> None:
        quadrotor = self._env.quadrotor
        quadrotor.set_body(mask, drawn[:, 0], drawn[:, 1:4])
        assign(quadrotor.wrench_gain, mask, drawn[:, 4:8])
        if quadrotor.lag is not None:
            assign(quadrotor.lag, mask, drawn[:, 8:10])
        if quadrotor.drag is not None:
            assign(quadrotor.drag_gain, mask, drawn[:, 10:])
