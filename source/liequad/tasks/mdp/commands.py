"""The command term, which owns the reference."""

from __future__ import annotations

import math
from typing import Any

import isaaclab.sim as sim_utils
import torch
from isaaclab.managers import CommandTerm, CommandTermCfg
from isaaclab.markers import VisualizationMarkersCfg
from isaaclab.utils import configclass
from torch import Tensor

from liequad.flight.dynamics import State
from liequad.flight.flatness import Flat
from liequad.flight.tracking import LieError, heading_error
from liequad.flight.vehicle import GRAVITY
from liequad.geometry import so3
from liequad.geometry.vectors import dot, pack, zeros
from liequad.runtime.restarts import EnvIds, MaskedReset, assign, uniform


class ReferenceCommand(MaskedReset, CommandTerm):
    """A desired state in each env, and each episode's tracking errors as metrics."""

    cfg: Any

    def __init__(self, cfg: ReferenceCommandCfg, env: Any) -> None:
        super().__init__(cfg, env)
        self._sums = zeros(self.num_envs, 3, self.device)
        self.metrics = {
            name: torch.zeros(self.num_envs, device=self.device) for name in ("position_rmse_cm", "heading_rmse_deg")
        }

    @property
    def desired(self) -> State:
        """The desired state, [N, ...]."""
        raise NotImplementedError

    @property
    def command(self) -> Tensor:
        """p_d, v_d, R_d as xyzw and ω_d, [N, 13]."""
        return torch.cat(self.desired, dim=1)

    def ahead(self, seconds: float) -> Flat:
        """The desired state and feed-forward terms `seconds` from now."""
        d = self.desired
        zero = torch.zeros_like(d.p_w[:, 0])
        return Flat(d, pack(zero, zero, zero + GRAVITY), pack(zero, zero, zero))

    def ended(self) -> Tensor | bool:
        """Where the reference has run out, [N]."""
        return False

    def advance(self) -> None:
        """Move on by one env step. The env calls this straight after physics."""

    def reset(self, env_ids: Any = None) -> Any:
        # It reports the metrics, and then restarts through `_resample_command`.
        return CommandTerm.reset(self, env_ids)

    def restart(self, mask: Tensor, drawn: Tensor) -> None:
        assign(self._sums, mask, 0)

    def compute(self, dt: float) -> None:
        self._update_metrics()

    def _draw_heading(self, count: int) -> Tensor:
        """Starting heading errors [rad], [count]."""
        any_heading = torch.rand(count, device=self.device) < self.cfg.any_heading_fraction
        bound = torch.where(any_heading, math.pi, math.radians(self.cfg.heading_deg))
        return uniform(count, 1, self.device)[:, 0] * bound

    def _trail(self) -> Tensor:
        """K points of the way ahead for the viewer, [K, N, 3]."""
        return torch.empty(0, self.num_envs, 3, device=self.device)

    def _resample_command(self, env_ids: EnvIds) -> None:
        self.restart_ids(env_ids)

    def _update_command(self) -> None:
        pass

    def _update_metrics(self) -> None:
        x, d = self._env.quadrotor.state, self.desired
        e_p, e_b = x.p_w - d.p_w, heading_error(x, d)
        self._sums += pack(dot(e_p, e_p), e_b * e_b, torch.ones_like(e_b))
        position, heading, samples = self._sums.unbind(1)
        self.metrics["position_rmse_cm"].copy_(100 * (position / samples).sqrt())
        self.metrics["heading_rmse_deg"].copy_(math.degrees(1) * (heading / samples).sqrt())

    def _set_debug_vis_impl(self, debug_vis: bool) -> None:
        if not hasattr(self, "_markers") and debug_vis and self._env.sim.is_rendering:
            from isaaclab.markers import VisualizationMarkers

            arm, green = self._env.vehicle.arm, sim_utils.PreviewSurfaceCfg(diffuse_color=(0.1, 0.8, 0.3))
            shapes = {
                "position": sim_utils.SphereCfg(radius=0.27 * arm, visual_material=green),
                "heading": sim_utils.CuboidCfg(size=(2 * arm, arm / 12, arm / 12), visual_material=green),
                "trail": sim_utils.SphereCfg(radius=max(0.06 * arm, 0.008), visual_material=green),
            }
            self._markers = VisualizationMarkers(VisualizationMarkersCfg(prim_path="/Visuals/Target", markers=shapes))
        if hasattr(self, "_markers"):
            self._markers.set_visibility(debug_vis)

    def _debug_vis_callback(self, event: Any) -> None:
        if hasattr(self, "_markers"):
            d = self.desired
            target = d.p_w + self._env.scene.env_origins
            ahead = target + self._env.vehicle.arm * so3.axis_x(d.q)
            points = torch.stack([target, ahead, *(self._trail() + self._env.scene.env_origins)])
            shape = torch.arange(len(points), device=self.device).clamp(max=2).repeat_interleave(self.num_envs)
            self._markers.visualize(points.flatten(0, 1), d.q.repeat(len(points), 1), marker_indices=shape)


@configclass
class ReferenceCommandCfg(CommandTermCfg):
    resampling_time_range: tuple[float, float] = (1e9, 1e9)
    """Unused: a reference lasts its whole episode."""
    debug_vis: bool = True


class SetpointCommand(ReferenceCommand):
    """Rest at the env's origin, level, with a heading drawn relative to the starting one."""

    def __init__(self, cfg: FlightCommandCfg, env: Any) -> None:
        super().__init__(cfg, env)
        self._half_turn = zeros(self.num_envs, 2, self.device)
        self._half_turn[:, 1] = 1

    @property
    def desired(self) -> State:
        sin, cos = self._half_turn.unbind(1)
        zero = torch.zeros_like(sin)
        still = zero[:, None].expand(-1, 3)
        return State(still, still, pack(zero, zero, sin, cos), still)

    def draw(self, count: int) -> Tensor:
        return self._draw_heading(count)[:, None]

    def restart(self, mask: Tensor, drawn: Tensor) -> None:
        super().restart(mask, drawn)
        assign(self._half_turn, mask, so3.from_yaw(so3.yaw(self._env.quadrotor.state.q) + drawn[:, 0])[:, 2:])


@configclass
class FlightCommandCfg(ReferenceCommandCfg):
    """How episodes meet the reference that `env.reference` names."""

    class_type: type = SetpointCommand
    """Follows from `env.reference`."""
    heading_deg: float = 25.0
    """The desired heading lies within this of the starting one."""
    any_heading_fraction: float = 0.0
    """The share of episodes whose desired heading can be any."""
    level: bool = False
    """Whether a moving reference's R_d is yaw only. Otherwise it tilts as flying the curve needs."""
    from_start: bool = False
    """Whether episodes begin where the curve does. Otherwise they begin anywhere along it."""
    start_moving: bool = True
    """Whether starts are relative to the curve's whole state. Otherwise they take only its position and yaw."""


def tracking(env: Any) -> LieError:
    """The state `x` and the desired state `d`, with their Lie errors as methods."""
    return LieError(env.quadrotor.state, env.command_manager.get_term("reference").desired)


def measured(env: Any) -> LieError:
    """As `tracking`, with the state as noisy sensors report it. Observations use this."""
    return LieError(env.quadrotor.measured, env.command_manager.get_term("reference").desired)
