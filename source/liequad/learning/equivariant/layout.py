"""Derives the pattern of a network's inputs and outputs from what each term declares, and refuses what breaks it."""

from collections.abc import Iterator
from typing import Any

from liequad.errors import UserError
from liequad.geometry.symmetry import declared
from liequad.learning.equivariant.escnn_import import require_escnn

_SQUASHING_AGENTS = ("SAC", "TD3")


def check_equivariant(env_cfg: Any, agent: dict[str, Any]) -> None:
    """Refuse an env config, or an agent's settings as plain values, under which no policy can be equivariant."""
    # Here, so that the agents can be imported where Isaac Lab is not installed.
    from isaaclab.managers import ActionTermCfg, ObservationGroupCfg, ObservationTermCfg

    require_escnn()
    for group_name, group in _members(env_cfg.observations, ObservationGroupCfg):
        for name, term in _members(group, ObservationTermCfg):
            key = f"env.observations.{group_name}.{name}"
            pattern = _declaration(key, term.func)
            if isinstance(term.scale, tuple | list):
                scales = list(zip(term.scale, _fill(key, pattern, len(term.scale)), strict=True))
                if [k for k, letter in scales if letter == "x"] != [k for k, letter in scales if letter == "y"]:
                    raise UserError(f"presets=net_emlp needs {key}.scale to be the same for a vector's x and y.")
    for name, term in _members(env_cfg.actions, ActionTermCfg):
        # A config gives the pattern itself where it depends on the settings, as a rotation action's does.
        own = getattr(term, "symmetry", None)
        turns = "x" in (own() if own else _declaration(f"env.actions.{name}", term.class_type))
        if turns and (kind := agent.get("agent", {}).get("class")) in _SQUASHING_AGENTS:
            raise UserError(
                f"env.actions.{name} turns about z, and the tanh that {kind} applies to each component would break "
                "the equivariance of presets=net_emlp. Use PPO, or an action in the body frame."
            )
    for role in ("actor", "critic"):
        if agent.get(role, {}).get("obs_normalization"):
            raise UserError(
                f"agent.{role}.obs_normalization scales a vector's x and y differently, which breaks the equivariance "
                "of presets=net_emlp. Turn it off and give the terms fixed scales."
            )


def observation_pattern(env: Any, group: str) -> str:
    """One letter for each value of an observation group."""
    manager = env.observation_manager
    terms = manager.active_terms[group], manager._group_obs_term_cfgs[group], manager.group_obs_term_dim[group]
    # A history repeats each term in place, or else the whole group.
    frames = terms[1][0].history_length if manager._group_obs_time_major[group] else 1
    pattern = ""
    for name, term, shape in zip(*terms, strict=True):
        key = f"env.observations.{group}.{name}"
        repeats = max(term.history_length, 1)
        pattern += _fill(key, _declaration(key, term.func), int(shape[-1]) // repeats) * (repeats // frames)
    return pattern * frames


def action_pattern(env: Any) -> str:
    """One letter for each action."""
    terms = {f"env.actions.{name}": env.action_manager.get_term(name) for name in env.action_manager.active_terms}
    return "".join(_fill(key, _declaration(key, term), term.action_dim) for key, term in terms.items())


def _members[Cfg](cfg: Any, kind: type[Cfg]) -> Iterator[tuple[str, Cfg]]:
    return (
        (name, each) for name, each in (cfg if isinstance(cfg, dict) else vars(cfg)).items() if isinstance(each, kind)
    )


def _declaration(key: str, term: Any) -> str:
    if pattern := declared(term):
        return pattern
    raise UserError(
        f"presets=net_emlp needs to know how {key} changes when the scene turns about z. Decorate "
        f"`{getattr(term, '__name__', type(term).__name__)}` with `liequad.geometry.symmetry.transforms`, "
        "or use presets=net_mlp."
    )


def _fill(key: str, pattern: str, width: int) -> str:
    if width % len(pattern):
        raise UserError(f"{key} has {width} values, which its symmetry pattern '{pattern}' does not fill evenly.")
    return pattern * (width // len(pattern))
