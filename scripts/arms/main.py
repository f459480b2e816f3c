"""liequad's rotation actions on robot arms: `uv run main.py train ReachOrient`, in this folder."""

import json
from pathlib import Path
from typing import Annotated

import typer
from recipes import RECIPES, Recipe

from liequad.errors import UserError, unknown

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, help=__doc__)

PRIMER = ["delta_tangent", "matrix", "quat", "delta_euler"]

Task = Annotated[str, typer.Argument(help=", ".join(RECIPES))]
Logs = Annotated[Path, typer.Option(file_okay=False, help="Each run is the folder LOGS/TASK/ACTION/seed_SEED.")]


def _recipe(task: str) -> Recipe:
    if task not in RECIPES:
        raise unknown("task", task, RECIPES)
    return RECIPES[task]


@app.command()
def train(
    task: Task,
    action: Annotated[list[str], typer.Option(help="Such as delta_tangent or 6d. May be repeated.")] = PRIMER,
    seed: Annotated[list[int], typer.Option(min=0, max=2**31 - 1, help="May be repeated.")] = [0, 1, 2],  # noqa: B006
    steps: Annotated[int | None, typer.Option(min=1, help="Of each run in all. By default the primer's.")] = None,
    logs: Logs = Path("logs"),
) -> None:
    """Train each action with each seed. A run that was stopped goes on from its newest checkpoint."""
    recipe = _recipe(task)
    from experiment import Experiment

    from liequad.geometry.representations import NAMED

    for name in set(action) - set(NAMED):
        raise unknown("action", name, NAMED)
    experiment = Experiment(task, recipe)
    for each in seed:
        for name in action:
            experiment.train(name, each, steps or recipe.steps, logs / task / name / f"seed_{each}")


@app.command()
def score(
    task: Task,
    episodes: Annotated[int, typer.Option(min=1, max=100_000, help="For a run's last checkpoint.")] = 400,
    curve_episodes: Annotated[int, typer.Option(min=1, max=100_000, help="For each earlier one.")] = 80,
    plot: Annotated[Path | None, typer.Option(dir_okay=False, help="Draw the curves to this file.")] = None,
    logs: Logs = Path("logs"),
) -> None:
    """Print as JSON each run's success rate, or on RoboSuite its return, by env steps. It has no exploration noise."""
    recipe = _recipe(task)
    from curves import draw, find_checkpoints, measure
    from experiment import Experiment

    checkpoints = find_checkpoints(logs / task)
    if plot and plot.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise UserError(f"--plot {plot}: the name must end in .png, .pdf or .svg.")
    curves = measure(Experiment(task, recipe), checkpoints, episodes, curve_episodes)
    print(json.dumps(curves), flush=True)
    if plot:
        draw(curves, task, "Success rate" if recipe.has_goals else "Return", plot)


if __name__ == "__main__":
    try:
        app()
    except (UserError, OSError) as error:
        raise SystemExit(f"Error: {error}") from None
