"""Draw where a new policy's Gaussian exploration lands under each rotation action.

python scripts/plot_exploration.py docs/images/exploration.png
"""

import dataclasses
import math
from pathlib import Path

import torch
import typer
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from liequad.geometry import so3
from liequad.geometry.representations import MAX_STEP, REPRESENTATIONS, RotationAction
from liequad.learning.rotation_head import RotationHead

ROWS = {
    "global": {"delta": False},
    "delta,\nuncentred, unscaled": {"scaled": False, "centring": "none"},
    "delta, centred": {"scaled": False},
    "delta,\ncentred and scaled": {},
}


def explore(action: RotationAction, std: float, samples: int) -> torch.Tensor:
    """The turns [samples, 4] asked of a level body, by a network whose outputs are small and random."""
    mean = RotationHead(action, action.size)(0.05 * torch.randn(samples, action.size))
    level = torch.tensor([0.0, 0.0, 0.0, 1.0]).expand(samples, 4)
    return action.turn(torch.normal(mean, std).clamp(-1, 1), level)


def main(out: Path, std: float = 0.3, samples: int = 3000) -> None:
    torch.manual_seed(0)
    figure = Figure(figsize=(10.5, 9), layout="constrained")
    axes = figure.subplots(len(ROWS), len(REPRESENTATIONS))
    for row, (label, options) in zip(axes, ROWS.items(), strict=True):
        for axis, name in zip(row, REPRESENTATIONS, strict=True):
            turn = explore(dataclasses.replace(RotationAction(name), **options), std, samples)
            angle, (x, _, z) = so3.angle(turn), so3.log(turn).unbind(-1)
            # The radius is the whole angle, so that a large turn about y does not look like a small one.
            radius = angle / torch.hypot(x, z)
            axis.scatter(x * radius, z * radius, s=1.5, alpha=0.35, linewidths=0, color="tab:blue")
            axis.add_patch(Circle((0, 0), math.pi, fill=False, color="grey"))
            axis.add_patch(Circle((0, 0), MAX_STEP, fill=False, color="tab:red"))
            axis.set(xlim=(-3.3, 3.3), ylim=(-3.3, 3.3), aspect="equal", xticks=[], yticks=[], frame_on=False)
            within = (angle <= MAX_STEP).float().mean()
            axis.set_xlabel(f"median {angle.median().rad2deg():.0f}°, {within:.0%} within α", fontsize=9)
        row[0].set_ylabel(label)
    for axis, name in zip(axes[0], REPRESENTATIONS, strict=True):
        axis.set_title(name)
    figure.suptitle(f"Commanded turns at σ = {std}. Radius: angle, to 180°. Direction: axis in the x-z plane. Red: α.")
    out.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(out, dpi=90)


if __name__ == "__main__":
    typer.run(main)
