"""The terms of LieQuad-Rotate: a start R and a goal G, both uniform on SO(3), and the distance d between them."""

from __future__ import annotations

import math
from typing import Any

import isaaclab.sim as sim_utils
import torch
from isaaclab.managers import ManagerTermBase
from isaaclab.markers import VisualizationMarkersCfg
from isaaclab.utils import configclass
from torch import Tensor

from liequad.flight.dynamics import State
from liequad.geometry import so3
from liequad.geometry.symmetry import VECTORS, transforms
from liequad.geometry.vectors import pack, zeros
from liequad.runtime.restarts import EnvIds, MaskedReset, assign
from liequad.tasks.mdp.commands import ReferenceCommand, ReferenceCommandCfg, tracking
from liequad.tasks.mdp.what_if import WhatIf, at_rest

TOLERANCE = 0.1
"""The distance [rad] within which a goal counts as reached."""

_AXIS_COLOURS = (0.9, 0.15, 0.15), (0.1, 0.75, 0.2), (0.15, 0.35, 0.95)


def _uniform_rotations(count: int, device: str) -> Tensor:
    return so3.normalize(zeros(count, 4, device).normal_())


class UniformAttitude(MaskedReset, ManagerTermBase):
    """Starts at rest at the origin, with any attitude."""

    def __call__(self, env: Any, env_ids: EnvIds) -> None:
        self.restart_ids(env_ids)

    def draw(self, count: int) -> Tensor:
        return _uniform_rotations(count, self.device)

    def restart(self, mask: Tensor, drawn: Tensor) -> None:
        self._env.quadrotor.place(mask, at_rest(drawn))


class GoalCommand(ReferenceCommand):
    """Any attitude. The viewer draws its axes long and thin, and the body's short and thick: x red, y green, z blue."""

    def __init__(self, cfg: GoalCommandCfg, env: Any) -> None:
        super().__init__(cfg, env)
        self._goal = zeros(self.num_envs, 4, self.device)
        self._goal[:, 3] = 1
        self._attitude = zeros(self.num_envs, 4, self.device)
        self.reached = zeros(self.num_envs, 8, self.device)
        """The attitudes before and after the last step, [N, 8]. A reset leaves them, for hindsight replay to store."""
        self.metrics = {"final_error_deg": torch.zeros(self.num_envs, device=self.device)}

    @property
    def desired(self) -> State:
        return at_rest(self._goal)

    def draw(self, count: int) -> Tensor:
        return _uniform_rotations(count, self.device)

    def restart(self, mask: Tensor, drawn: Tensor) -> None:
        assign(self._goal, mask, drawn)
        assign(self._attitude, mask, self._env.quadrotor.state.q)

    def what_if(self, q: Tensor, goal: Tensor) -> WhatIf:
        """The task's observations and reward for other attitudes and goals, both [B, 4]."""
        return WhatIf(self._env, q, goal)

    def advance(self) -> None:
        q = self._env.quadrotor.state.q
        self.reached.copy_(pack(*self._attitude.unbind(1), *q.unbind(1)))
        self._attitude.copy_(q)
        self.metrics["final_error_deg"].copy_(math.degrees(1) * distance(self._env))

    def _update_metrics(self) -> None:
        """`advance` keeps the metric, since Isaac Lab calls this only after an episode's last state is gone."""

    def _set_debug_vis_impl(self, debug_vis: bool) -> None:
        if not hasattr(self, "_markers") and debug_vis and self._env.sim.is_rendering:
            from isaaclab.markers import VisualizationMarkers

            arm, shapes = self._env.vehicle.arm, {}
            self._lengths = 2.6 * arm, 1.5 * arm
            for owner, length, width in zip(("goal", "body"), self._lengths, (arm / 20, arm / 9), strict=True):
                for axis, colour in enumerate(_AXIS_COLOURS):
                    size: Any = tuple(length if i == axis else width for i in range(3))
                    material = sim_utils.PreviewSurfaceCfg(diffuse_color=colour)
                    shapes[f"{owner}_{'xyz'[axis]}"] = sim_utils.CuboidCfg(size=size, visual_material=material)
            self._markers = VisualizationMarkers(VisualizationMarkersCfg(prim_path="/Visuals/Goal", markers=shapes))
        if hasattr(self, "_markers"):
            self._markers.set_visibility(debug_vis)

    def _debug_vis_callback(self, event: Any) -> None:
        if hasattr(self, "_markers"):
            frames = zip((self._goal, self._env.quadrotor.state.q), self._lengths, strict=True)
            bars = [(q, length / 2 * axis) for q, length in frames for axis in so3.columns(q).split(3, dim=1)]
            self._markers.visualize(
                torch.cat([self._env.scene.env_origins + middle for _, middle in bars]),
                torch.cat([q for q, _ in bars]),
                marker_indices=torch.arange(len(bars), device=self.device).repeat_interleave(self.num_envs),
            )


@configclass
class GoalCommandCfg(ReferenceCommandCfg):
    class_type: type = GoalCommand


def distance(env: Any) -> Tensor:
    """The geodesic distance d [rad] from R to G, [N]."""
    return so3.angle(tracking(env).attitude())


@transforms(VECTORS)
def goal_w(env: Any) -> Tensor:
    """G by columns, [N, 9]."""
    return so3.columns(tracking(env).d.q)


def distance_cost(env: Any) -> Tensor:
    """d/π for each step, whatever a step's duration, [N]."""
    return distance(env) / (math.pi * env.step_dt)


def miss_cost(env: Any, tolerance: float = TOLERANCE) -> Tensor:
    """1 for each step that ends more than `tolerance` [rad] from the goal, whatever a step's duration, [N]."""
    return (distance(env) > tolerance) / env.step_dt
