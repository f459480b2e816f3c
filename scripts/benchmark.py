"""Times liequad beside Isaac Lab's stock step, in one run. Each measurement gets a fresh process.

uv run python scripts/benchmark.py step        env steps a second on one core, and memory
uv run python scripts/benchmark.py first-step  seconds to compile the step, with an empty cache and a filled one
uv run python scripts/benchmark.py train       seconds to a flying policy, and how well it flies
"""

import multiprocessing
import os
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from pathlib import Path
from statistics import median
from typing import Annotated, Any

import typer

from liequad.cli.output import silenced

app = typer.Typer(help=__doc__, add_completion=False)
STOCK = "physics=newton_mjwarp"
WARP = "flight, no g++"
PATHS = {"newton_mjwarp": [STOCK], "flight, eager": ["env.compile=false"], WARP: [], "flight": []}
HOVERING = ["setpoint", "setpoint-wide", "recovery", "figure8"]
TRACKING = [f"lemniscate-{pace}" for pace in ("slow", "normal", "fast", "fast,delay_ms=30", "normal,wind_m_s=2")]
Words = Annotated[list[str] | None, typer.Argument(help="Presets and overrides, as for the launcher.")]


def alone(function: Callable[..., Any], *args: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def peak_memory() -> float:
    """Of this process so far, in GB."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def open_env(task: str, words: list[str], num_envs: int, threads: int) -> Any:
    """A reset env, with this process limited to `threads` cores."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    import torch

    from liequad.tasks.launcher import make_env
    from liequad.tasks.setup import Setup

    torch.set_num_threads(threads)
    cfg, _ = Setup.parse(task, None, [*words, f"env.scene.num_envs={num_envs}", "env.seed=0"]).resolve()
    env = make_env(cfg)
    env.reset()
    return env


def time_first_step(task: str, words: list[str], cache_directory: str) -> float:
    """In seconds, for 4,096 envs on one core."""
    with silenced():
        env = open_env(task, words, 4096, threads=1)
        os.environ["XDG_CACHE_HOME"] = cache_directory
        start = time.perf_counter()
        env.step(env.action_manager.action.clone())
        return time.perf_counter() - start


@app.command()
def first_step(words: Words = None) -> None:
    """The first `env.step` of each task: tracing, lowering, the C++ compiler and the check against the eager step."""
    from liequad.tasks import TASKS

    for task in TASKS:
        with tempfile.TemporaryDirectory() as cache_directory:
            cold, warm = (alone(time_first_step, task, words or [], cache_directory) for _ in range(2))
        print(f"{task:<16}cold {cold:.1f} s, warm {warm:.1f} s", flush=True)


def time_steps(
    task: str, words: list[str], num_envs: int, threads: int, seconds: float, hide_compiler: bool
) -> tuple[float, float]:
    """Env steps a second under random actions, as the median of five windows, and peak memory in GB."""
    if hide_compiler:
        os.environ["CXX"] = "no-such-compiler"
    with silenced():
        env = open_env(task, words, num_envs, threads)
        import torch

        actions = 2 * torch.rand(61, num_envs, env.action_manager.total_action_dim, device=env.device) - 1
        # Long enough to compile, and for crashes and resets to set in.
        for action in actions:
            env.step(action)
        rates = []
        for _ in range(5):
            start, steps = time.perf_counter(), 0
            while time.perf_counter() - start < seconds / 5:
                reward = env.step(actions[torch.randint(len(actions), ()).item()])[1]
                steps += 1
            reward.sum().item()  # Waits for a GPU.
            rates.append(steps * num_envs / (time.perf_counter() - start))
        env.close()
    return median(rates), peak_memory()


@app.command()
def step(
    words: Words = None,
    task: str = "LieQuad-Hover",
    envs: Annotated[list[int] | None, typer.Option(help="256 and 4096 by default.")] = None,
    threads: int = 1,
    seconds: float = 3.0,
    stock: bool = True,
    crazyflow: Annotated[Path | None, typer.Option(help="A Python with Crazyflow, to time its figure-eight.")] = None,
    l2f: Annotated[Path | None, typer.Option(help="A Python with l2f, to time its hover env.")] = None,
) -> None:
    """`env.step` on each path, under `presets=paper` unless other words are given."""
    print(f"{'envs':>7}  {'path':<15}{'steps/s':>12}{'× stock':>9}{'GB':>7}")
    for num_envs in envs or [256, 4096]:
        baseline = float("nan")
        for name, path in PATHS.items():
            if stock or name == "flight":
                rate, memory = alone(
                    time_steps, task, [*(words or ["presets=paper"]), *path], num_envs, threads, seconds, name == WARP
                )
                baseline = rate if path == [STOCK] else baseline
                print(f"{num_envs:>7,}  {name:<15}{rate:>12,.0f}{rate / baseline:>9.1f}{memory:>7.2f}", flush=True)
        for name, python in {"Crazyflow": crazyflow, "l2f": l2f}.items():
            if python:
                script = Path(__file__).with_name(f"time_{name.lower()}.py")
                rate = float(subprocess.check_output([python, script, str(num_envs)]).split()[-1])
                print(f"{num_envs:>7,}  {name:<15}{rate:>12,.0f}{rate / baseline:>9.1f}", flush=True)


def evaluate_all(policy: str, scenarios: list[str], vehicle: str | None = None) -> list[dict]:
    """Each scenario is a name, with options after commas: `lemniscate-fast,delay_ms=30`."""
    with silenced():
        from liequad.evaluation.evaluate import evaluate

        results = []
        for name, *options in (scenario.split(",") for scenario in scenarios):
            changes: Any = {key: float(value) for key, value in (option.split("=") for option in options)}
            results.append(evaluate(policy, name, vehicle, **changes))
        return results


def launch(task: str, words: list[str], folder: str) -> tuple[Any, str]:
    """Train through the launcher in `folder`, and give the run's logged scalars and its folder."""
    with silenced(), chdir(folder):
        from isaaclab_rl.entrypoints.dispatch import run_cli
        from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

        run_cli("train", ["--task", task, *words])
        run = max(Path.cwd().glob("logs/*/*/*"), key=lambda path: path.name)
        return EventAccumulator(str(run)).Reload(), str(run)


def train_once(task: str, words: list[str], seed: int, folder: str) -> tuple[float, str]:
    """Seconds of training through the launcher, from the first iteration to the last, and the run folder."""
    log, run = launch(task, ["--seed", str(seed), *words], folder)
    collected, learned = log.Scalars("Perf/collection_time"), log.Scalars("Perf/learning_time")
    return collected[0].value + learned[0].value + learned[-1].wall_time - learned[0].wall_time, run


def show(title: str, scenarios: list[str], results: list[dict]) -> None:
    print(title)
    for scenario, result in zip(scenarios, results, strict=True):
        shown = {key: value for key, value in result.items() if key.endswith(("_rate", "_cm", "_deg", "_rms"))}
        print(f"  {scenario:<31}" + "  ".join(f"{key} {value or 0:.3g}" for key, value in shown.items()), flush=True)


@app.command()
def train(
    words: Words = None,
    task: str = "LieQuad-Hover",
    vehicle: str = "fdcl",
    scenario: Annotated[list[str] | None, typer.Option(help="NAME[,delay_ms=MS][,wind_m_s=V], repeatable.")] = None,
    seeds: int = 3,
    stock: bool = True,
    geometric: bool = True,
    keep: Annotated[Path | None, typer.Option(exists=True, help="A folder for the runs.")] = None,
) -> None:
    """The default recipe under rsl_rl: each seed on the fused step, one on the stock step, and the baseline."""
    scenarios = scenario or (HOVERING if task == "LieQuad-Hover" else TRACKING)
    runs = [("flight", seed, []) for seed in range(1, seeds + 1)] + [("newton_mjwarp", 1, [STOCK])] * stock
    with tempfile.TemporaryDirectory() as scratch:
        for name, seed, path in runs:
            chosen = [f"env.vehicle={vehicle}", *(words or []), *path]
            seconds, run = alone(train_once, task, chosen, seed, str(keep or scratch))
            show(f"{name}, seed {seed}: {seconds:.1f} s", scenarios, alone(evaluate_all, run, scenarios))
    if geometric:
        show("geometric", scenarios, alone(evaluate_all, "geometric", scenarios, vehicle))


if __name__ == "__main__":
    app()
