"""Flies a scenario's trials side by side in one env."""

# Isaac Lab's annotations do not allow for classes as terms.
# pyright: reportArgumentType=false

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import torch
from isaaclab.managers import EventTermCfg, RewardTermCfg, TerminationTermCfg
from torch import Tensor

from liequad.evaluation.metrics import Flights
from liequad.evaluation.scenarios import Scenario
from liequad.flight.dynamics import State
from liequad.runtime.conditions import ConditionsCfg
from liequad.tasks.launcher import make_env, simulation
from liequad.tasks.mdp import commands, events, rewards, terminations

type Actor = Callable[[dict[str, Tensor]], Tensor]
"""From an env's observations to deterministic actions."""


def strip(cfg: Any) -> None:
    """Take out what only training needs, so that a trial runs to its end whatever happens."""
    cfg.terminations = {"diverged": TerminationTermCfg(func=terminations.diverged)}
    cfg.rewards = {"alive": RewardTermCfg(func=rewards.alive, weight=1.0)}
    cfg.curriculum = None
    cfg.compute_final_obs = False


def configure(cfg: Any, scenario: Scenario) -> None:
    """Put the scenario in place of a training config's reference, starts, randomisation and conditions."""
    strip(cfg)
    cfg.reference = scenario.reference
    cfg.commands.reference = commands.FlightCommandCfg(
        heading_deg=scenario.heading_deg,
        level=cfg.commands.reference.level,
        from_start=True,
        start_moving=not scenario.start,
    )
    set_conditions(cfg, scenario)
    cfg.events["start"] = EventTermCfg(func=events.StartState, mode="reset", params=dict(scenario.start))


def set_conditions(cfg: Any, scenario: Scenario) -> None:
    """Put the scenario in place of a training config's events and conditions."""
    spread = dict.fromkeys(["mass", "inertia", "lag"], scenario.vehicle_spread)
    cfg.events = {"vehicle": EventTermCfg(func=events.RandomVehicle, mode="reset", params=spread)}
    cfg.conditions = ConditionsCfg(
        delay_ms=(scenario.delay_ms,) * 2, wind_m_s=(scenario.wind_m_s,) * 2, noise=(scenario.noise,) * 2
    )


@contextmanager
def opened(
    cfg: Any, trials: int, seed: int, make: Callable[[Any], Any] = make_env, compiled: bool | None = None
) -> Iterator[Any]:
    """An env with one vehicle for each trial. Trials run on the CPU, so that a seed gives the same starts anywhere.

    Unless `compiled` is given, the step is compiled where that is faster.
    """
    cfg.scene.num_envs, cfg.seed, cfg.sim.device, cfg.compile = trials, seed, "cpu", compiled
    with simulation(cfg, {"device": "cpu"}), closing(make(cfg)) as env:
        yield env


@torch.no_grad()
def fly(env: Any, actor: Actor, duration_s: float | None, seed: int) -> Flights:
    """Record one trial in each env. With no duration, it lasts as long as the reference."""
    observations, _ = env.reset(seed=seed)
    reference = env.command_manager.get_term("reference")
    step_count = reference.table.steps if duration_s is None else round(duration_s / env.step_dt)
    env.expect_steps(step_count)

    def allocate_history(length: int, width: int) -> Tensor:
        """[length, N, width], stored one component after another, as the env's buffers are."""
        return torch.empty(width, length, env.num_envs).movedim(0, -1)

    states = [allocate_history(step_count + 1, width) for width in (3, 3, 4, 3) * 2]
    actions, thrusts = (allocate_history(step_count, width) for width in (env.action_manager.total_action_dim, 4))
    diverged = torch.zeros(env.num_envs, dtype=torch.bool)

    def record_state(index: int) -> None:
        x, d = commands.tracking(env)
        for history, part in zip(states, (*x, *d), strict=True):
            history[index] = part

    record_state(0)
    for index in range(step_count):
        actions[index] = action = actor(observations).clamp(-1, 1)
        observations, _, terminated, _, _ = env.step(action)
        diverged |= terminated
        thrusts[index] = (env.quadrotor.rotors.unmixer @ env.quadrotor.wrench.T).T
        record_state(index + 1)
    return Flights(env.step_dt, State(*states[:4]), State(*states[4:]), actions, thrusts, diverged)
