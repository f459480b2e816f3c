"""Learning curves, from the checkpoints of a task's runs."""

from pathlib import Path

import numpy as np
from experiment import Experiment
from matplotlib.figure import Figure

from liequad.errors import UserError, say
from liequad.geometry.representations import NAMED

type Curves = dict[str, dict[str, dict[int, float]]]
"""Scores by action, seed and env steps."""


def find_checkpoints(folder: Path) -> list[Path]:
    """Those of every run in a task's folder."""
    found = [path for name in NAMED for path in sorted(folder.glob(f"{name}/seed_*/checkpoints/agent_*[0-9].pt"))]
    if not found:
        raise UserError(f"{folder} holds no run with a checkpoint. Train first, or give --logs.")
    return found


def measure(experiment: Experiment, checkpoints: list[Path], episodes: int, curve_episodes: int) -> Curves:
    """Score each run's newest checkpoint on `episodes`, and its others on `curve_episodes`."""
    curves: Curves = {}
    for run in dict.fromkeys(path.parents[1] for path in checkpoints):
        action = run.parent.name
        own = {experiment.steps_of(path): path for path in checkpoints if path.parents[1] == run}
        curves.setdefault(action, {})[run.name] = curve = {
            steps: round(experiment.score(action, own[steps], episodes if steps == max(own) else curve_episodes), 4)
            for steps in sorted(own)
        }
        say(f"{run}: {curve[max(own)]} after {max(own):,} steps.")
    return curves


def draw(curves: Curves, title: str, measure_name: str, path: Path) -> None:
    """Each seed as a thin line, and their mean as a thick one where all have a checkpoint."""
    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    for index, (action, runs) in enumerate(curves.items()):
        for curve in runs.values():
            axes.plot(list(curve), list(curve.values()), color=f"C{index}", linewidth=0.7, alpha=0.45)
        shared = sorted(set.intersection(*map(set, runs.values())))
        means = [np.mean([curve[steps] for curve in runs.values()]) for steps in shared]
        axes.plot(shared, means, color=f"C{index}", linewidth=2, marker=".", label=action)
    axes.set(title=title, xlabel="Env steps", ylabel=measure_name, xlim=(0, None))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.grid(alpha=0.3)
    axes.legend()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=120)
