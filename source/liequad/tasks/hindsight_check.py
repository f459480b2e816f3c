"""Refuses hindsight replay where a new goal would make a stored step untrue."""

from typing import Any

from liequad.errors import UserError
from liequad.tasks.config_tree import fields
from liequad.tasks.mdp.rotation_actions import TurnActionCfg

_KEY = "agent.memory.hindsight"
_STATEFUL = ("history_length", "delay_max_lag", "modifiers")


def check_hindsight(env_cfg: Any, agent_cfg: dict[str, Any]) -> None:
    """Check a resolved env config against a skrl agent's, if its replay relabels goals."""
    share = (agent_cfg.get("memory") or {}).get("hindsight", 0)
    if not isinstance(share, int | float) or not 0 <= share <= 1:
        raise UserError(f"{_KEY} is the share of a batch that takes a new goal, from 0 to 1, not {share!r}.")
    if not share:
        return
    for name, action in (fields(env_cfg.actions) or {}).items():
        if isinstance(action, TurnActionCfg) and action.depends_on_goal():
            raise UserError(
                f"Hindsight replay cannot relabel env.actions.{name}: the action is expressed in the goal's frame, so "
                f"a new goal changes what it did. Use presets=obs_nominal or act_delta_tangent, or set {_KEY}=0."
            )
    for group_name, group in (fields(env_cfg.observations) or {}).items():
        terms = {f"{group_name}.{name}": term for name, term in (fields(group) or {}).items()}
        for name, each in {group_name: group, **terms}.items():
            if setting := next((setting for setting in _STATEFUL if getattr(each, setting, None)), None):
                raise UserError(
                    f"Hindsight replay rebuilds an observation from one step, which env.observations.{name}.{setting} "
                    f"rules out. Turn that off, or set {_KEY}=0."
                )
