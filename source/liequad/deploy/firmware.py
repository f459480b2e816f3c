"""An action term that takes physical commands, as the flight controller under an export does."""

from __future__ import annotations

from typing import Any

import torch
from isaaclab.managers import ActionTermCfg
from isaaclab.utils import configclass
from torch import Tensor

from liequad.flight.attitude import AttitudeLoop, RateLoop
from liequad.flight.vehicle import load_vehicle
from liequad.geometry import so3
from liequad.geometry.vectors import zeros
from liequad.tasks.mdp.actions import QuadrotorAction


class Firmware(QuadrotorAction):
    """Flies `command`, which the actor fills: rotor thrusts, or total thrust and a setpoint. The action is unused."""

    def __init__(self, cfg: FirmwareCfg, env: Any) -> None:
        super().__init__(cfg, env)
        self.command = zeros(self.num_envs, self._command_dim, self.device)
        vehicle = load_vehicle(cfg.tuned_for)
        self._rate_loop = RateLoop(vehicle, env.cfg.sim.dt, sum(vehicle.lag) / 2, self.device)
        self._attitude_loop = AttitudeLoop(vehicle, self._rate_loop.gain, cfg.max_step, self.device)

    @property
    def action_dim(self) -> int:
        return self.cfg.actions

    @property
    def _command_dim(self) -> int:
        return 5 if self.cfg.command == "attitude_setpoint_xyzw" else 4

    def _command(self) -> Tensor:
        return self.command

    def _steady(self) -> Tensor:
        thrusts, x = self._env.quadrotor.thrusts, self._env.quadrotor.state
        if self.cfg.command == "thrusts":
            return thrusts
        return torch.cat([thrusts.sum(1, keepdim=True), x.q if self._command_dim == 5 else x.omega_b], dim=1)

    def apply_actions(self) -> None:
        quadrotor, command = self._env.quadrotor, self.received()
        if self.cfg.command != "thrusts":
            x, setpoint = quadrotor.state, command[:, 1:]
            rates = self._attitude_loop.rates(so3.normalize(setpoint), x.q) if self._command_dim == 5 else setpoint
            torque = self._rate_loop.torque(rates, x.omega_b, quadrotor.wrench[:, 1:])
            command = quadrotor.rotors.allocate(torch.cat([command[:, :1], torque], dim=1))
        quadrotor.drive(command)


@configclass
class FirmwareCfg(ActionTermCfg):
    class_type: type = Firmware
    asset_name: str = "robot"
    command: str = "thrusts"
    """As `Metadata.command`."""
    actions: int = 4
    max_step: float = 1.0
    """[rad], which sets the attitude loop's gains."""
    tuned_for: Any = None
    """The vehicle that the loops take themselves to be flying."""
