"""Times a few iterations of `isaaclab train` for each task, agent and preset, with very few and very many envs.

uv run python scripts/benchmark_sweep.py agents
uv run python scripts/benchmark_sweep.py presets
"""

import tempfile
from statistics import median
from typing import Annotated

import typer
from benchmark import alone, launch, peak_memory

app = typer.Typer(help=__doc__, add_completion=False)
AGENTS = {
    "rsl_rl PPO": [],
    "skrl PPO": ["--rl_library", "skrl"],
    "SAC": ["--rl_library", "skrl", "--agent", "skrl_sac_cfg_entry_point"],
    "TD3": ["--rl_library", "skrl", "--agent", "skrl_td3_cfg_entry_point"],
}
Names = Annotated[list[str] | None, typer.Argument(help="All by default.")]
Sizes = Annotated[list[int] | None, typer.Option(help="1, 32 and 40,960 by default.")]


def train(task: str, num_envs: int, words: list[str]) -> float:
    """Env steps a second, updates included: the median of iterations 2 to 6, or with many envs the second alone."""
    size = ["--num_envs", str(num_envs), "--max_iterations", "6" if num_envs < 4096 else "2"]
    with tempfile.TemporaryDirectory() as folder:
        log, _ = launch(task, [*size, *words], folder)
    return median(each.value for each in log.Scalars("Perf/total_fps")[1:])


def show(label: str, task: str, sizes: list[int] | None, calls: list[list[str]]) -> None:
    """A row for each size. The sizes rise, so the process's peak memory is that of the latest."""
    for num_envs in sorted(sizes or [1, 32, 40_960]):
        rates = " | ".join(f"{train(task, num_envs, words):,.0f}" for words in calls)
        print(f"| {label} | {num_envs:,} | {rates} | {peak_memory():.1f} |", flush=True)


@app.command()
def agents(tasks: Names = None, envs: Sizes = None) -> None:
    """Every agent on each task, one after another in a fresh process."""
    from liequad.tasks import TASKS

    print(f"| Task | Envs | {' | '.join(AGENTS)} | Peak memory, GB |\n{'|---' * (len(AGENTS) + 3)}|")
    for task in tasks or TASKS:
        alone(show, task, task, envs, list(AGENTS.values()))


@app.command()
def presets(names: Names = None, envs: Sizes = None) -> None:
    """Each preset that is not a default, on Hover under rsl_rl."""
    from liequad.tasks.rotation_presets import ROTATION_PRESETS

    print("| `presets=` | Envs | Steps/s | Peak memory, GB |\n|---|---|---|---|")
    for name in names or ["paper", "obs_nominal", "net_emlp", "act_rotors", "act_rates", *ROTATION_PRESETS]:
        alone(show, name, "LieQuad-Hover", envs, [[f"presets={name}"]])


if __name__ == "__main__":
    app()
