"""Reward terms, each [N]: the costs of equation (3), and a few more."""

from typing import Any

import torch
from torch import Tensor

from liequad.flight.tracking import heading_error
from liequad.geometry.vectors import dot, norm
from liequad.tasks.mdp.commands import tracking


def alive(env: Any) -> Tensor:
    """1."""
    return torch.ones_like(env.episode_length_buf, dtype=torch.float)


def crashed(env: Any) -> Tensor:
    """1 on the step that ends an episode early."""
    return env.termination_manager.terminated.float()


def position_squared(env: Any) -> Tensor:
    """‖e_p‖² [m²]."""
    x, d = tracking(env)
    return dot(x.p_w - d.p_w, x.p_w - d.p_w)


def position_log(env: Any, knee: float) -> Tensor:
    """knee·log(1 + ‖e_p‖/knee) [m].

    Unlike the square, it still has a slope at the last centimetre, and a few bad starts cannot swamp an update.
    """
    x, d = tracking(env)
    return knee * torch.log1p(norm(x.p_w - d.p_w) / knee)


def position_nearness(env: Any, rate: float) -> Tensor:
    """exp(−rate·‖e_p‖), with `rate` in 1/m."""
    x, d = tracking(env)
    return (-rate * norm(x.p_w - d.p_w)).exp()


def velocity_squared(env: Any) -> Tensor:
    """‖e_v‖² [m²/s²]."""
    x, d = tracking(env)
    return dot(x.v_w - d.v_w, x.v_w - d.v_w)


def heading_absolute(env: Any) -> Tensor:
    """|e_b| [rad]."""
    return heading_error(*tracking(env)).abs()


def heading_log(env: Any, knee: float) -> Tensor:
    """knee·log(1 + |e_b|/knee) [rad]."""
    return knee * torch.log1p(heading_absolute(env) / knee)


def rate_squared(env: Any) -> Tensor:
    """‖E_ω‖² [rad²/s²]."""
    error = tracking(env).rate()
    return dot(error, error)


def rate_excess_squared(env: Any, limit: float) -> Tensor:
    """The squared length [rad²/s²] of what the components of E_ω have beyond ±`limit`."""
    excess = (tracking(env).rate().abs() - limit).clamp(min=0)
    return dot(excess, excess)


def action_change_squared(env: Any) -> Tensor:
    """‖a − a_previous‖² of the actions in ±1."""
    change = env.action_manager.action.clamp(-1, 1) - env.action_manager.prev_action.clamp(-1, 1)
    return dot(change, change)


def clip_step_reward(env: Any, low: float, high: float, on_crash: float) -> Tensor:
    """With weight 1, what brings the whole step's reward into [`low`, `high`], or to `on_crash` on a crash."""
    terms = zip(env.reward_manager._term_cfgs, env.reward_weights.unbind(), strict=True)
    others = [weight * term.func(env, **term.params) for term, weight in terms if term.func is not clip_step_reward]
    reward = sum(others[1:], others[0]) * env.step_dt
    return (torch.where(env.termination_manager.terminated, on_crash, reward.clamp(low, high)) - reward) / env.step_dt
