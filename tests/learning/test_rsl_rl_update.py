"""The traced update and acting against rsl_rl's own."""

import copy

import pytest
import rsl_rl.algorithms
import torch

from liequad.learning.rsl_rl.runner import make_runner
from liequad.learning.rsl_rl.update import TracedUpdate, can_trace
from liequad.tasks.setup import Setup


def algorithm(make_env, presets, *overrides):
    words = f"presets={presets}", "agent.num_steps_per_env=8", "agent.algorithm.num_mini_batches=3", *overrides
    _, agent = Setup.parse("LieQuad-Hover", "rsl_rl_cfg_entry_point", words).resolve()
    runner = make_runner(make_env(words[0]), agent)
    return runner.alg, runner.env


@pytest.mark.parametrize("onnx", [False, True])
@pytest.mark.parametrize("presets", ["obs_lie", "act_quat", "act_matrix", "obs_nominal,net_emlp"])
def test_the_traced_update_takes_the_steps_of_the_stock_one(make_env, presets, onnx):
    settings = "entropy_coef=0.01", "value_loss_coef=0.5", f"onnx_updates={onnx}"
    ppo, env = algorithm(make_env, presets, *(f"agent.algorithm.{each}" for each in settings))
    assert can_trace(ppo)
    observations = env.get_observations()
    with torch.inference_mode():
        for _ in range(8):
            observations, *outcome = env.step(ppo.act(observations))
            ppo.process_env_step(observations, *outcome)
        ppo.compute_returns(observations)
    stock = copy.deepcopy(ppo)
    torch.manual_seed(0)
    expected = rsl_rl.algorithms.PPO.update(stock)
    torch.manual_seed(0)
    update = TracedUpdate(ppo)
    assert update() == pytest.approx(expected, rel=1e-3, abs=1e-5)
    assert ("onnx_replay" in update._differentiate.replay.func.__self__.code) == onnx
    for name in ("actor", "critic"):
        weights = (getattr(each, name).state_dict() for each in (ppo, stock))
        torch.testing.assert_close(*weights, atol=2e-4, rtol=0)


@pytest.mark.parametrize("presets", ["obs_lie", "act_matrix", "obs_nominal,net_emlp"])
def test_traced_acting_gives_the_stock_transition_as_the_weights_change(make_env, presets):
    ppo, env = algorithm(make_env, presets)
    observations = env.get_observations()
    for _ in range(3):
        with torch.inference_mode():
            for _ in range(8):
                found = []
                for act in rsl_rl.algorithms.PPO.act, type(ppo).act:
                    torch.manual_seed(env.unwrapped.common_step_counter)
                    actions, step = act(ppo, observations), ppo.transition
                    found.append([actions, step.values, step.actions_log_prob, *step.distribution_params])
                torch.testing.assert_close(*found, atol=1e-4, rtol=1e-4)
                observations, *outcome = env.step(actions)
                ppo.process_env_step(observations, *outcome)
            ppo.compute_returns(observations)
        ppo.update()
    assert ppo._sample.replay is not None


@pytest.mark.parametrize("setting", ["agent.algorithm.schedule=adaptive", "agent.actor.obs_normalization=true"])
def test_settings_that_a_trace_would_freeze_keep_the_stock_update(make_env, setting):
    assert not can_trace(algorithm(make_env, "obs_lie", setting)[0])


def test_a_users_own_distribution_is_not_traced(make_env):
    ppo, _ = algorithm(make_env, "obs_lie")
    ppo.actor.distribution = type("Annealed", (type(ppo.actor.distribution),), {})(4)
    assert not can_trace(ppo)
