"""Action terms that command an attitude or body rates. Actions are clipped to [−1, 1]."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import torch
from isaaclab.managers import ActionTermCfg
from isaaclab.utils import configclass
from torch import Tensor

from liequad.errors import UserError, unknown
from liequad.flight.attitude import AttitudeLoop, RateLoop
from liequad.geometry import so3
from liequad.geometry.representations import RotationAction
from liequad.geometry.symmetry import INVARIANT, transforms
from liequad.geometry.vectors import dot, pack, zeros
from liequad.tasks.mdp.actions import QuadrotorAction
from liequad.tasks.mdp.commands import tracking

FRAMES = ("world", "desired")


class OnBoardAction(QuadrotorAction):
    """Total thrust across its whole range, and then whatever a subclass turns into body rates for the rate loop."""

    def __init__(self, cfg: ActionTermCfg, env: Any) -> None:
        super().__init__(cfg, env)
        self._rate_loop = RateLoop(env.vehicle, env.cfg.sim.dt, sum(env.vehicle.lag) / 2, self.device)

    @property
    def hover_action(self) -> list[float]:
        return [self._hover_thrust()] + [0.0] * (self.action_dim - 1)

    def _steady_thrust(self) -> Tensor:
        return sum(self._thrust_shares().unbind(1), torch.zeros_like(self._action[:, 0])) / 4

    def total_thrust(self, thrust_action: Tensor) -> Tensor:
        """[N], from an action in ±1."""
        rotors = self._env.quadrotor.rotors
        return rotors.wrench_middle[0] + rotors.wrench_reach[0] * thrust_action

    def _follow(self, thrust_action: Tensor, command_b: Tensor) -> None:
        quadrotor = self._env.quadrotor
        rotors, thrust = quadrotor.rotors, self.total_thrust(thrust_action)
        torque = self._rate_loop.torque(command_b, quadrotor.state.omega_b, quadrotor.wrench[:, 1:])
        quadrotor.drive(rotors.allocate(pack(thrust, *torque.unbind(-1))))


@transforms(INVARIANT)
class RateAction(OnBoardAction):
    """Thrust and three body rates."""

    def __init__(self, cfg: RateActionCfg, env: Any) -> None:
        super().__init__(cfg, env)
        self._max_rate = torch.tensor(cfg.max_rate, dtype=torch.float, device=self.device)

    def _steady(self) -> Tensor:
        return pack(self._steady_thrust(), *(self._env.quadrotor.state.omega_b / self._max_rate).unbind(1))

    def apply_actions(self) -> None:
        command = self.received()
        self._follow(command[:, 0], self._max_rate * command[:, 1:])


@configclass
class RateActionCfg(ActionTermCfg):
    class_type: type = RateAction
    asset_name: str = "robot"
    max_rate: tuple[float, float, float] = (5.5, 5.5, 2.5)
    """The body rates [rad/s] at an action of 1."""

    def validate_config(self) -> None:
        if len(self.max_rate) != 3 or not all(isinstance(v, int | float) and 0 < v < math.inf for v in self.max_rate):
            raise UserError(f"max_rate takes three positive rates in rad/s, not {self.max_rate!r}.")


class TurnAction(QuadrotorAction):
    """A rotation alone, which the body takes at once, up to α a step. It is the primer's idealised dynamics."""

    def __init__(self, cfg: TurnActionCfg, env: Any) -> None:
        self.rotation = cfg.rotation()
        """What the action's last values mean. A policy takes its head from here."""
        super().__init__(cfg, env)
        self._from_goal = cfg.depends_on_goal()
        self._setpoint = zeros(self.num_envs, 4, self.device)
        self._setpoint[:, 3] = 1

    @property
    def action_dim(self) -> int:
        return self.rotation.size

    @property
    def symmetry_pattern(self) -> str:
        return self.cfg.symmetry()

    def _decode(self) -> None:
        q = self._env.quadrotor.state.q
        in_frame = tracking(self._env).attitude() if self._from_goal else q
        step = self.rotation.step(self._action[:, -self.rotation.size :], in_frame)
        self._setpoint.copy_(so3.multiply(q, step))

    def apply_actions(self) -> None:
        quadrotor = self._env.quadrotor
        everywhere = torch.ones(self.num_envs, dtype=torch.bool, device=self.device)
        quadrotor.place(everywhere, quadrotor.state._replace(q=so3.normalize(self._setpoint)))


@configclass
class TurnActionCfg(ActionTermCfg):
    """The options are those of `RotationAction`."""

    class_type: type = TurnAction
    asset_name: str = "robot"
    representation: str = RotationAction.representation
    delta: bool = RotationAction.delta
    scaled: bool = RotationAction.scaled
    centring: str = RotationAction.centring
    project_samples: bool = RotationAction.project_samples
    max_step: float = RotationAction.max_step
    frame: str = "world"
    """Where global actions and Euler angles are expressed: "world", or "desired" for the reference's body frame."""

    def rotation(self) -> RotationAction:
        return RotationAction(**{field.name: getattr(self, field.name) for field in dataclasses.fields(RotationAction)})

    def depends_on_goal(self) -> bool:
        """Whether the same action would do something else under another reference."""
        return self.frame == "desired" and self.rotation().uses_frame

    def symmetry(self) -> str:
        """The action's symmetry pattern, or an error that says why it has none."""
        return self.rotation().symmetry_pattern()

    def validate_config(self) -> None:
        self.rotation()
        if self.frame not in FRAMES:
            raise unknown("frame", str(self.frame), FRAMES)


class AttitudeAction(TurnAction, OnBoardAction):
    """Thrust and a rotation. The rotation, limited to α from the measured attitude, is the attitude loop's setpoint."""

    def __init__(self, cfg: AttitudeActionCfg, env: Any) -> None:
        super().__init__(cfg, env)
        self._attitude_loop = AttitudeLoop(env.vehicle, self._rate_loop.gain, cfg.max_step, self.device)

    @property
    def action_dim(self) -> int:
        return 1 + self.rotation.size

    @property
    def hover_action(self) -> list[float]:
        return [self._hover_thrust(), *self.rotation.form.identity]

    @property
    def _command_dim(self) -> int:
        return 5

    def _command(self) -> Tensor:
        # Of q and −q, the one near the attitude, so that a delay can blend two setpoints.
        sign = torch.where(dot(self._setpoint, self._env.quadrotor.state.q) < 0, -1.0, 1.0)
        return pack(self._action[:, 0], *(sign[:, None] * self._setpoint).unbind(1))

    def _steady(self) -> Tensor:
        return pack(self._steady_thrust(), *self._env.quadrotor.state.q.unbind(1))

    def apply_actions(self) -> None:
        command = self.received()
        setpoint = so3.normalize(command[:, 1:])
        self._follow(command[:, 0], self._attitude_loop.rates(setpoint, self._env.quadrotor.state.q))


@configclass
class AttitudeActionCfg(TurnActionCfg):
    class_type: type = AttitudeAction

    def symmetry(self) -> str:
        return INVARIANT + self.rotation().symmetry_pattern()
