"""From recorded flights to figures."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from liequad.evaluation.scenarios import Scenario
from liequad.flight.dynamics import State
from liequad.flight.tracking import heading_error
from liequad.flight.vehicle import GRAVITY
from liequad.geometry.vectors import norm

type Trials = dict[str, Tensor]
"""Each figure's value in each trial, [N], with NaN where a trial does not count. It always has `success_rate`."""

COVERED = "errors_cover_trials"
"""The one figure that is counted and not averaged."""


@dataclass(frozen=True)
class Flights:
    """N trials, sampled at each of T env steps and at the start."""

    dt: float
    x: State
    """The state, [T + 1, N, ...]."""
    d: State
    """The desired state, [T + 1, N, ...]."""
    actions: Tensor
    """In ±1, [T, N, A]."""
    thrusts: Tensor
    """Each rotor's thrust [N], [T, N, 4]."""
    diverged: Tensor
    """[N]"""

    @cached_property
    def distance(self) -> Tensor:
        """‖e_p‖ [m], [T + 1, N]."""
        return norm(self.x.p_w - self.d.p_w)


def time_mean(values: Tensor) -> Tensor:
    """The mean over the first axis by the trapezoid rule, so that it does not depend on the control rate."""
    return torch.trapezoid(values, dim=0) / (len(values) - 1)


def final_error(flights: Flights) -> Tensor:
    """The RMSE [m] of the last second, [N]."""
    return time_mean(flights.distance[-round(1 / flights.dt) - 1 :] ** 2).sqrt()


def succeeded(flights: Flights, scenario: Scenario) -> Tensor:
    """[N] of bool."""
    x, d = flights.x, flights.d
    ok = ~flights.diverged & (flights.distance.amax(0) <= scenario.max_distance_m)
    for error, limit in zip((x.p_w - d.p_w, x.v_w - d.v_w, x.omega_b - d.omega_b), scenario.crash, strict=True):
        ok &= error.abs().amax((0, 2)) < limit
    return ok & (final_error(flights) < scenario.max_final_error_m)


def per_trial(flights: Flights, scenario: Scenario) -> Trials:
    """Each trial's success and errors. Those of a trial that failed do not count."""
    ok = succeeded(flights, scenario)
    errors = {
        "position_rmse_cm": 100 * time_mean(flights.distance**2).sqrt(),
        "mean_distance_cm": 100 * time_mean(flights.distance),
        "heading_rmse_deg": math.degrees(1) * time_mean(heading_error(flights.x, flights.d) ** 2).sqrt(),
        "final_error_cm": 100 * final_error(flights),
        "action_change_rms": flights.actions.diff(dim=0).square().mean((0, 2)).sqrt(),
    }
    return {"success_rate": ok, COVERED: ok} | {name: values.where(ok, math.nan) for name, values in errors.items()}


def reference_tilt_deg(flights: Flights) -> Tensor:
    """The largest angle between the vertical and the reference's a_d + g·e₃, [N]."""
    x, y, z = (flights.d.v_w.diff(dim=0) / flights.dt).unbind(-1)
    # A vehicle that diverges starts its reference again, with a jump.
    return torch.atan2(x.hypot(y), z + GRAVITY).amax(0).rad2deg().where(~flights.diverged, math.nan)


def averaged(trials: Trials) -> dict[str, Any]:
    """Each figure's mean over the trials that it covers. With none, it is None."""
    figures: dict[str, Any] = {"trials": len(trials["success_rate"])}
    for name, values in trials.items():
        mean = values.double().nanmean().item()
        figures[name] = int(values.sum()) if name == COVERED else None if math.isnan(mean) else mean
    return figures


def summarise(flights: Flights, scenario: Scenario) -> dict[str, Any]:
    """Each error is taken per trial, then averaged over the trials that succeeded."""
    return averaged(per_trial(flights, scenario))
