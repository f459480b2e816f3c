"""How much delay, motor lag, mass error and wind a policy survives."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from isaaclab.managers import EventTermCfg, ManagerTermBase
from torch import Tensor

from liequad.errors import UserError
from liequad.evaluation.metrics import per_trial
from liequad.evaluation.plots import check_plot_path, create_figure, save_plot
from liequad.evaluation.policies import open_policy
from liequad.evaluation.race import configure_race, is_race, measure_race
from liequad.evaluation.rotate import is_rotate
from liequad.evaluation.scenarios import Scenario, default_scenario, find_scenario
from liequad.evaluation.trials import configure, fly, opened
from liequad.flight.racing.files import load_track
from liequad.flight.vehicle import Vehicle, load_vehicle
from liequad.geometry.vectors import pack
from liequad.runtime.restarts import EnvIds, MaskedReset, assign

TRIALS = 10
"""At each level."""

_DISTANCE = {"ylabel": "successes: mean distance [cm]", "yscale": "log", "ylim": (0.1, 100)}
_LAP_TIME = {"ylabel": "successes: lap time [s]"}


@dataclass(frozen=True)
class Axis:
    """One quantity that is swept, from harmless to harsh."""

    label: str
    first: float
    last: float
    step: float

    @property
    def levels(self) -> list[float]:
        return [round(self.first + i * self.step, 6) for i in range(round((self.last - self.first) / self.step) + 1)]


AXES = {
    "delay_ms": Axis("action delay [ms]", 0.0, 200.0, 5.0),
    "lag_scale": Axis("motor lag over nominal", 1.0, 10.0, 0.25),
    "lag_ms": Axis("motor lag [ms]", 0.0, 300.0, 10.0),
    "mass_scale": Axis("mass over nominal, heavier", 1.0, 3.0, 0.05),
    "light_mass_scale": Axis("mass over nominal, lighter", 1.0, 0.2, -0.05),
    "wind_m_s": Axis("wind [m/s]", 0.0, 20.0, 0.5),
}


def margins(
    policy: str,
    scenario: str | None = None,
    vehicle: str | None = None,
    trials: int = TRIALS,
    seed: int = 0,
    plot: Path | None = None,
) -> dict[str, Any]:
    """For each of `AXES`, the last level up to which every trial of the scenario succeeds.

    That is None where the axis does not apply or its first level fails. `first_failure` holds the next level of each
    axis that was swept, or None if none failed.
    """
    if plot is not None:
        check_plot_path(plot)
    if scenario:
        find_scenario(scenario)
    loaded = open_policy(policy, ["physics=flight", *([f"env.vehicle={vehicle!r}"] if vehicle else [])])
    if is_rotate(cfg := loaded.env_cfg):
        raise UserError(f"{loaded.task} has no vehicle dynamics, so it has no margins.")
    if (racing := is_race(cfg)) and scenario:
        raise UserError(f"A policy of {loaded.task} flies its own track, so it takes no --scenario.")
    name = load_track(cfg.track).name if racing else scenario or default_scenario(loaded.task)
    protocol, model = Scenario() if racing else find_scenario(name), load_vehicle(cfg.vehicle)
    left_out = _left_out(cfg, model)
    keys = [key for key in AXES if key not in left_out]
    _configure(cfg, protocol, model, keys, trials)
    counts = [len(AXES[key].levels) for key in keys]
    with opened(cfg, trials * sum(counts), seed) as env:
        if racing:
            figures = measure_race(env, loaded.actor(env), seed)
        else:
            figures = per_trial(fly(env, loaded.actor(env), protocol.duration_s, seed), protocol)
    outcomes = figures["success_rate"], figures["lap_time_s" if racing else "mean_distance_cm"]
    ok, costs = (dict(zip(keys, each.reshape(-1, trials).split(counts), strict=True)) for each in outcomes)

    survived, failed = dict.fromkeys(AXES), {}
    for key in keys:
        passed = int(ok[key].all(1).cumprod(0).sum())
        survived[key], failed[key] = [None, *AXES[key].levels, None][passed : passed + 2]
    if plot is not None:
        _plot(ok, costs, _LAP_TIME if racing else _DISTANCE, failed, f"{name}, {model.name}", plot)
    notes = [reason for reason in dict.fromkeys(left_out.values()) if reason]
    notes += [f"{key}: a trial fails even at {failed[key]:g}." for key in keys if survived[key] is None]
    notes += [f"{key}: nothing fails up to the end of the sweep." for key in keys if failed[key] is None]
    setting = {"track" if racing else "scenario": name, "vehicle": model.name, "trials_per_level": trials}
    return setting | survived | {"first_failure": failed, "notes": notes}


def _left_out(cfg: Any, vehicle: Vehicle) -> dict[str, str | None]:
    """The axes that do not apply, with the reason where a user needs one."""
    axes: dict[str, str | None] = {"lag_ms": None}
    if not getattr(cfg.actions.control, "rotor_limits", True):
        axes = dict.fromkeys(["lag_scale", "lag_ms"], "This policy's wrench bypasses the rotors, so lag does nothing.")
    elif not any(vehicle.lag):
        axes = {"lag_scale": "The vehicle's file gives no lag to scale, so lag_ms is swept instead."}
    if not vehicle.has_drag:
        axes["wind_m_s"] = "The vehicle's file gives no drag, so wind does nothing."
    return axes


def _configure(cfg: Any, scenario: Scenario, vehicle: Vehicle, keys: list[str], trials: int) -> None:
    # The env keeps buffers only for what its config turns on. `Sweep` overwrites these values.
    harshest = replace(scenario, delay_ms=AXES["delay_ms"].last, wind_m_s=AXES["wind_m_s"].last)
    (configure_race if is_race(cfg) else configure)(cfg, harshest)
    if "lag_ms" in keys:
        cfg.vehicle = vehicle.model_dump() | {"lag": (1e-6, 1e-6)}
    params = {"keys": keys, "trials": trials, "delay_ms": scenario.delay_ms, "wind_m_s": scenario.wind_m_s}
    cfg.events["sweep"] = EventTermCfg(func=Sweep, mode="reset", params=params)  # pyright: ignore[reportArgumentType]


class Sweep(MaskedReset, ManagerTermBase):
    """Gives each run of `trials` envs one level of one axis. All else stays as the scenario has it."""

    def __init__(self, cfg: Any, env: Any) -> None:
        super().__init__(cfg, env)
        trials = cfg.params["trials"]
        cells = [(list(AXES).index(key), level) for key in cfg.params["keys"] for level in AXES[key].levels]
        self._axis_indices, self._levels = (
            torch.tensor(column).repeat_interleave(trials) for column in zip(*cells, strict=True)
        )
        angles = math.tau * torch.arange(env.num_envs) / trials
        self._wind_directions = pack(angles.cos(), angles.sin(), torch.zeros_like(angles))

    def __call__(
        self, env: Any, env_ids: EnvIds, keys: list[str], trials: int, delay_ms: float, wind_m_s: float
    ) -> None:
        self.restart_ids(env_ids)

    def restart(self, mask: Tensor, drawn: Tensor) -> None:
        params, quadrotor, vehicle, level = self.cfg.params, self._env.quadrotor, self._env.vehicle, self._levels

        def select_envs(key: str) -> Tensor:
            return mask & (self._axis_indices == list(AXES).index(key))

        delay, wind = (torch.where(select_envs(key), level, params[key]) for key in ("delay_ms", "wind_m_s"))
        assign(quadrotor.conditions.delay, mask, delay[:, None] / 1000)
        assign(quadrotor.conditions.wind_w, mask, wind[:, None] * self._wind_directions)
        if quadrotor.lag is not None:
            assign(quadrotor.lag, select_envs("lag_scale"), level[:, None] * torch.tensor(vehicle.lag))
            assign(quadrotor.lag, select_envs("lag_ms"), level[:, None] / 1000)
        mass_varies = select_envs("mass_scale") | select_envs("light_mass_scale")
        quadrotor.set_body(mass_varies, level * vehicle.mass, torch.tensor(vehicle.inertia))


def _plot(
    ok: dict[str, Tensor], costs: dict[str, Tensor], style: dict, failed: dict[str, Any], title: str, path: Path
) -> None:
    """A column for each axis. `ok` and `costs` hold [levels, trials], and `style` sets the costs' axis."""
    figure = create_figure(2.9 * len(ok), 5.6)
    figure.suptitle(title, parse_math=False)
    panels = figure.subplots(2, len(ok), sharex="col", sharey="row")
    for key, (success, error) in zip(ok, panels.T, strict=True):
        levels = AXES[key].levels
        success.plot(levels, 100 * ok[key].float().mean(1), marker=".")
        error.plot(levels, costs[key].nanmean(1), marker=".")
        error.set(xlabel=AXES[key].label, xlim=(levels[0], levels[-1]))
        success.set_title("no failure" if failed[key] is None else f"first fails at {failed[key]:g}")
        for axes in (success, error) if failed[key] is not None else ():
            axes.axvline(failed[key], color="C3", linestyle="--", linewidth=1)
    panels[0, 0].set(ylabel="success [%]", ylim=(-5, 105))
    panels[1, 0].set(**style)
    save_plot(figure, path)
