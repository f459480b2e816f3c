"""The fused step against the same terms run eagerly and under Isaac Lab's own step."""

import pytest
import torch
from isaaclab.envs import mdp
from isaaclab.managers import CurriculumTermCfg, ManagerTermBase, ObservationTermCfg, RewardTermCfg
from isaaclab.utils.math import quat_apply
from isaaclab.utils.noise import GaussianNoiseCfg

from liequad.flight.dynamics import State
from liequad.runtime import stages
from liequad.tasks.mdp.actions import RotorAction
from liequad.tasks.mdp.memory import Memory

N = 40


def rollout(env, steps, size=1.0):
    generator = torch.Generator().manual_seed(0)
    env.reset(seed=1)
    rows, logs = [], []
    for _ in range(steps):
        action = size * (2 * torch.rand(env.num_envs, 4, generator=generator) - 1)
        observations, reward, terminated, truncated, extras = env.step(action)
        final = extras.get("final_obs", observations)["policy"]
        rows.append([each.clone() for each in (observations["policy"], final, reward, terminated, truncated)])
        logs += [extras["log"]] if "log" in extras else []
    return [torch.stack(column) for column in zip(*rows, strict=True)], logs


def test_the_compiled_step_is_one_graph_that_equals_the_eager_one(make_env):
    words = "env.episode_length_s=0.3", "env.rewards.rate.weight=-0.5"
    eager, eager_logs = rollout(make_env(*words, num_envs=N), 48)
    env = make_env(*words, "env.compile=true", num_envs=N)
    fused, logs = rollout(env, 48)
    assert fused[3].any()
    assert fused[4].any()
    for a, b in zip(eager, fused, strict=True):
        torch.testing.assert_close(a, b, atol=2e-4, rtol=1e-4)
    torch.testing.assert_close(eager_logs, logs, atol=1e-3, rtol=1e-4)
    assert all(map(torch.equal, rollout(env, 48)[0], fused)), "The same seed must give the same run."

    # None of this may compile again or leave the graph stale.
    for name in env.reward_manager.active_terms:
        env.reward_manager.get_term_cfg(name).weight = 7.0 if name == "rate" else 0.0
    env.event_manager.get_term_cfg("start").params.update(position=0.0, rest_position=0.0)
    env.episode_length_buf = torch.zeros_like(env.episode_length_buf)
    robot = env.scene["robot"]
    robot.write_root_velocity_to_sim_index(root_velocity=torch.tensor([[3.0, 0, 0, 0, 1, 0]]).repeat(N, 1))
    with torch.inference_mode():
        reward = env.step(torch.zeros(N, 4))[1]
    velocity = robot.data.root_lin_vel_w.torch
    assert (velocity[:, 0] - 3).abs().max() < 0.3
    torch.testing.assert_close(reward, 7 * 0.02 * robot.data.root_ang_vel_b.torch.square().sum(1))
    _, _, terminated, _, _ = env.step(torch.full((N, 4), torch.nan))
    assert terminated.all()
    assert not env.quadrotor.state.p_w.any()
    assert {stage: len(compiled.graphs) for stage, compiled in env.compiled.items()} == {stages.whole: 1}


@pytest.mark.parametrize("presets", ["paper,obs_nominal", "act_rotors"])
def test_flight_and_mjwarp_agree_within_the_first_order_error(make_env, presets):
    steps = 40 if "paper" in presets else 10
    words = f"presets={presets}", "env.terminations.position.params.limit=0.65"
    runs = [
        rollout(make_env(*words, f"physics={physics}", num_envs=N), steps, size=0.5)[0]
        for physics in ("flight", "newton_mjwarp")
    ]
    (seen, _, reward, ended, _), (stock_seen, _, stock_reward, stock_ended, _) = runs
    # Up to each env's first crash, since later episodes are drawn in another order.
    flying = (ended | stock_ended).cumsum(0) == 0
    assert flying[-1].sum() > N / 2
    assert ended.any()
    assert (seen - stock_seen)[flying].abs().quantile(0.999) < (0.01 if "paper" in presets else 0.06)
    assert (reward - stock_reward)[flying].abs().max() < 0.02
    assert ((~ended.cummax(0).values).sum(0) - (~stock_ended.cummax(0).values).sum(0)).abs().max() <= 1


def test_the_paper_preset_gives_the_papers_reward_and_observation(make_env):
    env = make_env("presets=paper,obs_nominal", num_envs=200)
    (_, final, reward, crashed, _), _ = rollout(env, 100)
    e_p, e_v, _, e_b, e_omega = final.split([3, 3, 9, 1, 3], dim=-1)
    cost = (
        6 * e_p.square().sum(-1) + 0.4 * e_v.square().sum(-1) + 6 * e_b.abs().sum(-1) + 0.6 * e_omega.square().sum(-1)
    )
    assert torch.equal(crashed, torch.cat([e_p, e_v, e_omega], -1).abs().amax(-1) >= 1)
    assert crashed.any()
    torch.testing.assert_close(reward, torch.where(crashed, -1, (1 - cost / 13).clamp(0, 1)), atol=1e-5, rtol=0)


def test_no_two_episodes_share_a_start_and_no_action_outlives_one(make_env):
    env = make_env("env.episode_length_s=0.02", num_envs=300)
    starts = []
    for _ in range(40):
        env.step(torch.ones(300, 4))
        starts.append(env.quadrotor.state.p_w.clone())
        assert not env.action_manager.action.any()
        assert not env.action_manager.get_term("control").processed_actions.any()
    assert len(torch.cat(starts).unique(dim=0)) == 300 * 40


def height(env):
    return env.scene["robot"].data.root_pos_w.torch[:, 2]


