"""The smoothness penalties, against closed forms for a linear actor and against the simulated vehicle."""

import pytest
import torch

from liequad.learning.rsl_rl import runner as rsl_rl
from liequad.learning.skrl import runner as skrl
from liequad.learning.smoothness import Smoothness, hover_action
from liequad.tasks.setup import Setup


def test_each_penalty_of_a_linear_actor():
    torch.manual_seed(0)
    matrix, change, hover = torch.randn(4, 19), torch.randn(19), torch.randn(4)
    observations = torch.randn(50_000, 19)
    expected = {
        "temporal": (matrix @ change).square().mean(),
        "spatial": 0.05**2 * matrix.square().sum(1).mean(),
        "magnitude": (matrix.square().sum(1) + hover.square()).mean(),
    }
    for name, value in expected.items():
        loss = Smoothness(**{name: 0.5}).loss(lambda x: x @ matrix.T, observations, observations + change, hover)
        assert loss == pytest.approx(0.5 * value, rel=0.02), name


@pytest.mark.parametrize("action", ["act_wrench", "act_rotors", "act_rates"])
def test_the_hover_action_holds_the_nominal_vehicle_still(make_env, action):
    def nominal_and_at_rest(cfg):
        cfg.events.vehicle = None
        cfg.events.start.params["rest_fraction"] = 1.0

    env = make_env(f"presets={action}", edit=nominal_and_at_rest)
    for _ in range(10):
        env.step(hover_action(env).expand(env.num_envs, -1))
    assert env.quadrotor.state.v_w.abs().max() < 1e-4


@pytest.mark.parametrize("agent", ["rsl_rl", "skrl", "skrl_sac", "skrl_td3"])
def test_paper_turns_the_penalties_on_and_they_reach_the_actor(make_env, tmp_path, agent):
    env = make_env("presets=paper")
    cfg = Setup.parse("LieQuad-Hover", f"{agent}_cfg_entry_point", ["presets=paper"]).resolve()[1]
    weights = cfg.algorithm.smoothness if agent == "rsl_rl" else cfg["agent"]["smoothness"]
    assert weights == {"temporal": 0.4, "spatial": 0.3, "magnitude": 0.6, "noise_std": 0.05}

    # Only the penalty knows this target, so nothing else would bring the actor to it.
    weights["magnitude"], target = 1e3, torch.tensor([0.6, 0.0, 0.0, 0.0])
    env.action_manager.get_term("control")._hover_thrust = lambda: 0.6
    if agent == "rsl_rl":
        cfg.num_steps_per_env, cfg.algorithm.learning_rate = 8, 0.01
        runner = rsl_rl.make_runner(env, cfg)
        runner.learn(2)
        actions = runner.get_inference_policy()(runner.env.get_observations())
    else:
        off_policy = {
            "batch_size": 16,
            "gradient_steps": 8,
            "learning_starts": 1,
            "random_timesteps": 1,
            "save_replay": False,
        }
        cfg["agent"] |= {"rollouts": 8, "learning_rate": 0.01} | ({} if agent == "skrl" else off_policy)
        cfg["trainer"]["timesteps"] = 16
        runner = skrl.make_runner(env, cfg, tmp_path)
        runner.run()
        actions = runner.agent.policy(env.obs_buf["policy"])
    assert (actions - target).abs().mean(0).max() < 0.15
