"""The `geometric` baseline, with its gains tuned for the vehicle."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from liequad.compiler.backend import CompiledFunction
from liequad.evaluation.metrics import time_mean
from liequad.evaluation.trials import Actor, fly, opened, strip
from liequad.flight.geometric import Gains, GeometricController
from liequad.flight.vehicle import Vehicle
from liequad.tasks.setup import Setup

TASK = "LieQuad-Track"
_CANDIDATES, _EPISODES, _ELITES, _GENERATIONS = 64, 12, 12, 7
_CHATTER_WEIGHT = 0.15
"""Distance alone does not show a loop that oscillates at half the control rate."""


def geometric_cfg(words: list[str]) -> Any:
    """The config of an env that the controller can fly."""
    cfg, _ = Setup.parse(TASK, None, ["presets=act_rotors", *words]).resolve()
    cfg.observations.privileged = None
    for name in ("desired_thrust", "desired_velocity", "desired_turning", "preview", "recent_actions", "integral"):
        setattr(cfg.observations.policy, name, None)
    return cfg


type _ClosedLoop = tuple[Any, GeometricController]
"""An env, and the controller of its vehicles."""


def _compute_action(closed_loop: _ClosedLoop) -> Tensor:
    env, controller = closed_loop
    reference = env.command_manager.get_term("reference")
    thrusts = controller(env.quadrotor.measured, [reference.ahead(steps * env.step_dt) for steps in range(3)])
    return env.quadrotor.rotors.shares(thrusts)


def geometric_actor(env: Any, gains: Gains, compute_action: Callable[[_ClosedLoop], Tensor] = _compute_action) -> Actor:
    """An actor for one episode in each env. It sees the same noisy state that observations are made from."""
    closed_loop = env, GeometricController(env.vehicle, env.step_dt, gains, env.num_envs)
    return lambda _: compute_action(closed_loop)


@functools.cache
def tune(vehicle: Vehicle) -> Gains:
    """Gains by a seeded cross-entropy search, on the curves and conditions that Track policies train on."""
    cfg = geometric_cfg([f"env.vehicle={vehicle.model_dump()!r}"])
    strip(cfg)
    if not vehicle.has_drag:
        cfg.conditions.wind_m_s = 0.0, 0.0
    generator = torch.Generator().manual_seed(0)
    mean = torch.tensor(Gains()).log()
    spread = torch.full_like(mean, 0.3)
    with opened(cfg, _CANDIDATES * _EPISODES, seed=0) as env:
        env.expect_steps(_GENERATIONS * env.max_episode_length)
        compute_action = CompiledFunction(_compute_action, env.num_envs, env.device)
        for generation in range(_GENERATIONS):
            tried = mean + spread * torch.randn(_CANDIDATES, len(mean), generator=generator)
            gains = Gains(*tried.exp().repeat_interleave(_EPISODES, dim=0).split(1, dim=1))
            flights = fly(env, geometric_actor(env, gains, compute_action), cfg.episode_length_s, generation)
            # The second half, since where an episode started says more about its first half than the gains do.
            half = len(flights.actions) // 2
            chatter = flights.actions[half:].diff(dim=0).square().mean((0, 2))
            cost = time_mean(flights.distance[half:].clamp(max=2.0)).sqrt() + _CHATTER_WEIGHT * chatter
            cost = cost.reshape(_CANDIDATES, _EPISODES).mean(1)
            elites = tried[cost.argsort()[:_ELITES]]
            mean, spread = elites.mean(0), (spread + elites.std(0)) / 2
    return Gains(*mean.exp().tolist())
