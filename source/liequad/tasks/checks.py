"""Refuses a config that cannot work, before the simulator starts."""

import math
from typing import Any

from liequad.errors import UserError, require_extra, unknown
from liequad.flight.references import SETPOINT, find_reference
from liequad.flight.vehicle import Vehicle, load_vehicle
from liequad.learning.smoothness import Smoothness
from liequad.tasks.config_tree import fields
from liequad.tasks.mdp.events import RandomVehicle, StartState
from liequad.yaml_file import validated


def require_positive(key: str, value: Any, whole: bool = False) -> None:
    """Refuse a `value` for the config key that is not a positive number."""
    if isinstance(value, bool) or not isinstance(value, int if whole else int | float) or not 0 < value < math.inf:
        raise UserError(f"{key} must be a positive {'whole ' if whole else ''}number, not {value!r}.")


def require_seed(key: str, value: Any) -> None:
    """Refuse a seed that NumPy would."""
    if not isinstance(value, int) or not 0 <= value < 2**32:
        raise UserError(f"{key} must be a whole number from 0 to {2**32 - 1:,}, not {value!r}.")


def checked_vehicle(cfg: Any) -> Vehicle:
    """The vehicle of an env config."""
    try:
        return load_vehicle(cfg.vehicle)
    except UserError as error:
        raise UserError(f"env.vehicle: {error}") from None


def check_conditions(conditions: Any) -> None:
    """Check the ranges of `env.conditions`."""
    for key, limit in (("delay_ms", 500), ("wind_m_s", 100), ("noise", 1000)):
        match getattr(conditions, key):
            case [int() | float() as least, int() | float() as most] if 0 <= least <= most <= limit:
                pass
            case wrong:
                raise UserError(f"env.conditions.{key} takes [least, most] within 0 to {limit}, not {wrong!r}.")
    if len(conditions.noise_std) != 4:
        raise UserError("env.conditions.noise_std takes four numbers: position, velocity, attitude and body rates.")


def check_reference(cfg: Any) -> None:
    """Check that the reference can be read."""
    try:
        if cfg.reference.lower() != SETPOINT:
            find_reference(cfg.reference)
    except UserError as error:
        raise UserError(f"env.reference: {error}") from None


def check_flight(cfg: Any) -> None:
    """Check the action against the vehicle, and what a task's memory needs."""
    if not isinstance(cfg.remember, bool):
        raise UserError(f"env.remember takes true or false, not {cfg.remember!r}.")
    unlimited = any(not getattr(action, "rotor_limits", True) for action in (fields(cfg.actions) or {}).values())
    if unlimited and any(checked_vehicle(cfg).lag):
        raise UserError(
            "The paper's wrench action bypasses the rotors, so it cannot fly a vehicle with lag. "
            "Add presets=act_rotors, or leave out presets=paper."
        )
    turning = [action for action in (fields(cfg.actions) or {}).values() if hasattr(action, "symmetry")]
    remembers = getattr(cfg.observations.policy, "recent_actions", None) is not None
    if cfg.equivariant and remembers and any("x" in action.symmetry() for action in turning):
        raise UserError(
            "presets=net_emlp takes recent actions as invariant, and this rotation action turns with the scene. "
            "Use a delta action, or env.observations.policy.recent_actions=None."
        )


def check_env(cfg: Any) -> None:
    """Check a resolved env config."""
    checked_vehicle(cfg)
    require_positive("env.scene.num_envs", cfg.scene.num_envs, whole=True)
    require_positive("env.decimation", cfg.decimation, whole=True)
    require_positive("env.sim.dt", cfg.sim.dt)
    require_positive("env.episode_length_s", cfg.episode_length_s)
    if type(cfg.sim.physics).__name__ == "OvPhysxCfg":
        require_extra("physics=ovphysx", "ovphysx", "ovphysx")
    for name, action in (fields(cfg.actions) or {}).items():
        try:
            if hasattr(action, "validate_config"):
                action.validate_config()
        except UserError as error:
            raise UserError(f"env.actions.{name}: {error}") from None
    for section in ("rewards", "terminations"):
        for name, term in (fields(getattr(cfg, section)) or {}).items():
            for key in {"knee", "limit"} & set(getattr(term, "params", ())):
                if getattr(term.func, "__module__", "").startswith("liequad."):
                    require_positive(f"env.{section}.{name}.params.{key}", term.params[key])
    _check_events({name: event for name, event in (fields(cfg.events) or {}).items() if event is not None})


def _check_events(events: dict[str, Any]) -> None:
    drawn = next((name for name, event in events.items() if event.func is RandomVehicle), None)
    for name, event in events.items():
        sets_body = getattr(event.func, "__name__", "") in ("randomize_rigid_body_mass", "randomize_rigid_body_inertia")
        if drawn and sets_body and event.mode == "startup":
            raise UserError(f"env.events.{drawn} would undo env.events.{name} at the first reset. Set one to None.")
        if event.func not in (RandomVehicle, StartState):
            continue
        for key, value in event.params.items():
            if event.func is RandomVehicle and not isinstance(value, bool) and not 0 <= value < 1:
                raise UserError(
                    f"env.events.{name}.params.{key} is the share by which the {key} varies. It must be from 0 to "
                    f"below 1, so that no {key} is negative, not {value!r}."
                )
            if not 0 <= value < math.inf:
                raise UserError(f"env.events.{name}.params.{key} must be 0 or more, not {value!r}.")


def check_rsl_rl(env_cfg: Any, agent: Any) -> None:
    """Check a resolved rsl_rl agent config."""
    from rsl_rl.utils import resolve_nn_activation

    algorithm = agent.algorithm
    require_seed("agent.seed", agent.seed)
    for key in ("max_iterations", "num_steps_per_env", "save_interval"):
        require_positive(f"agent.{key}", getattr(agent, key), whole=True)
    for key in ("num_learning_epochs", "num_mini_batches"):
        require_positive(f"agent.algorithm.{key}", getattr(algorithm, key), whole=True)
    require_positive("agent.algorithm.learning_rate", algorithm.learning_rate)
    for key in ("gamma", "lam"):
        if not 0 <= getattr(algorithm, key) <= 1:
            raise UserError(f"agent.algorithm.{key} must be from 0 to 1, not {getattr(algorithm, key)!r}.")
    if algorithm.schedule not in (schedules := ("linear", "fixed", "adaptive")):
        raise unknown("agent.algorithm.schedule", algorithm.schedule, schedules)
    validated(Smoothness, getattr(algorithm, "smoothness", {}), "agent.algorithm.smoothness")
    groups = {name for name, group in (fields(env_cfg.observations) or {}).items() if group is not None}
    for name in ("actor", "critic"):
        try:
            resolve_nn_activation(getattr(agent, name).activation)
        except ValueError as error:
            raise UserError(f"agent.{name}.activation: {error}") from None
        if missing := set(agent.obs_groups.get(name, ())) - groups:
            raise UserError(f"agent.obs_groups.{name} names {sorted(missing)}, but the env has only {sorted(groups)}.")
