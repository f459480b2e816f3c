"""Action terms. Actions are clipped to [−1, 1]."""

from __future__ import annotations

from typing import Any

import torch
from isaaclab.managers import ActionTerm, ActionTermCfg
from isaaclab.utils import configclass
from torch import Tensor

from liequad.geometry.symmetry import INVARIANT, transforms
from liequad.geometry.vectors import zeros
from liequad.runtime.delay import DelayLine
from liequad.runtime.restarts import MaskedReset, assign


class QuadrotorAction(MaskedReset, ActionTerm):
    """Keeps the clipped action. A subclass turns it into rotor thrusts in `apply_actions`, from `received`."""

    cfg: Any

    def __init__(self, cfg: ActionTermCfg, env: Any) -> None:
        super().__init__(cfg, env)
        self._action = zeros(self.num_envs, self.action_dim, self.device)
        self._line = None if env.quadrotor.conditions.delay is None else DelayLine(env, self._command_dim)
        self._hover = torch.tensor(env.vehicle.weight / 4, device=self.device)

    @property
    def action_dim(self) -> int:
        return 4

    @property
    def raw_actions(self) -> Tensor:
        return self._action

    @property
    def processed_actions(self) -> Tensor:
        return self._action

    def _hover_thrust(self) -> float:
        """The nominal vehicle's weight, as an action across the range of total thrust."""
        rotors = self._env.quadrotor.rotors
        return float((self._env.vehicle.weight - rotors.wrench_middle[0]) / rotors.wrench_reach[0])

    def process_actions(self, actions: Tensor) -> None:
        self._action.copy_(actions.clamp(-1, 1))
        self._decode()
        if self._line is not None:
            self._line.send(self._command(), self._steady())

    def received(self) -> Tensor:
        """The command that has reached the vehicle. Call it once in each physics step."""
        return self._command() if self._line is None else self._line.receive()

    @property
    def _command_dim(self) -> int:
        return self.action_dim

    def _decode(self) -> None:
        """Work out what `_command` needs from a new action."""

    def _command(self) -> Tensor:
        """What is sent to the vehicle."""
        return self._action

    def _steady(self) -> Tensor:
        """The command that keeps up what the rotors are doing as an episode starts."""
        return torch.zeros_like(self._command())

    def _thrust_shares(self) -> Tensor:
        """The rotors' thrusts across their range, as ±1, [N, 4]."""
        return self._env.quadrotor.rotors.shares(self._env.quadrotor.thrusts)

    def restart(self, mask: Tensor, drawn: Tensor) -> None:
        assign(self._action, mask, 0)
        self._env.quadrotor.set_thrusts(mask, self._hover)
        if self._line is not None:
            self._line.restart(mask)


@transforms(INVARIANT)
class WrenchAction(QuadrotorAction):
    """Total thrust across its whole range, and three body torques."""

    def __init__(self, cfg: WrenchActionCfg, env: Any) -> None:
        super().__init__(cfg, env)
        self._reach = env.quadrotor.rotors.wrench_reach.clone()
        if cfg.torque is not None:
            self._reach[1:] = cfg.torque

    @property
    def hover_action(self) -> list[float]:
        return [self._hover_thrust(), 0.0, 0.0, 0.0]

    def _steady(self) -> Tensor:
        quadrotor = self._env.quadrotor
        return (quadrotor.rotors.mix(quadrotor.thrusts) - quadrotor.rotors.wrench_middle) / self._reach

    def apply_actions(self) -> None:
        quadrotor = self._env.quadrotor
        wrench = quadrotor.rotors.wrench_middle + self._reach * self.received()
        if self.cfg.rotor_limits:
            quadrotor.drive(quadrotor.rotors.allocate(wrench))
        else:
            quadrotor.apply_wrench(wrench)


@configclass
class WrenchActionCfg(ActionTermCfg):
    class_type: type = WrenchAction
    asset_name: str = "robot"
    torque: float | None = None
    """The torque [N·m] at an action of 1 about every axis. None is the most that the rotors can make about each."""
    rotor_limits: bool = True
    """Off, the wrench is applied even where no rotors could make it, as in the Lie-error paper."""


@transforms(INVARIANT)
class RotorAction(QuadrotorAction):
    """Each rotor's thrust across its range, in the order of `Vehicle.rotors`."""

    @property
    def hover_action(self) -> list[float]:
        return [self._hover_thrust()] * 4

    def _steady(self) -> Tensor:
        return self._thrust_shares()

    def apply_actions(self) -> None:
        least, most = self._env.quadrotor.rotors.limits.unbind()
        self._env.quadrotor.drive(least + (most - least) * (self.received() + 1) / 2)


@configclass
class RotorActionCfg(ActionTermCfg):
    class_type: type = RotorAction
    asset_name: str = "robot"
