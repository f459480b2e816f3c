"""Hindsight replay and skrl's rotation heads, in the real LieQuad-Rotate."""

import numpy as np
import pytest
import torch
from isaaclab.managers import RewardTermCfg
from scipy.spatial.transform import Rotation
from skrl.envs.wrappers.torch.isaaclab_envs import IsaacLabWrapper

from liequad.errors import UserError
from liequad.learning.skrl.runner import make_actor, make_runner
from liequad.learning.skrl.settings import read_settings
from liequad.tasks.mdp import rewards
from liequad.tasks.setup import Setup

TASK = "LieQuad-Rotate"
PPO, SAC, TD3 = (f"skrl{name}_cfg_entry_point" for name in ("", "_sac", "_td3"))
NAMES = ["observations", "actions", "rewards", "next_observations"]
ENVS, ROWS = 4, 23


def resolved(agent, *words):
    return Setup.parse(TASK, agent, words).resolve()[1]


def filled_replay(env, words, folder, steps):
    """The replay after `steps` random steps of each env, which is more than it has rows."""
    agent = resolved(SAC, *words, f"agent.memory.capacity={ROWS * ENVS}", f"agent.trainer.timesteps={steps}")
    agent["agent"] |= {"rollouts": steps, "random_timesteps": steps, "gradient_steps": 1, "batch_size": 8}
    runner = make_runner(env, agent, folder / "run")
    runner.run()
    return runner.agent.memory


def rotations(columns):
    return Rotation.from_matrix(columns.double().numpy().reshape(-1, 3, 3).swapaxes(1, 2))


def test_goals_come_from_the_episodes_future_and_never_across_an_end_or_the_wrap(make_env, tmp_path):
    words = "presets=obs_nominal,reward_sparse", "env.episode_length_s=1.0"
    replay = filled_replay(make_env(*words, task=TASK, num_envs=ENVS), words, tmp_path, steps=31)
    assert replay.filled
    # The oracle tells episodes apart by their stored goals, and steps by their age.
    stored = replay.tensors_view["observations"], replay.tensors_view["next_observations"]
    flat = torch.arange(ROWS * ENVS)
    time = (flat // ENVS - replay.memory_index) % ROWS
    same_episode = (stored[0][:, None, 9:] == stored[0][None, :, 9:]).all(-1)
    allowed = same_episode & (time[None] >= time[:, None])
    assert allowed.sum(1).max() == 10

    def check(replay, shift):
        indexes = flat.repeat(300)
        drawn = torch.zeros(len(flat), len(flat))
        chosen = (replay.future((indexes - shift) % len(flat)) + shift) % len(flat)
        drawn.index_put_((indexes, chosen), torch.tensor(1 / 300), accumulate=True)
        assert torch.equal(drawn > 0, allowed)
        torch.testing.assert_close(drawn, allowed / allowed.sum(1, keepdim=True), atol=0.15, rtol=0)

    check(replay, 0)

    indexes = torch.randint(len(flat), (2, 500))
    batches = replay.sample_by_index(NAMES, indexes=indexes.flatten(), mini_batches=2)
    for rows, (observations, actions, reward, following) in zip(indexes, batches, strict=True):
        torch.testing.assert_close(observations[:, :9], stored[0][rows, :9])
        torch.testing.assert_close(following[:, :9], stored[1][rows, :9])
        assert torch.equal(actions, replay.tensors_view["actions"][rows])
        assert torch.equal(observations[:, 9:], following[:, 9:])
        assert torch.equal(observations[400:], stored[0][rows[400:]])
        is_goal = (observations[:400, None, 9:] - stored[1][None, :, :9]).abs().amax(-1) < 1e-5
        assert (is_goal & allowed[rows[:400]]).any(1).all()
        missed = (rotations(following[:, :9]).inv() * rotations(following[:, 9:])).magnitude() > 0.1
        np.testing.assert_allclose(reward[:, 0], -1.0 * missed, atol=1e-6)

    shift = replay.memory_index * ENVS
    replay.load_state_dict(replay.state_dict())
    check(replay, shift)


def test_relabelling_uses_the_tasks_own_terms(make_env, tmp_path):
    words = "agent.memory.hindsight=1.0", "env.rewards.goal.weight=-3", "env.observations.policy.error.scale=2"
    env = make_env(*words[1:], task=TASK, num_envs=ENVS)
    replay = filled_replay(env, words, tmp_path, steps=12)
    ((observations, actions, reward, following),) = replay.sample(NAMES, batch_size=200)
    before, after = rotations(observations / 2), rotations(following / 2)
    np.testing.assert_allclose(reward[:, 0], -3 * after.magnitude() / np.pi, atol=1e-5)
    step = Rotation.from_rotvec(np.pi / 10 * actions / actions.norm(dim=1, keepdim=True).clamp(min=1))
    assert ((before * step).inv() * after).magnitude().max() < 1e-5
    torch.testing.assert_close(observations.norm(dim=1), torch.full((200,), 2 * 3**0.5))

    env.reward_manager._term_cfgs[0] = RewardTermCfg(func=rewards.action_change_squared, weight=1.0)
    with pytest.raises(UserError, match=r"reads env\.action_manager"):
        replay.sample(NAMES, batch_size=8)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("presets=reward_sparse,act_matrix", "goal's frame"),
        ("presets=reward_sparse,act_delta_euler", "goal's frame"),
        ("presets=reward_sparse env.observations.policy.history_length=2", "history_length"),
        ("agent.memory.hindsight=80", "from 0 to 1"),
    ],
)
def test_hindsight_is_refused_where_it_would_be_untrue(words, message):
    with pytest.raises(UserError, match=message):
        resolved(TD3, *words.split())


