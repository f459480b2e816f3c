"""What `liequad eval` does on LieQuad-Race."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from liequad.evaluation.metrics import COVERED, Trials
from liequad.evaluation.race_plot import plot_laps
from liequad.evaluation.scenarios import Scenario
from liequad.evaluation.trials import Actor, set_conditions, strip
from liequad.tasks.mdp import race

ADJUSTABLE = tuple(
    f"env.commands.reference.{key}" for key in ("start_spread_m", "start_yaw_rad", "gate_shift_m", "gate_turn_deg")
)
"""The settings of a trial that a user may override. Whatever training used, they return to their defaults."""

TYPICAL_LAP_S = 4.0

_FAILURES = {
    "contact_rate": race.contact,
    # The step through a last gate near the bounds may end beyond them.
    "out_of_bounds_rate": lambda env: race.out_of_bounds(env) & ~race.finished(env),
    "too_fast_rate": lambda env: race.too_fast(env) | env.quadrotor.diverged,
    "out_of_time_rate": lambda env: race.race(env).ended(),
}


@dataclass(frozen=True)
class Laps:
    """N trials, sampled at each of T env steps and at the start. After its end a trial holds NaN."""

    dt: float
    p_w: Tensor
    """[T + 1, N, 3]"""
    speed: Tensor
    """[m/s], [T + 1, N]."""
    figures: Trials


def is_race(env_cfg: Any) -> bool:
    """Whether the task is LieQuad-Race, or a user's variant of it."""
    return isinstance(env_cfg.commands.reference, race.RaceCommandCfg)


def configure_race(cfg: Any, scenario: Scenario, overridden: Collection[str] = ()) -> None:
    """Whole laps from the start, under the scenario's conditions. The keys in `overridden` keep their values."""
    strip(cfg)
    set_conditions(cfg, scenario)
    defaults = race.RaceCommandCfg()
    for key in {*ADJUSTABLE, "anywhere_fraction"} - set(overridden):
        name = key.rpartition(".")[2]
        setattr(cfg.commands.reference, name, getattr(defaults, name))


@torch.no_grad()
def fly_laps(env: Any, actor: Actor, seed: int) -> Laps:
    """One trial in each env, up to its finish or its first failure."""
    observations, _ = env.reset(seed=seed)
    env.expect_steps(round(TYPICAL_LAP_S / env.step_dt))
    command, flying = race.race(env), torch.ones(env.num_envs, dtype=torch.bool)
    ends = {name: ~flying for name in (*_FAILURES, "success_rate")}
    lap_time, passed = torch.full((env.num_envs,), math.nan), torch.zeros(env.num_envs)
    states, actions = [], []

    def note(values: Tensor) -> Tensor:
        return values.where(flying[:, None], math.nan)

    states.append(note(torch.cat(env.quadrotor.state[:2], dim=1)))
    while flying.any():
        action = actor(observations).clamp(-1, 1)
        observations, *_ = env.step(action)
        actions.append(note(action))
        states.append(note(torch.cat(env.quadrotor.state[:2], dim=1)))
        passed += flying * command.passed
        lap_time = torch.where(flying, command.time, lap_time)
        for name, test in (_FAILURES | {"success_rate": race.finished}).items():
            ends[name] = ends[name] | (flying & test(env))
            flying = flying & ~ends[name]
    p_w, v_w = torch.stack(states).split(3, dim=2)
    speed, ok = v_w.norm(dim=2), ends.pop("success_rate")
    of_laps = {
        "lap_time_s": lap_time,
        "peak_speed_m_s": speed.nan_to_num().amax(0),
        "action_change_rms": torch.stack(actions).diff(dim=0).square().nanmean((0, 2)).sqrt(),
    }
    figures = {"success_rate": ok, COVERED: ok} | {name: values.where(ok, math.nan) for name, values in of_laps.items()}
    return Laps(env.step_dt, p_w, speed, figures | {"gates_passed": passed} | ends)


def measure_race(env: Any, actor: Actor, seed: int, plot: Path | None = None) -> Trials:
    """Each trial's figures."""
    laps = fly_laps(env, actor, seed)
    if plot is not None:
        plot_laps(laps, race.race(env).course.track, env.vehicle.name, plot)
    return laps.figures
