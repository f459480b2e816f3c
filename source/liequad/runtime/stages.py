"""The step as functions of the env that `torch.compile` can trace. They do by mask what the stock managers do."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

import torch
from torch.utils._pytree import tree_map

from liequad.compiler.backend import mark_pure
from liequad.compiler.loops import repeat_in_place
from liequad.geometry import projection, so3, vectors
from liequad.geometry.vectors import pack
from liequad.runtime.restarts import assign

if TYPE_CHECKING:
    from liequad.runtime.fused_env import FusedEnv

mark_pure(vectors, so3, projection)


def decide(env: FusedEnv) -> None:
    """Hand the action to the action terms."""
    env.action_manager.process_action(env.action_input)


def fly(env: FusedEnv) -> None:
    """One physics step."""
    env.action_manager.apply_action()
    env.quadrotor.advance()


def run_substeps(env: FusedEnv) -> None:
    """All physics steps of one env step."""
    if env.plan.loops_substeps:
        repeat_in_place(env.cfg.decimation, lambda: fly(env))
    else:
        for _ in range(env.cfg.decimation):
            fly(env)


def tick(env: FusedEnv) -> None:
    """Move the clock, the reference and the terms' memory on by one env step."""
    env.episode_length_buf.add_(1)
    env._after_physics()


def judge(env: FusedEnv) -> None:
    """Terminations, then rewards."""
    manager = cast(Any, env.termination_manager)
    dones = [term.func(env, **term.params) for term in manager._term_cfgs]
    terminated = truncated = torch.zeros_like(env.episode_length_buf, dtype=torch.bool)
    for term, done in zip(manager._term_cfgs, dones, strict=True):
        if term.time_out:
            truncated = truncated | done
        else:
            terminated = terminated | done
    manager._term_dones.copy_(pack(*dones))
    env.reset_terminated = manager._terminated_buf = terminated
    env.reset_time_outs = manager._truncated_buf = truncated
    env.reset_buf = terminated | truncated

    manager = cast(Any, env.reward_manager)
    rewards = [
        torch.where(weight == 0, 0, weight * term.func(env, **term.params))
        for term, weight in zip(manager._term_cfgs, env.reward_weights.unbind(), strict=True)
    ]
    manager._step_reward.copy_(pack(*rewards))
    manager._episode_sum_buf.add_(manager._step_reward, alpha=env.step_dt)
    env.reward_buf = manager._reward_buf = sum(rewards[1:], rewards[0]) * env.step_dt


def observe_final(env: FusedEnv) -> None:
    """The observation before any reset, from which a learner bootstraps at a time-out."""
    # Only a few of its rows are ever read, so it is not worth transposing from the order in which it is computed.
    env.final_obs = tree_map(lambda group: pack(*group.unbind(-1)), env.observation_manager.compute())


def restart(env: FusedEnv) -> None:
    """Log the episodes that have ended, and start new ones."""
    ended, sums = env.reset_buf, env.reward_manager._episode_sum_buf
    metrics = [metric for term in env.masked_commands for metric in term.metrics.values()]
    dones = env.termination_manager._term_dones.float()
    env.episode_log.add(ended, [*(sums / env.max_episode_length_s).unbind(1), *dones.unbind(1), *metrics])
    env.draws.restart(ended)
    for buffer in (sums, env.action_manager.action, env.action_manager.prev_action, env.episode_length_buf):
        assign(buffer, ended, 0)


def observe(env: FusedEnv) -> None:
    """The observation for the next action."""
    env.obs_buf = env.observation_manager.compute(update_history=True)


def command(env: FusedEnv) -> None:
    """Update the commands and their metrics."""
    for term in env.masked_commands:
        term.compute(env.step_dt)


def conclude(env: FusedEnv) -> None:
    """Everything after physics."""
    tick(env)
    judge(env)
    if env.cfg.compute_final_obs:
        observe_final(env)
    restart(env)
    command(env)
    observe(env)


def whole(env: FusedEnv) -> None:
    """The whole step."""
    decide(env)
    run_substeps(env)
    conclude(env)