def climb_rate(env):
    return env.quadrotor.state.v_w[:, 2]


def step_count(env):
    return torch.full((env.num_envs,), float(env.common_step_counter))


class KeptVelocity(ManagerTermBase):
    def __init__(self, cfg, env):
        super().__init__(cfg, env)
        self.velocity = env.scene["robot"].data.root_com_vel_w.torch

    def __call__(self, env):
        return self.velocity[:, 2]


def test_users_terms_see_the_true_state_and_the_slow_ones_are_named(make_env, capfd):
    def edit(cfg):
        cfg.rewards = {
            f.__name__: RewardTermCfg(func=f, weight=1.0) for f in (height, climb_rate, step_count, KeptVelocity)
        }
        cfg.terminations = {"time_out": cfg.terminations.time_out}
        policy = cfg.observations.policy
        policy.enable_corruption = True
        policy.noisy = ObservationTermCfg(func=mdp.root_lin_vel_w, noise=GaussianNoiseCfg(std=0.1))
        policy.history = ObservationTermCfg(func=mdp.root_lin_vel_w, history_length=2)
        change = {"term_name": "height", "weight": 3.0, "num_steps": 2}
        cfg.curriculum = {"weight": CurriculumTermCfg(func=mdp.modify_reward_weight, params=change)}

    env = make_env("env.compile=true", "env.episode_length_s=0.1", num_envs=N, edit=edit)
    (line,) = [line for line in capfd.readouterr().err.splitlines() if "slower" in line]
    for named in (
        "rewards.height",
        "step_count",
        "KeptVelocity",
        "policy.noisy",
        "policy.history",
        "curriculum.weight",
    ):
        assert named in line
    assert "climb_rate" not in line

    noise, before = [], State(*(part.clone() for part in env.quadrotor.state))
    for step in range(1, 10):
        observations, reward, _, restarted, _ = env.step(torch.zeros(N, 4))
        x = State(*(part.clone() for part in env.quadrotor.state))
        noisy, older, newer = observations["policy"][:, 19:].split(3, dim=1)
        assert restarted.all() == (step == 5)
        assert torch.equal(newer, x.v_w)
        assert torch.equal(older, x.v_w if step == 5 else before.v_w)
        if step != 5:
            torch.testing.assert_close(reward / 0.02, (1 if step < 5 else 3) * x.p_w[:, 2] + 2 * x.v_w[:, 2] + step)
        noise.append(noisy - x.v_w)
        before = x
    assert torch.cat(noise).std().item() == pytest.approx(0.1, rel=0.1)


def test_a_failing_cpp_compiler_gives_one_line_and_the_eager_result(make_env, capfd, monkeypatch):
    env = make_env(num_envs=N)
    expected, _ = rollout(env, 3)
    monkeypatch.setenv("CXX", "false")
    env.plan_step(compiled=True)
    torch.testing.assert_close(rollout(env, 3)[0], expected, atol=0, rtol=0)
    (line,) = [line for line in capfd.readouterr().err.splitlines() if "eagerly" in line]
    assert "false failed" in line
    assert not env.compiled


def distance_from_the_swarm(env):
    p_w = env.quadrotor.state.p_w
    return (p_w - p_w.mean(0)).norm(dim=1)


def median_speed(env):
    return env.quadrotor.state.v_w.sort(1).values[:, 1]


def upward_speed(env):
    return quat_apply(env.quadrotor.state.q, env.quadrotor.state.v_w).tanh()[:, 2]


class RankedHeight(Memory):
    def __init__(self, cfg, env):
        super().__init__(cfg, env, 1)

    def __call__(self, env):
        return self._value

    def advance(self):
        self._value.copy_(self._env.quadrotor.state.p_w[:, 2:].argsort(0))


def test_terms_that_cannot_be_lowered_are_named_and_run_eagerly(make_env, capfd):
    def edit(cfg):
        cfg.rewards = {
            f.__name__: RewardTermCfg(func=f, weight=1.0) for f in (distance_from_the_swarm, median_speed, upward_speed)
        }
        cfg.observations.policy.rank = ObservationTermCfg(func=RankedHeight)

    env = make_env(num_envs=4, edit=edit)
    expected, _ = rollout(env, 5)
    env.plan_step(compiled=True)
    torch.testing.assert_close(rollout(env, 5)[0], expected, atol=1e-4, rtol=1e-4)
    messages = capfd.readouterr().err
    assert "rewards.distance_from_the_swarm, rewards.median_speed, RankedHeight.advance cannot" in messages
    assert stages.observe in env.compiled


class FilteredRotorAction(RotorAction):
    """Keeps its state in a Python attribute, so each substep must be traced."""

    def __init__(self, cfg, env):
        super().__init__(cfg, env)
        self.filtered = torch.zeros_like(self._action)

    def received(self):
        self.filtered = self.filtered + 0.3 * (super().received() - self.filtered)
        return self.filtered


def test_a_user_action_with_python_state_and_a_noisy_observation_stay_in_one_kernel(make_env):
    def edit(cfg):
        cfg.actions.control.class_type = FilteredRotorAction
        cfg.observations.policy.enable_corruption = True
        cfg.observations.policy.velocity.noise = GaussianNoiseCfg(std=0.1)

    env = make_env("presets=act_rotors", "env.decimation=3", "env.sim.dt=0.005", edit=edit)
    expected, _ = rollout(env, 5)
    env.action_manager.get_term("control").filtered.zero_()
    env.plan_step(compiled=True)
    torch.testing.assert_close(rollout(env, 5)[0], expected, atol=1e-4, rtol=1e-4)
    assert list(env.compiled) == [stages.whole]
