"""The command term that owns a race, and the rewards and terminations that read it."""

from __future__ import annotations

import math
from typing import Any

import torch
from isaaclab.utils import configclass
from torch import Tensor

from liequad.flight.dynamics import State
from liequad.flight.racing.course import LAYOUTS, START_SPREAD, Course, sprint_time, start_position
from liequad.flight.racing.files import load_track
from liequad.flight.racing.geometry import Gates, passage, way_to_opening
from liequad.geometry import so3
from liequad.geometry.vectors import norm, zeros
from liequad.runtime.restarts import assign, uniform
from liequad.tasks.mdp.commands import ReferenceCommand, ReferenceCommandCfg
from liequad.tasks.mdp.race_view import TrackView

# Bounds on a start in flight: its distance from the line, in unit lengths, and roll, pitch and yaw [rad].
_ASIDE, _ANGLES = 0.15, (0.5, 0.5, 1.0)


class RaceCommand(ReferenceCommand):
    """One lap of `env.track`. The desired state rests in the next gate, level and with its yaw."""

    def __init__(self, cfg: RaceCommandCfg, env: Any) -> None:
        super().__init__(cfg, env)
        track, count, device = load_track(env.cfg.track), self.num_envs, self.device
        self.course = Course(track, env.vehicle, env.step_dt, cfg.gate_shift_m, math.radians(cfg.gate_turn_deg), device)
        self.units = torch.tensor([cfg.unit_length_m, cfg.unit_speed_m_s], device=device)
        """The length [m] and the speed [m/s] that observations and rewards count as 1."""
        self.layout, self.next = (torch.zeros(count, dtype=torch.long, device=device) for _ in range(2))
        """Each env's layout, and the index of its next passage, [N]."""
        self.gained, self.stride, self.clearance, self.passed = (torch.zeros(count, device=device) for _ in range(4))
        """Of the last step: its progress, its length and its least clearance [m], and 1 for a passage, each [N]."""
        self.time, self._waited = (torch.zeros(count, device=device) for _ in range(2))
        """The time [s] since the start, in which the finishing step counts up to the gate only, [N]."""
        self.metrics = {"gates_passed": torch.zeros(count, device=device)}
        self._departure = zeros(count, 3, device)
        self._start = start_position(track, env.vehicle).to(device)
        self._detour = torch.tensor(float(cfg.detour), device=device)
        self._patience = torch.tensor(2 + 10 * sprint_time(env.vehicle, max(track.legs)), device=device)

    def gate(self, later: int = 0) -> Gates:
        """The next gate, or the one that many passages after it, [N, ...]."""
        return self.course.gate(self.layout, self.next + later)

    @property
    def desired(self) -> State:
        p_w = self.gate().p_w
        still = torch.zeros_like(p_w)
        return State(p_w, still, self.course.heading(self.layout, self.next), still)

    def ended(self) -> Tensor:
        """Where no gate has been passed for far longer than the longest leg takes, [N]."""
        return self._waited > self._patience

    def depart(self) -> None:
        self._departure.copy_(self._env.quadrotor.state.p_w)

    def advance(self) -> None:
        course, gate, dt = self.course, self.gate(), self._env.step_dt
        a_w, b_w = self._departure, self._env.quadrotor.state.p_w
        a_g, b_g = gate.local(a_w), gate.local(b_w)
        clearance, (through, share) = course.clearance(self.layout, a_w, b_w), passage(gate, a_g, b_g)
        passed = through & (clearance >= 0) & (self.next <= course.last)
        before, after = (way_to_opening(gate, p_g, course.radius, self._detour) for p_g in (a_g, b_g))
        diverged = self._env.quadrotor.diverged
        self.gained.copy_(torch.where(diverged, 0, before - torch.where(passed, -b_g[:, 0], after)))
        self.passed.copy_(passed)
        self.clearance.copy_(torch.where(diverged, course.radius, clearance))
        self.stride.copy_(norm(b_w - a_w))
        self.time += dt * torch.where(passed & (self.next == course.last), share, 1)
        self._waited.copy_(torch.where(passed, 0, self._waited + dt))
        self.next += passed
        self.metrics["gates_passed"].add_(passed)

    def draw(self, count: int) -> Tensor:
        cfg, guide, device = self.cfg, self.course.guide, self.device
        aside, push, angles, pace = uniform(count, 10, device).split(3, dim=1)
        flying = torch.rand(count, 1, device=device) < (cfg.anywhere_fraction if len(guide) else 0)
        p_w, v_w, leg = self._start + aside * aside.new_tensor([cfg.start_spread_m] * 2 + [0]), 0 * push, 0 * pace
        if len(guide) and cfg.anywhere_fraction:
            length, speed = self.units
            rows = guide[torch.randint(len(guide), (count,), device=device)]
            point, direction, room, its_leg = rows.split([3, 3, 1, 1], dim=1)
            p_w = torch.where(flying, point + aside * (room / math.sqrt(3)).clamp(max=_ASIDE * length), p_w)
            v_w, leg = flying * speed * (cfg.anywhere_speed * direction * (1 + pace) / 2 + 0.1 * push), flying * its_leg
        bounds = angles.new_tensor([_ANGLES, [0, 0, cfg.start_yaw_rad]])
        angles = angles * torch.where(flying, *bounds)
        angles[:, 2] += math.radians(self.course.track.start.yaw_deg)
        layout = torch.randint(LAYOUTS if cfg.gate_shift_m or cfg.gate_turn_deg else 1, (count, 1), device=device)
        return torch.cat([part.T for part in (p_w, v_w, so3.from_euler(angles), layout, leg)]).T

    def restart(self, mask: Tensor, drawn: Tensor) -> None:
        p_w, v_w, q, (layout, leg) = *drawn[:, :10].split([3, 3, 4], dim=1), drawn[:, 10:].unbind(1)
        self._env.quadrotor.place(mask, State(p_w, v_w, q, torch.zeros_like(p_w)))
        assign(self.layout, mask, layout.long())
        assign(self.next, mask, leg.long())
        for buffer in (self.time, self._waited, self.metrics["gates_passed"]):
            assign(buffer, mask, 0)

    def _update_metrics(self) -> None:
        pass

    def _set_debug_vis_impl(self, debug_vis: bool) -> None:
        if not hasattr(self, "_view") and debug_vis and self._env.sim.is_rendering:
            self._view = TrackView()
        if hasattr(self, "_view"):
            self._view.markers.set_visibility(debug_vis)

    def _debug_vis_callback(self, event: Any) -> None:
        if hasattr(self, "_view"):
            self._view.draw(self.course, self.layout[0], self.next[0], self._env.scene.env_origins[0])


