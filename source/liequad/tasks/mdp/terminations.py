"""Termination terms, each [N] of bool."""

from typing import Any

from torch import Tensor

from liequad.geometry.vectors import largest
from liequad.tasks.mdp.commands import tracking


def time_out(env: Any) -> Tensor:
    """The episode has run its length, or the reference has."""
    return (env.episode_length_buf >= env.max_episode_length) | env.command_manager.get_term("reference").ended()


def diverged(env: Any) -> Tensor:
    """Physics gave a state that is not finite."""
    return env.quadrotor.diverged


def position_beyond(env: Any, limit: float) -> Tensor:
    """A component of e_p has reached `limit` [m]."""
    x, d = tracking(env)
    return largest((x.p_w - d.p_w).abs()) >= limit


def velocity_beyond(env: Any, limit: float) -> Tensor:
    """A component of e_v has reached `limit` [m/s]."""
    x, d = tracking(env)
    return largest((x.v_w - d.v_w).abs()) >= limit


def rate_beyond(env: Any, limit: float) -> Tensor:
    """A component of E_ω has reached `limit` [rad/s]."""
    return largest(tracking(env).rate().abs()) >= limit
