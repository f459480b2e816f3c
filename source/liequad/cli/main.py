"""The subcommands. Each imports its own work, so that `--help` is quick."""

import atexit
import gc
import os
from pathlib import Path
from typing import Annotated

import typer

from liequad.cli.output import show, silenced
from liequad.errors import UserError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
Vehicle = Annotated[str | None, typer.Option(help="A shipped vehicle's name, or a YAML file.")]
_PHYSICS = "flight, newton_mjwarp, ovphysx, isaacsim_physx, or rotorpy, which flies 5 trials by default."
_SCENARIOS = (
    "setpoint, setpoint-wide, recovery, figure8, figure8-on-curve, or lemniscate-slow, -normal or -fast. "
    "By default setpoint for Hover, and lemniscate-normal for Track."
)


@app.callback()
def liequad() -> None:
    """Evaluate quadrotor policies. Train and play with `isaaclab train` and `isaaclab play`."""


@app.command("eval")
def eval_command(
    policy: Annotated[str, typer.Argument(help="A run, checkpoint or export, a shipped policy or a baseline.")],
    overrides: Annotated[list[str] | None, typer.Argument(help="env.KEY=VALUE, as for the launcher.")] = None,
    scenario: Annotated[str | None, typer.Option(help=_SCENARIOS)] = None,
    reference: Annotated[str | None, typer.Option(help="A trajectory file or a reference's name.")] = None,
    track: Annotated[str | None, typer.Option(help="For Race: a track file, primer or uzh.")] = None,
    delay_ms: Annotated[float | None, typer.Option(min=0, max=500, help="In place of the scenario's.")] = None,
    wind: Annotated[float | None, typer.Option(min=0, max=100, help="In m/s, from any horizontal direction.")] = None,
    vehicle: Vehicle = None,
    physics: Annotated[str, typer.Option(help=_PHYSICS)] = "flight",
    trials: Annotated[int | None, typer.Option(min=1, max=100_000, help="100 by default, 2,000 on Rotate.")] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**31 - 1)] = 0,
    plot: Annotated[Path | None, typer.Option(help="Draw the flights to this file.")] = None,
    as_json: Json = False,
) -> None:
    """Fly a policy through a scenario or round a track, and report its figures."""
    with silenced():
        from liequad.evaluation.evaluate import evaluate

        result = evaluate(
            policy, scenario, vehicle, physics, trials, seed, plot, overrides, reference, delay_ms, wind, track
        )
    failures = result["trials"] - result.get("errors_cover_trials", result["trials"])
    show(result, as_json, f"{failures} trials failed. The figures cover the others." if failures else None)


@app.command("margins")
def margins_command(
    policy: Annotated[str, typer.Argument(help="As for eval.")],
    scenario: Annotated[str | None, typer.Option(help=_SCENARIOS)] = None,
    vehicle: Vehicle = None,
    trials: Annotated[int, typer.Option(min=1, max=100, help="At each level of the sweep.")] = 10,
    seed: Annotated[int, typer.Option(min=0, max=2**31 - 1)] = 0,
    plot: Annotated[Path | None, typer.Option(help="Draw success and error over each sweep to this file.")] = None,
    as_json: Json = False,
) -> None:
    """Find how much delay, motor lag, mass error and wind a policy survives."""
    with silenced():
        from liequad.evaluation.margins import margins

        result = margins(policy, scenario, vehicle, trials, seed, plot)
    show(result, as_json)


@app.command("export")
def export_command(
    policy: Annotated[str, typer.Argument(help="A run folder, a checkpoint or a shipped policy.")],
    out: Annotated[Path, typer.Option(help="A new folder, an empty one or an earlier export.")],
    vehicle: Annotated[str | None, typer.Option(help="In place of the run's, such as with a command_curve.")] = None,
    as_json: Json = False,
) -> None:
    """Write a policy as a whole controller: an ONNX file, a C header and their metadata."""
    with silenced():
        from liequad.evaluation.export import export

        result = export(policy, out, vehicle)
    show(result, as_json)


@app.command("check")
def check_command(
    file: Annotated[str, typer.Argument(help="A trajectory, track or vehicle file.")],
    vehicle: Annotated[str | None, typer.Option(help="fdcl for a trajectory and crazyflie for a track.")] = None,
    as_json: Json = False,
) -> None:
    """Say whether a vehicle can fly a trajectory, and if not, where and why. Or check a track or a vehicle file."""
    from liequad.evaluation.check import check

    show(check(file, vehicle), as_json)


@app.command("replay")
def replay_command(
    log: Annotated[Path, typer.Argument(help="A flight log with states and commands.")],
    vehicle: Vehicle = "fdcl",
    window: Annotated[float, typer.Option(help="Seconds before the model starts again from the logged state.")] = 5.0,
    as_json: Json = False,
) -> None:
    """Run a log's commands open loop through a vehicle's model, and report how far it strays from the log."""
    from liequad.evaluation.replay import replay

    show(replay(log, str(vehicle), window), as_json)


@app.command("fit")
def fit_command(
    log: Annotated[Path, typer.Argument(help="A flight log with states and commands.")],
    vehicle: Annotated[str, typer.Option(help="The first guess: a shipped vehicle's name, or a YAML file.")],
    out: Annotated[Path, typer.Option(help="The YAML file to write.")],
    force: Annotated[bool, typer.Option("--force", help="Replace that file if it exists.")] = False,
    as_json: Json = False,
) -> None:
    """Refine a vehicle's inertia, thrust scale, lag and drag from a log, and say what the log leaves open."""
    from liequad.evaluation.fit import fit

    show(fit(log, vehicle, out, force), as_json)


@app.command("study")
def study_command(
    out: Annotated[Path, typer.Option(help="A new folder, or that of an earlier launch, which is resumed.")],
    study: Annotated[
        str | None, typer.Argument(help="A YAML file, or a shipped study such as smoke. With none, --out is reported.")
    ] = None,
    workers: Annotated[int | None, typer.Option(min=1, max=1024, help="One for each core by default.")] = None,
    slurm: Annotated[
        str | None, typer.Option(help="Run the workers as Slurm jobs, with these options of sbatch: '--time=4:00:00'.")
    ] = None,
    wandb: Annotated[str | None, typer.Option(help="Log the runs as one group in this W&B project.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check the study and count what is left to do.")] = False,
    train: Annotated[bool, typer.Option(help="Without it, the runs that have finished are reported.")] = True,
    as_json: Json = False,
) -> None:
    """Train and evaluate every cell of a comparison, and write its report."""
    with silenced():
        from liequad.evaluation.study.launch import run_study

        result = run_study(study, out, workers, slurm, wandb, dry_run, train)
    show(result, as_json)
    if result.get("failed"):
        raise typer.Exit(1)


def main() -> None:
    """Run the command, and report a user's mistake with no traceback."""
    # Imports make objects by the million, and sweeping those for garbage, on the way and at exit, takes seconds.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    # torch then allocates large tensors, such as recorded rollouts, in huge pages, with far fewer page faults.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    try:
        app()
    except (UserError, OSError) as error:
        raise SystemExit(f"Error: {error}") from None