@configclass
class RaceCommandCfg(ReferenceCommandCfg):
    """How episodes meet the track that `env.track` names."""

    class_type: type = RaceCommand
    start_spread_m: float = START_SPREAD
    """Starts lie within this of the track's, along x and y."""
    start_yaw_rad: float = 0.1
    """And within this of its yaw."""
    anywhere_fraction: float = 0.0
    """The share of episodes that begin in flight, somewhere along the track."""
    anywhere_speed: float = 0.6
    """Their greatest speed along it, in unit speeds. Fast starts overshoot turns, and so teach wide lines."""
    gate_shift_m: float = 0.0
    """Each gate is moved by up to this along each axis."""
    gate_turn_deg: float = 0.0
    """And turned by up to this about z."""
    detour: float = 0.0
    """See `way_to_opening`."""
    unit_length_m: float | None = None
    """By default the track's mean leg. A policy keeps its units on any other track."""
    unit_speed_m_s: float | None = None
    """By default √(a·unit length), with a the vehicle's greatest level acceleration."""


def race(env: Any) -> RaceCommand:
    """The env's race."""
    return env.command_manager.get_term("reference")


def progress(env: Any) -> Tensor:
    """How fast the way to the next gate's opening shrinks, in unit lengths a second."""
    return race(env).gained / (race(env).units[0] * env.step_dt)


def gate_passed(env: Any) -> Tensor:
    """1 on a step through the next gate."""
    return race(env).passed


def lap_finished(env: Any) -> Tensor:
    """1 on the step through the last gate."""
    return finished(env).float()


def near_miss(env: Any) -> Tensor:
    """From 0 at one sphere radius from a frame, a pole or the floor, to 1 on contact.

    A cost on crashes alone lets a lap graze things, and then acting without the exploration noise can tip it over.
    """
    return (1 - race(env).clearance / race(env).course.radius).clamp(0, 1).square()


def crashed(env: Any) -> Tensor:
    """1 on a step that ends an episode before the finish."""
    return (env.termination_manager.terminated & ~finished(env)).float()


def finished(env: Any) -> Tensor:
    """The last gate has been passed."""
    return race(env).next > race(env).course.last


def contact(env: Any) -> Tensor:
    """The step met a frame, a pole or the floor."""
    return race(env).clearance < 0


def out_of_bounds(env: Any) -> Tensor:
    """The vehicle has left the track's space."""
    return race(env).course.outside(env.quadrotor.state.p_w)


def too_fast(env: Any) -> Tensor:
    """The step was so long that it could have missed a contact."""
    return race(env).stride > race(env).course.sure_step
