"""The kernel of each task and action against the eager step, on every target."""

import pytest
import torch
import warp as wp

from liequad.compiler import warp_target
from liequad.runtime import stages
from liequad.tasks.rotation_presets import ROTATION_PRESETS

SHORT_EPISODES = "env.episode_length_s=0.12"
TASK_CASES = [
    ("LieQuad-Hover", 3, ["presets=paper", "env.episode_length_s=0.03"]),
    ("LieQuad-Track", 19, [SHORT_EPISODES, "env.vehicle=crazyflie_brushless", "env.sim.dt=0.002", "env.decimation=10"]),
    ("LieQuad-Race", 4, [SHORT_EPISODES]),
    ("LieQuad-Rotate", 1, [SHORT_EPISODES]),
]


def roll_out(env):
    """Returns the step's own tensors, so that a later step that overwrote them would show."""
    generator = torch.Generator().manual_seed(0)
    env.reset(seed=1)
    results = []
    for _ in range(14):
        *outputs, extras = env.step(torch.rand(env.action_input.shape, generator=generator) * 2 - 1)
        results.append([*outputs, extras["final_obs"], [part.clone() for part in env.quadrotor.state]])
    return results


def assert_cpu_targets_match_eager_step(env, monkeypatch):
    """Returns the Warp kernel."""
    expected = roll_out(env)
    assert any(truncated.any() for _, _, _, truncated, *_ in expected)
    env.plan_step(compiled=True)
    torch.testing.assert_close(roll_out(env), expected, atol=5e-4, rtol=1e-4)

    kernels, define_kernel = [], warp_target.define_kernel
    monkeypatch.setattr(warp_target, "define_kernel", lambda *args: kernels.append(define_kernel(*args)) or kernels[-1])
    monkeypatch.setenv("CXX", "no-such-compiler")
    (graph,) = env.compiled[stages.whole].graphs
    graph.kernels.clear()
    torch.testing.assert_close(roll_out(env), expected, atol=5e-4, rtol=1e-4)
    assert list(env.compiled) == [stages.whole]
    (kernel,) = kernels
    return kernel


@pytest.mark.parametrize(("task", "num_envs", "overrides"), TASK_CASES, ids=[case[0] for case in TASK_CASES])
def test_each_task_is_one_kernel_that_matches_the_eager_step(
    make_env, monkeypatch, tmp_path, task, num_envs, overrides
):
    kernel = assert_cpu_targets_match_eager_step(make_env(*overrides, task=task, num_envs=num_envs), monkeypatch)
    binaries = wp.compile_aot_module(kernel.module, arch=[80, 90], module_dir=tmp_path, use_ptx=False)
    assert [path.read_bytes()[:4] for path in binaries] == [b"\x7fELF"] * 2


@pytest.mark.parametrize("preset", ["act_wrench", "act_rotors", "act_rates", *ROTATION_PRESETS])
def test_each_action_preset_matches_the_eager_step(make_env, monkeypatch, preset):
    def observe_only_position(cfg):
        # The other terms are those of the test above, and would only add to the compile time.
        cfg.observations.privileged = None
        cfg.observations.policy.velocity = cfg.observations.policy.attitude = cfg.observations.policy.rate = None
        cfg.rewards = {"position": cfg.rewards.position}

    env = make_env(f"presets={preset}", SHORT_EPISODES, num_envs=11, edit=observe_only_position)
    assert_cpu_targets_match_eager_step(env, monkeypatch)
