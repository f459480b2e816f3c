"""Time SAC and TD3 updates against stock skrl's, side by side, with the paper's networks.

    uv run python scripts/benchmark_updates.py

Every agent samples batches of 256 from a full replay of a million transitions, one update a call. Stock skrl gets its
fastest settings: sampling with replacement, and logging off. It has no smoothness losses, so ours are timed apart.
"""

import contextlib
import io
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
import typer
from skrl.agents.torch.sac import SAC
from skrl.agents.torch.td3 import TD3
from skrl.memories.torch import RandomMemory
from skrl.resources.noises.torch import GaussianNoise
from skrl.utils.model_instantiators.torch import deterministic_model, gaussian_model

from liequad.learning.skrl.runner import make_runner
from liequad.tasks.launcher import make_env
from liequad.tasks.setup import Setup

ONE_UPDATE = "agent.agent.gradient_steps=1"
NO_SMOOTHNESS = [f"agent.agent.smoothness.{name}=0" for name in ("temporal", "spatial", "magnitude")]
OURS = {
    "liequad": ["presets=paper", *NO_SMOOTHNESS],
    "liequad, net_emlp": ["presets=paper,obs_nominal,net_emlp", *NO_SMOOTHNESS],
    "liequad, smoothness losses": ["presets=paper"],
    "liequad, not traced": ["presets=paper", *NO_SMOOTHNESS, "agent.agent.trace_updates=false"],
}
LEAST_SPEED_UP, MOST_EMLP_COST = 2.0, 1.5


def our_agent(algorithm: str, words: list[str], device: str) -> Any:
    setup = Setup.parse("LieQuad-Hover", f"skrl_{algorithm}_cfg_entry_point", [*words, ONE_UPDATE, "env.compile=false"])
    env_cfg, agent_cfg = setup.resolve()
    env_cfg.sim.device, env_cfg.seed = device, 0
    with contextlib.closing(make_env(env_cfg)) as env, tempfile.TemporaryDirectory() as run:
        return make_runner(env, agent_cfg, Path(run)).agent


def stock_agent(algorithm: str, like: Any) -> Any:
    """skrl's own agent, models and memory, with the sizes and settings of ours."""
    spaces = {"observation_space": like.observation_space, "action_space": like.action_space, "device": like.device}

    def model(make: Any, inputs: str, width: int, output: str) -> Any:
        network = [{"name": "net", "input": inputs, "layers": [width, width], "activations": "relu"}]
        return make(**spaces, network=network, output=output)

    critics = ("critic_1", "critic_2", "target_critic_1", "target_critic_2")
    models = {name: model(deterministic_model, "concatenate([OBSERVATIONS, ACTIONS])", 62, "ONE") for name in critics}
    cfg = {"batch_size": like.settings.batch_size, "experiment": {"write_interval": 0, "checkpoint_interval": 0}}
    if algorithm == "sac":
        models["policy"] = model(gaussian_model, "OBSERVATIONS", 24, "tanh(ACTIONS)")
        cfg |= {"learn_entropy": like.settings.learn_entropy, "initial_entropy_value": 0.05}
    else:
        models |= {
            name: model(deterministic_model, "OBSERVATIONS", 24, "tanh(ACTIONS)")
            for name in ("policy", "target_policy")
        }
        cfg["policy_delay"] = like.settings.policy_delay
        for noise in ("exploration_noise", "smooth_regularization_noise"):
            cfg |= {noise: GaussianNoise, f"{noise}_kwargs": {"mean": 0.0, "std": 0.2, "device": like.device}}
    for each in models.values():
        each.init_state_dict()
    size = {"memory_size": like.memory.memory_size, "num_envs": like.memory.num_envs}
    memory = RandomMemory(**size, device=like.device, replacement=True)
    agent = {"sac": SAC, "td3": TD3}[algorithm](models=models, memory=memory, cfg=cfg, **spaces)
    agent.init()
    return agent


def rate(agent: Any, updates: int) -> float:
    start = time.perf_counter()
    for _ in range(updates):
        agent.update(timestep=0, timesteps=1)
    if agent.device.type == "cuda":
        torch.cuda.synchronize()
    return updates / (time.perf_counter() - start)


def main(rounds: int = 7, updates: int = 90, device: str = "cpu") -> None:
    """Print the median of `rounds` interleaved timings, and fail if a target is missed."""
    met = True
    for algorithm in ("sac", "td3"):
        with contextlib.redirect_stdout(io.StringIO()):
            ours = {name: our_agent(algorithm, words, device) for name, words in OURS.items()}
        agents = {"stock skrl": stock_agent(algorithm, ours["liequad"])} | ours
        for agent in agents.values():
            agent.memory.filled = True
            for tensor in agent.memory.tensors.values():
                if tensor.is_floating_point():
                    tensor.uniform_(-1, 1)
            rate(agent, 12)
        timings = [[rate(agent, updates) for agent in agents.values()] for _ in range(rounds)]
        rates = dict(zip(agents, map(statistics.median, zip(*timings, strict=True)), strict=True))
        print(f"\n{algorithm.upper()} on {device}, {torch.get_num_threads()} thread(s)")
        for name, value in rates.items():
            print(f"  {name:28}{value:7.0f} updates/s {value / rates['stock skrl']:6.2f} × stock")
        cost = rates["liequad"] / rates["liequad, net_emlp"]
        print(f"  An EMLP update costs {cost:.2f} times an MLP's.")
        met &= rates["liequad"] >= LEAST_SPEED_UP * rates["stock skrl"] and cost <= MOST_EMLP_COST
    if not met:
        sys.exit(f"Missed a target: {LEAST_SPEED_UP} × stock, and an EMLP at most {MOST_EMLP_COST} times as dear.")


if __name__ == "__main__":
    typer.run(main)