def test_hindsight_is_on_with_sparse_rewards_only():
    assert resolved(SAC)["memory"]["hindsight"] == 0
    for presets in ("act_delta_quat", "act_matrix,obs_nominal", "act_matrix,paper"):
        assert resolved(SAC, f"presets=reward_sparse,{presets}")["memory"]["hindsight"] == 0.8


@pytest.mark.parametrize("project_samples", [False, True])
def test_skrl_heads_project_where_the_primer_does(make_env, tmp_path, project_samples):
    words = "presets=act_delta_quat", f"env.actions.control.project_samples={project_samples}"
    env = make_env(*words, task=TASK, num_envs=ENVS)
    ppo, sac, td3 = (make_actor(IsaacLabWrapper(env), read_settings(resolved(a, *words))) for a in (PPO, SAC, TD3))
    inputs = {"observations": env.obs_buf["policy"]}

    def unit(actions):
        return torch.allclose(actions.norm(dim=1), torch.ones(ENVS))

    for actor in (ppo, sac, td3):
        assert Rotation.from_quat(actor(inputs["observations"]).detach()).magnitude().max() < 0.3

    (sample, outputs), mean = ppo.act(inputs), ppo(inputs["observations"])
    assert unit(mean)
    assert unit(sample) == project_samples
    exact = torch.distributions.Normal(mean, ppo.log_std.exp()).log_prob(sample).sum(1, keepdim=True)
    torch.testing.assert_close(outputs["log_prob"], exact)

    (sample, outputs), (mean, log_std) = sac.act(inputs), sac.gaussian(inputs["observations"])
    assert unit(sample) == project_samples
    if not project_samples:
        normal = torch.distributions.Normal(mean, log_std.exp())
        squashed = torch.distributions.TransformedDistribution(normal, [torch.distributions.TanhTransform()])
        torch.testing.assert_close(outputs["log_prob"][:, 0], squashed.log_prob(sample).sum(1), atol=1e-2, rtol=0)

    action = td3(inputs["observations"])
    noisy = td3.perturb(action, 0.3 * torch.randn_like(action))
    assert unit(action)
    assert unit(noisy)
    assert not torch.allclose(action, noisy)


def test_td3_learns_through_the_matrix_projection_in_traced_updates(make_env, tmp_path, caplog):
    words = "presets=act_delta_matrix,obs_nominal", "agent.trainer.timesteps=6"
    env, agent = make_env(words[0], task=TASK, num_envs=ENVS), resolved(TD3, *words)
    agent["agent"] |= {"rollouts": 6, "random_timesteps": 2, "learning_starts": 2, "batch_size": 16}
    runner = make_runner(env, agent, tmp_path / "run")
    before = [parameter.clone() for parameter in runner.agent.policy.parameters()]
    runner.run()
    for old, new in zip(before, runner.agent.policy.parameters(), strict=True):
        assert new.isfinite().all()
        assert not torch.equal(old, new)
    assert "cannot be traced" not in caplog.text
