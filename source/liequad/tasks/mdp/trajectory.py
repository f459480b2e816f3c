"""The command term for a reference that moves."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from liequad.flight.dynamics import State
from liequad.flight.flatness import Flat, flat_wrench, thrust_attitude
from liequad.flight.references import ReferenceTable, find_reference
from liequad.geometry import so3
from liequad.geometry.vectors import pack, zeros
from liequad.runtime.restarts import assign
from liequad.tasks.mdp.commands import FlightCommandCfg, ReferenceCommand

_TRAIL_DOTS, _TRAIL_S = 40, 3.0


class TrajectoryCommand(ReferenceCommand):
    """Follows one of the curves that `env.reference` names. The start event's state becomes an offset from it."""

    def __init__(self, cfg: FlightCommandCfg, env: Any) -> None:
        super().__init__(cfg, env)
        self.table = ReferenceTable(find_reference(env.cfg.reference)(env.vehicle), env.step_dt, cfg.level, self.device)
        self._curve, self._step = (torch.zeros(self.num_envs, dtype=torch.long, device=self.device) for _ in range(2))
        self._state = State(*(zeros(self.num_envs, width, self.device) for width in (3, 3, 4, 3)))
        self._inertia = torch.tensor(env.vehicle.inertia, device=self.device)
        self._look_up()

    @property
    def desired(self) -> State:
        return self._state

    def ahead(self, seconds: float) -> Flat:
        return self.table[self.table.row(self._curve, self._step + round(seconds / self._env.step_dt))]

    def ended(self) -> Tensor:
        return self._step >= self.table.steps

    def advance(self) -> None:
        self._step += 1
        self._look_up()

    def draw(self, count: int) -> Tensor:
        last_start = 0 if self.cfg.from_start else max(0, self.table.steps - self._env.max_episode_length)
        curve, step = (torch.randint(n, (count,), device=self.device) for n in (self.table.count, last_start + 1))
        return pack(curve.float(), step.float(), self._draw_heading(count))

    def restart(self, mask: Tensor, drawn: Tensor) -> None:
        super().restart(mask, drawn)
        assign(self._curve, mask, drawn[:, 0].long())
        assign(self._step, mask, drawn[:, 1].long())
        flat, quadrotor = self._look_up(), self._env.quadrotor
        x, d = quadrotor.state, flat.state
        turned = so3.multiply(so3.from_yaw(drawn[:, 2] - so3.yaw(x.q)), x.q)
        if self.cfg.start_moving:
            omega_b = so3.unrotate(turned, d.omega_b) + x.omega_b
            q = thrust_attitude(flat.force_w, so3.yaw(d.q)) if self.cfg.level else d.q
            quadrotor.place(mask, State(d.p_w + x.p_w, d.v_w + x.v_w, so3.multiply(q, turned), omega_b))
            wrench = flat_wrench(flat, quadrotor.nominal_mass, self._inertia)
            quadrotor.set_thrusts(mask, quadrotor.rotors.allocate(wrench))
        else:
            quadrotor.place(mask, x._replace(p_w=d.p_w + x.p_w, q=so3.multiply(so3.from_yaw(so3.yaw(d.q)), turned)))

    def _look_up(self) -> Flat:
        flat = self.ahead(0.0)
        for buffer, value in zip(self._state, flat.state, strict=True):
            buffer.copy_(value)
        return flat

    def _trail(self) -> Tensor:
        stride = math.ceil(_TRAIL_S / _TRAIL_DOTS / self._env.step_dt)
        # On a fixed grid, so that the dots stand still.
        steps = (self._step // stride + torch.arange(1, _TRAIL_DOTS, device=self.device)[:, None]) * stride
        return self.table[self.table.row(self._curve, steps)].state.p_w
