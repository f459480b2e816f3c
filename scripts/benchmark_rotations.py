"""Measures the rotation actions.

uv run python scripts/benchmark_rotations.py returns    LieQuad-Rotate under each agent, beside the primer's figures
uv run python scripts/benchmark_rotations.py step       the fused step's time under each representation
"""

import tempfile
import time
from contextlib import chdir
from pathlib import Path
from statistics import fmean
from typing import Annotated

import typer
from benchmark import Words, time_steps

from liequad.cli.output import silenced

app = typer.Typer(help=__doc__, add_completion=False)

COLUMNS = {
    "ppo": ("rsl_rl_cfg_entry_point", "default", -5.4),
    "skrl-ppo": ("skrl_cfg_entry_point", "default", -5.4),
    "sac": ("skrl_sac_cfg_entry_point", "default", -2.9),
    "sac-sparse": ("skrl_sac_cfg_entry_point", "reward_sparse", -7.9),
    "td3": ("skrl_td3_cfg_entry_point", "default", -3.5),
    "td3-sparse": ("skrl_td3_cfg_entry_point", "reward_sparse", -6.9),
}
"""The agent, the reward, and the primer's return with the tangent delta."""


def train_and_evaluate(agent: str, words: list[str], seed: int) -> tuple[float, dict]:
    """The launcher's seconds, compilation included, and the figures of 2,000 episodes that differ from seed to seed."""
    with silenced(), tempfile.TemporaryDirectory() as folder, chdir(folder):
        from isaaclab_rl.entrypoints.dispatch import run_cli

        from liequad.evaluation.evaluate import evaluate

        library = "skrl" if agent.startswith("skrl") else "rsl_rl"
        flags = ["--task", "LieQuad-Rotate", "--rl_library", library, "--agent", agent, "--seed", str(seed)]
        start = time.perf_counter()
        run_cli("train", [*flags, *words])
        seconds = time.perf_counter() - start
        (run,) = Path("logs").glob("*/*/*")
        return seconds, evaluate(str(run), seed=1000 + seed)


@app.command()
def returns(
    words: Words = None,
    column: Annotated[list[str] | None, typer.Option(help=f"Of {', '.join(COLUMNS)}. All by default.")] = None,
    observation: Annotated[list[str] | None, typer.Option(help="obs_nominal and obs_lie by default.")] = None,
    seeds: int = 3,
) -> None:
    """Train and evaluate each seed."""
    if wrong := set(column or ()) - set(COLUMNS):
        raise typer.BadParameter(f"No column '{wrong.pop()}'. Valid: {', '.join(COLUMNS)}.")
    for preset in observation or ["obs_nominal", "obs_lie"]:
        for name in column or COLUMNS:
            agent, reward, primer = COLUMNS[name]
            chosen = [f"presets={preset}" + f",{reward}" * (reward != "default"), *(words or [])]
            seconds, results = zip(*(train_and_evaluate(agent, chosen, seed + 1) for seed in range(seeds)), strict=True)
            mean = {key: fmean(result[key] for result in results) for key in results[0]}
            each = " ".join(f"{result['return_mean']:.2f}" for result in results)
            print(
                f"{preset:<12}{name:<11} return {mean['return_mean']:.2f} ({each})  primer {primer}  "
                f"optimal {mean['optimal_return']:.2f}  success {mean['success_rate']:.1%}  "
                f"seconds {' '.join(f'{value:.0f}' for value in seconds)}",
                flush=True,
            )


@app.command()
def step(
    task: str = "LieQuad-Hover",
    action: Annotated[list[str] | None, typer.Option(help="An act_* preset. Every rotation action by default.")] = None,
    envs: int = 4096,
    seconds: float = 1.5,
) -> None:
    """`env.step` on one core with random actions, relative to act_delta_tangent."""
    from liequad.tasks.rotation_presets import ROTATION_PRESETS

    rates = {}
    for name in dict.fromkeys(["act_delta_tangent", *(action or ROTATION_PRESETS)]):
        rates[name], _ = time_steps(task, [f"presets={name}"], envs, 1, seconds)
        ratio = rates["act_delta_tangent"] / rates[name]
        print(f"{name:<20}{rates[name]:>12,.0f} steps/s  {ratio:.2f} times as long", flush=True)


if __name__ == "__main__":
    app()
