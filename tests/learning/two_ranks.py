"""One rank of `test_two_ranks.py`: trains every agent on the CPU, and stores what the ranks must agree on."""

import os
import sys
from contextlib import closing
from pathlib import Path

import torch
import torch.distributed as dist

rank, folder = int(os.environ["RANK"]), Path(sys.argv[1])

# Both libraries ask for NCCL and a GPU. All else in their distributed code runs as it is.
dist.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=2)
dist.init_process_group = torch.cuda.set_device = lambda *args, **kwargs: None

from liequad.learning.rsl_rl import runner as rsl_rl  # noqa: E402
from liequad.learning.skrl import runner as skrl  # noqa: E402
from liequad.tasks.launcher import make_env  # noqa: E402
from liequad.tasks.setup import Setup  # noqa: E402


def configure_on_cpu(self, stock=rsl_rl.Runner._configure_multi_gpu):
    self.device = f"cuda:{rank}"
    stock(self)
    self.device = "cpu"


def resolve(agent, *words):
    return Setup.parse("LieQuad-Hover", f"{agent}_cfg_entry_point", ["env.compile=false", *words]).resolve()


def weights(modules):
    modules = [module for module in modules if isinstance(module, torch.nn.Module)]
    return torch.cat([parameter.detach().flatten() for module in modules for parameter in module.parameters()])


def outcome(modules, train):
    modules = list(modules)
    before = weights(modules)
    train()
    return {"before": before, "after": weights(modules), "observations": env.obs_buf["policy"].clone()}


results = {}
env_cfg, agent_cfg = resolve("rsl_rl", "agent.num_steps_per_env=8")
# As the launcher seeds rsl_rl. skrl is given one seed below, and must part the ranks itself.
env_cfg.scene.num_envs, env_cfg.seed, env_cfg.sim.device = 8, rank, "cpu"
with closing(make_env(env_cfg)) as env:
    rsl_rl.Runner._configure_multi_gpu = configure_on_cpu
    runner = rsl_rl.make_runner(env, agent_cfg, folder / "rsl_rl")
    results["rsl_rl"] = outcome([runner.alg.actor, runner.alg.critic], lambda: runner.learn(2))

    short = "agent.agent.rollouts=8", "agent.trainer.timesteps=16"
    small = [f"agent.agent.{word}" for word in ("batch_size=16", "gradient_steps=1", "learning_starts=2")]
    for name, words in {"skrl": [], "skrl_sac": small, "skrl_td3": small}.items():
        agent_cfg = resolve(name, *short, *words)[1]
        runner = skrl.make_runner(env, agent_cfg, folder / name)
        results[name] = outcome(runner.agent.checkpoint_modules.values(), runner.run)
        results[name]["temperature"] = getattr(runner.agent, "log_temperature", torch.zeros(())).item()

    # Only rank 0 finds its replay, and both must still start their updates together.
    if rank == 1:
        (folder / "skrl_td3/replay/rank_1/agent_16.pt").unlink()
    dist.barrier()
    runner = skrl.make_runner(env, agent_cfg, folder / "resumed")
    runner.agent.load(str(folder / "skrl_td3/checkpoints/agent_16.pt"))
    results["resumed"] = outcome(runner.agent.checkpoint_modules.values(), runner.run)
torch.save(results, folder / f"rank_{rank}.pt")
dist.destroy_process_group()
