"""Refuses a race that cannot work, before the simulator starts."""

import math
from typing import Any

import torch

from liequad.errors import UserError
from liequad.flight.racing.course import POLES_PER_LEG, Course, check_room
from liequad.flight.racing.files import load_track
from liequad.flight.racing.track import Track
from liequad.tasks.checks import checked_vehicle, require_positive
from liequad.tasks.config_tree import fields
from liequad.tasks.mdp import race_observations as seen

_MOST = {
    "start_spread_m": 100,
    "start_yaw_rad": 2 * math.pi,
    "anywhere_speed": 1,
    "anywhere_fraction": 1,
    "gate_shift_m": 100,
    "gate_turn_deg": 180,
    "detour": 100,
}
_MOST_OBSERVED = {seen.gates_w: 8, seen.gates_b: 8, seen.poles_w: POLES_PER_LEG, seen.poles_b: POLES_PER_LEG}


def checked_track(cfg: Any) -> Track:
    """The track of an env config."""
    try:
        return load_track(cfg.track)
    except UserError as error:
        raise UserError(f"env.track: {error}") from None


def check_race(cfg: Any) -> None:
    """Check the race's options, its observations, and the track against the vehicle."""
    command = cfg.commands.reference
    require_positive("env.commands.reference.unit_speed_m_s", command.unit_speed_m_s)
    for key, most in _MOST.items():
        if not isinstance(value := getattr(command, key), int | float) or not 0 <= value <= most:
            raise UserError(f"env.commands.reference.{key} must be from 0 to {most:.3g}, not {value!r}.")
    for name, term in (fields(cfg.observations.policy) or {}).items():
        func, key = getattr(term, "func", None), f"env.observations.policy.{name}"
        if func and func in _MOST_OBSERVED:
            require_positive(f"{key}.params.count", term.params["count"], whole=True)
            if term.params["count"] > _MOST_OBSERVED[func]:
                raise UserError(f"{key}.params.count can be at most {_MOST_OBSERVED[func]}.")
        if func is seen.gates_b and cfg.equivariant:
            raise UserError(
                "Under obs_lie a race is observed in the body frame, where a turn about z changes nothing, so "
                "presets=net_emlp has no symmetry to add. Use presets=obs_nominal,net_emlp."
            )
    track, vehicle = checked_track(cfg), checked_vehicle(cfg)
    moves = command.gate_shift_m, math.radians(command.gate_turn_deg)
    with torch.random.fork_rng(devices=[]):
        Course(track, vehicle, cfg.sim.dt * cfg.decimation, *moves)
    check_room(track, vehicle, command.start_spread_m, command.gate_shift_m)
