"""What `liequad eval` does."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from liequad.errors import UserError
from liequad.evaluation.metrics import Flights, Trials, averaged, per_trial, reference_tilt_deg, succeeded
from liequad.evaluation.plots import check_plot_path, plot_flights
from liequad.evaluation.policies import Policy, open_policy
from liequad.evaluation.race import ADJUSTABLE, configure_race, is_race, measure_race
from liequad.evaluation.rotate import TRIALS as ROTATE_TRIALS
from liequad.evaluation.rotate import configure_rotate, is_rotate, measure_rotate
from liequad.evaluation.scenarios import Scenario, default_scenario, disturbed, find_scenario
from liequad.evaluation.sim_to_sim import ROTORPY, fly_in_rotorpy, open_for_rotorpy
from liequad.evaluation.trials import Actor, configure, fly, opened
from liequad.flight.racing.files import load_track
from liequad.flight.references import SETPOINT, find_reference
from liequad.flight.vehicle import load_vehicle

_SET_BY_SCENARIO = tuple(
    f"env.{key}"
    for key in ("reference", "conditions", "events", "commands", "terminations", "episode_", "scene", "seed")
)


@dataclass(frozen=True)
class Evaluation:
    """A policy whose env config has been set up for a scenario, and the way to measure it there."""

    policy: Policy
    trials: int
    """How many there are by default."""
    measure: Callable[[Any, Actor, int, Path | None], Trials]
    """Takes an env, an actor, a seed and a file to plot to. It begins with `env.reset(seed=seed)`."""
    setting: dict[str, Any] = field(default_factory=dict)
    """What is reported before the figures."""
    protocol: Any = None
    """A dataclass of whatever `measure` depends on besides the env config."""
    compiled: bool | None = None
    """The value of an `env.compile` override, if there is one."""


def prepare(
    open_with: Callable[[list[str]], Policy],
    scenario: str | None = None,
    vehicle: str | None = None,
    physics: str = "flight",
    overrides: list[str] | None = None,
    reference: str | None = None,
    delay_ms: float | None = None,
    wind_m_s: float | None = None,
    track: str | None = None,
) -> Evaluation:
    """Check the options, with no simulator. `open_with` opens the policy under presets and overrides."""
    given = [
        f"--{key}" for key, value in {"scenario": scenario, "reference": reference, "track": track}.items() if value
    ]
    if len(given) > 1:
        raise UserError(f"Give {given[0]} or {given[1]}, not both.")
    overridden = [word.partition("=")[0] for word in overrides or []]
    for key in overridden:
        if key.startswith(_SET_BY_SCENARIO) and key not in ("env.commands.reference.level", *ADJUSTABLE):
            options = "--scenario, --reference, --delay-ms, --wind or --trials"
            raise UserError(f"The scenario sets {key}. Use {options}.")
    protocol = scenario and find_scenario(scenario)
    if reference == SETPOINT:
        raise UserError("A setpoint needs starts away from it: use --scenario setpoint.")
    if reference:
        find_reference(reference)
        protocol = disturbed(reference)
    chosen = [f"env.{key}={value!r}" for key, value in {"vehicle": vehicle, "track": track}.items() if value]
    loaded = open_with([f"physics={physics}", *chosen, *(overrides or [])])
    compiled = loaded.env_cfg.compile if "env.compile" in overridden else None
    if is_rotate(loaded.env_cfg):
        if protocol or vehicle or delay_ms or wind_m_s:
            raise UserError(f"{loaded.task} has one scenario and no vehicle dynamics, so it takes no options for them.")
        configure_rotate(loaded.env_cfg)
        return Evaluation(loaded, ROTATE_TRIALS, measure_rotate, compiled=compiled)
    changes = {key: value for key, value in (("delay_ms", delay_ms), ("wind_m_s", wind_m_s)) if value is not None}
    if wind_m_s and not load_vehicle(loaded.env_cfg.vehicle).has_drag:
        raise UserError("--wind would do nothing, since this vehicle's file gives no drag.")
    name = scenario or reference or default_scenario(loaded.task)
    racing = is_race(loaded.env_cfg)
    if racing and protocol:
        raise UserError(f"A policy of {loaded.task} flies a track, so it takes --track and not {given[0]}.")
    protocol = replace(Scenario() if racing else protocol or find_scenario(name), **changes)
    setting = {"track": load_track(loaded.env_cfg.track).name} if racing else {"scenario": name}
    setting |= {"vehicle": load_vehicle(loaded.env_cfg.vehicle).name, "physics": physics}
    setting |= {"delay_ms": protocol.delay_ms, "wind_m_s": protocol.wind_m_s}
    if racing:
        configure_race(loaded.env_cfg, protocol, overridden)
        return Evaluation(loaded, 100, measure_race, setting, protocol, compiled)
    configure(loaded.env_cfg, protocol)

    def measure(env: Any, actor: Actor, seed: int, plot: Path | None) -> Trials:
        return _figures(fly(env, actor, protocol.duration_s, seed), protocol, setting, plot)

    return Evaluation(loaded, 100, measure, setting, protocol, compiled)


def _figures(flights: Flights, protocol: Scenario, setting: dict[str, Any], plot: Path | None) -> Trials:
    if plot is not None:
        plot_flights(flights, succeeded(flights, protocol), f"{setting['scenario']}, {setting['vehicle']}", plot)
    tilt = {} if protocol.reference == SETPOINT else {"reference_tilt_deg": reference_tilt_deg(flights)}
    return per_trial(flights, protocol) | tilt


def evaluate(
    policy: str,
    scenario: str | None = None,
    vehicle: str | None = None,
    physics: str = "flight",
    trials: int | None = None,
    seed: int = 0,
    plot: Path | None = None,
    overrides: list[str] | None = None,
    reference: str | None = None,
    delay_ms: float | None = None,
    wind_m_s: float | None = None,
    track: str | None = None,
) -> dict[str, Any]:
    """Fly `policy`, a run folder, a checkpoint or a baseline, through a scenario and give its figures."""
    if plot is not None:
        check_plot_path(plot)
    open_with = partial(open_for_rotorpy if physics == ROTORPY else open_policy, policy)
    ready = prepare(open_with, scenario, vehicle, physics, overrides, reference, delay_ms, wind_m_s, track)
    if physics == ROTORPY:
        flights, baseline = fly_in_rotorpy(ready.policy, ready.protocol, trials, seed)
        return ready.setting | averaged(_figures(flights, ready.protocol, ready.setting, plot)) | baseline
    with opened(ready.policy.env_cfg, trials or ready.trials, seed, compiled=ready.compiled) as env:
        return ready.setting | averaged(ready.measure(env, ready.policy.actor(env), seed, plot))
