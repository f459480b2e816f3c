"""`liequad eval --physics rotorpy`: an export in another simulator, beside that simulator's own controller."""

import math
import tempfile
from pathlib import Path
from typing import Any

from liequad.deploy.firmware import FirmwareCfg
from liequad.deploy.folder import is_export
from liequad.errors import require_extra
from liequad.evaluation.export import export
from liequad.evaluation.exported import firmware_cfg
from liequad.evaluation.metrics import Flights, summarise
from liequad.evaluation.policies import Policy, open_policy
from liequad.evaluation.scenarios import Scenario
from liequad.evaluation.trials import configure, fly, opened

ROTORPY = "rotorpy"
TRIALS = 5
"""RotorPy moves one vehicle at a time, at about real time."""
PERIOD_S = 0.01
"""RotorPy's default step, at which its controller runs."""


def open_for_rotorpy(policy: str, words: list[str]) -> Policy:
    """An exported folder, or any other trained policy by way of an export."""
    require_extra("--physics rotorpy", "rotorpy", "rotorpy")
    words = [word for word in words if word != f"physics={ROTORPY}"]
    if is_export(Path(policy).expanduser()):
        return open_policy(policy, words)
    with tempfile.TemporaryDirectory() as folder:
        # As on any other physics, a checkpoint's actions span the rotors of the vehicle that it is given.
        vehicle = [word for word in words if word.startswith("env.vehicle=")]
        export(policy, Path(folder), with_margins=False, overrides=vehicle)
        return open_policy(folder, words)


def fly_in_rotorpy(loaded: Policy, scenario: Scenario, trials: int | None, seed: int) -> tuple[Flights, dict[str, Any]]:
    """The policy's flights, and the figures of the SE(3) controller on the same trials."""
    from liequad.evaluation.rotorpy_physics import RotorPyEnv, se3_actor

    cfg, period = loaded.env_cfg, loaded.env_cfg.sim.dt * loaded.env_cfg.decimation
    cfg.decimation = max(cfg.decimation, math.ceil(period / PERIOD_S - 1e-9))
    cfg.sim.dt = period / cfg.decimation
    se3_cfg = firmware_cfg([f"env.vehicle={cfg.vehicle!r}"], FirmwareCfg(tuned_for=cfg.vehicle))
    se3_cfg.sim.dt, se3_cfg.decimation = PERIOD_S, 1
    configure(se3_cfg, scenario)
    flights = []
    for each, actor in (cfg, loaded.actor), (se3_cfg, se3_actor):
        each.settle()
        with opened(each, trials or TRIALS, seed, RotorPyEnv, compiled=False) as env:
            flights.append(fly(env, actor(env), scenario.duration_s, seed))
    figures = summarise(flights[1], scenario)
    return flights[0], {f"se3_{key}": figures[key] for key in ("success_rate", "position_rmse_cm", "mean_distance_cm")}
