"""What `liequad eval` does on LieQuad-Rotate."""

import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from liequad.evaluation.metrics import Trials
from liequad.evaluation.plots import create_figure, save_plot
from liequad.evaluation.trials import Actor
from liequad.geometry import so3
from liequad.tasks.mdp.commands import tracking
from liequad.tasks.mdp.goals import TOLERANCE, GoalCommandCfg, distance
from liequad.tasks.mdp.what_if import WhatIf
from liequad.tasks.rotate_cfg import STEPS

TRIALS = 2000


def is_rotate(env_cfg: Any) -> bool:
    """Whether the task is LieQuad-Rotate, or a user's variant of it."""
    return isinstance(env_cfg.commands.reference, GoalCommandCfg)


def configure_rotate(cfg: Any) -> None:
    """Let an episode run past its last step, under the reward that the policy was trained with."""
    cfg.terminations.time_out, cfg.compute_final_obs = None, False


@torch.no_grad()
def measure_rotate(env: Any, actor: Actor, seed: int, plot: Path | None = None) -> Trials:
    """One episode in each env. The optimum is that of the same starts and goals."""
    observations, _ = env.reset(seed=seed)
    env.expect_steps(STEPS)
    alpha = env.action_manager.get_term("control").rotation.max_step
    best, goal = (state.q.clone() for state in tracking(env))
    returns, optimal, actions = torch.zeros(env.num_envs), torch.zeros(env.num_envs), []
    distances = [torch.stack([distance(env)] * 2)]
    for _ in range(STEPS):
        actions.append(actor(observations).clamp(-1, 1))
        observations, reward, *_ = env.step(actions[-1])
        best = so3.normalize(so3.multiply(best, so3.limit_angle(so3.between(best, goal), alpha)))
        returns, optimal = returns + reward, optimal + WhatIf(env, best, goal).reward()
        distances.append(torch.stack([distance(env), so3.distance(best, goal)]))
    if plot is not None:
        _plot(torch.stack(distances).rad2deg(), plot)
    final = distances[-1][0]
    return {
        "return_mean": returns,
        "optimal_return": optimal,
        "success_rate": final <= TOLERANCE,
        "final_error_deg": final.rad2deg(),
        "action_change_rms": torch.stack(actions).diff(dim=0).square().mean((0, 2)).sqrt(),
        "action_norm": torch.stack(actions).norm(dim=-1).mean(0),
    }


def _plot(degrees: Tensor, path: Path) -> None:
    """`degrees` [T + 1, 2, N] holds the policy's distances and the optimal ones."""
    figure = create_figure(7, 4.5)
    axes = figure.subplots()
    for name, values in zip(("policy", "optimal"), degrees.unbind(1), strict=True):
        least, median, most = values.quantile(torch.tensor([0.05, 0.5, 0.95]), dim=1)
        axes.fill_between(range(len(values)), least, most, alpha=0.2)
        axes.plot(median, label=f"{name}: median, and 5 to 95%")
    axes.axhline(math.degrees(TOLERANCE), color="k", linestyle="--", linewidth=1, label="success")
    axes.set_yscale("symlog", linthresh=1)
    axes.set(xlabel="step", ylabel="distance to the goal [°]", ylim=(0, 190))
    axes.legend()
    save_plot(figure, path)
