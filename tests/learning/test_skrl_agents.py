"""The skrl agents on the real Hover env. The oracles are the env itself, `torch.distributions` and stock skrl."""

import copy

import pytest
import skrl.agents.torch.ppo
import skrl.agents.torch.sac
import skrl.agents.torch.td3
import torch
from isaaclab.managers import ObservationGroupCfg, ObservationTermCfg
from skrl.envs.wrappers.torch.isaaclab_envs import IsaacLabWrapper
from skrl.memories.torch import RandomMemory
from skrl.resources.noises.torch import GaussianNoise
from torch.distributions import Normal, TanhTransform, TransformedDistribution

from liequad.errors import UserError
from liequad.learning.checkpoints import RECORD_FILE
from liequad.learning.skrl.runner import Runner, load_actor, make_runner
from liequad.tasks.setup import Setup

ENTRIES = {"ppo": "skrl_cfg_entry_point", "sac": "skrl_sac_cfg_entry_point", "td3": "skrl_td3_cfg_entry_point"}
OFF_POLICY = ("sac", "td3")
EPISODE, ROLLOUTS = 5, 8
SHORT = f"env.episode_length_s={EPISODE * 0.02}"


def config(algorithm, timesteps=2 * ROLLOUTS, seed=42, capacity=4096, **agent):
    cfg = Setup.parse("LieQuad-Hover", ENTRIES[algorithm], []).resolve()[1]
    small = {"batch_size": 16, "gradient_steps": 1, "random_timesteps": 4, "learning_starts": 4}
    cfg["agent"] |= {"rollouts": ROLLOUTS} | ({"mini_batches": 2} if algorithm == "ppo" else small) | agent
    cfg["trainer"]["timesteps"], cfg["seed"] = timesteps, seed
    if algorithm != "ppo":
        cfg["memory"]["capacity"] = capacity
    return cfg


def trained(env, algorithm, run, checkpoint=None, **settings):
    runner = make_runner(env, config(algorithm, **settings), run)
    if checkpoint:
        runner.agent.load(str(checkpoint))
    runner.run()
    return runner.agent


def weights(*modules):
    return torch.cat([parameter.detach().flatten() for module in modules for parameter in module.parameters()])


def episode_step(env):
    return env.episode_length_buf[:, None].float()


def unprivileged(cfg):
    cfg.observations.privileged = None


def with_clock(cfg):
    """The last observation counts the episode's steps, so it says which episode an observation is from."""
    unprivileged(cfg)
    cfg.observations.policy.clock = ObservationTermCfg(func=episode_step)


def with_critic_clock(cfg):
    with_clock(cfg)
    cfg.observations.privileged = ObservationGroupCfg()
    cfg.observations.privileged.clock = ObservationTermCfg(func=episode_step)


def test_replay_holds_the_true_final_observation_and_a_real_warm_up(make_env, tmp_path):
    env = make_env(SHORT, edit=with_critic_clock)
    for algorithm in OFF_POLICY:
        agent = trained(env, algorithm, tmp_path / algorithm, random_timesteps=12)
        stored = agent.memory.state_dict()
        timed_out = stored["truncated"][..., 0]
        assert timed_out.sum() >= 2 * env.num_envs
        assert not stored["terminated"][timed_out].any()
        for name in ("observations", "states"):
            assert (stored[f"next_{name}"][timed_out][:, -1] == EPISODE).all()
            assert (stored[name][1:][timed_out[:-1]][:, -1] == 0).all()
        going_on = ~(stored["truncated"] | stored["terminated"])[:-1, :, 0]
        assert torch.equal(stored["next_observations"][:-1][going_on], stored["observations"][1:][going_on])

        warm_up = stored["actions"][:12]
        assert warm_up.unique().numel() == warm_up.numel()
        assert warm_up.std() == pytest.approx(3**-0.5, abs=0.06)
        assert stored["actions"].abs().max() <= 1
        # More than the buffer holds, which a permutation of it could not give.
        assert len(agent.memory.sample(["actions"], batch_size=1000)[0][0]) == 1000


def test_ppo_bootstraps_a_time_out_from_its_final_observation_and_stops_there(make_env, tmp_path):
    env = make_env(SHORT, "env.events.start.params.rest_fraction=1.0", edit=with_clock)
    runner = make_runner(env, config("ppo", ROLLOUTS, gae_lambda=1.0, discount_factor=0.5), tmp_path)
    agent, rewards, step = runner.agent, [], env.step
    # With V = 100 × the clock, a return that starts from the wrong observation is far off.
    agent.value.body = torch.nn.Linear(agent.policy.num_observations, 1, bias=False)
    agent.value.body.weight.data.zero_()[0, -1] = 100

    def noting_rewards(actions):
        result = step(actions)
        rewards.append(result[1].clone())
        return result

    env.step = noting_rewards
    runner.run()
    clock, returns = (agent.memory.get_tensor_by_name(name)[..., -1] for name in ("observations", "returns"))
    reward = torch.stack(rewards[-ROLLOUTS:]) * agent.settings.rewards_shaper_scale
    last = agent.memory.get_tensor_by_name("truncated")[..., 0]
    assert last.sum() >= env.num_envs
    torch.testing.assert_close(returns[last], reward[last] + 0.5 * 100 * EPISODE)
    before = last[1:] & (clock[:-1] == EPISODE - 2)
    torch.testing.assert_close(returns[:-1][before], (reward[:-1] + 0.5 * returns[1:])[before])


def test_squashed_log_probability_matches_torch_distributions(make_env, tmp_path):
    policy = make_runner(make_env(), config("sac", initial_log_std=0.0), tmp_path).agent.policy.double()
    observations = 5 * torch.randn(500, policy.num_observations, dtype=torch.double)
    actions, outputs = policy.act({"observations": observations})
    mean, log_std = policy.gaussian(observations)
    oracle = TransformedDistribution(Normal(mean, log_std.exp()), TanhTransform())
    torch.testing.assert_close(outputs["log_prob"][:, 0], oracle.log_prob(actions).sum(-1))

    actions, outputs = policy.float().act({"observations": 1e4 * observations.float()})
    assert (actions.abs() == 1).any()
    assert outputs["log_prob"].isfinite().all()


def stock_twin(ours, algorithm):
    """skrl's own agent, on copies of our networks and of our memory's contents."""
    cfg = {name: getattr(ours.cfg, name) for name in vars(ours.cfg) if "noise" not in name}
    if algorithm == "td3":
        noise = {"mean": 0.0, "std": ours.settings.smooth_regularization_std}
        cfg |= {"smooth_regularization_noise": GaussianNoise, "smooth_regularization_noise_kwargs": noise}
    if algorithm == "ppo":
        cfg |= {"value_clip": 0.0, "value_loss_scale": 1.0}
    memory = RandomMemory(
        memory_size=ours.memory.memory_size, num_envs=ours.memory.num_envs, replacement=algorithm != "ppo", device="cpu"
    )
    spaces = {"observation_space": ours.observation_space, "action_space": ours.action_space, "device": "cpu"}
    agent_class = getattr(getattr(skrl.agents.torch, algorithm), algorithm.upper())
    stock = agent_class(models=copy.deepcopy(ours.models), memory=memory, cfg=cfg, **spaces)
    stock.init()
    if algorithm == "td3":
        # Its critics' loss is a sum where ours is a mean, which Adam cancels but for its epsilon.
        stock.critic_optimizer.param_groups[0]["eps"] *= 2
    for name, tensor in ours.memory.tensors.items():
        tensor.copy_(torch.rand(tensor.shape) < 0.2 if tensor.dtype == torch.bool else torch.rand(tensor.shape) - 0.5)
        if name in memory.tensors:
            memory.set_tensor_by_name(name, tensor)
    memory.filled = ours.memory.filled = True
    return stock


@pytest.mark.parametrize("algorithm", OFF_POLICY)
def test_traced_updates_equal_stock_skrl_and_move_the_targets(make_env, tmp_path, algorithm):
    ours = make_runner(
        make_env(edit=unprivileged), config(algorithm, critic_huber_delta=None, learning_rate=1e-3), tmp_path
    ).agent
    stock, before = stock_twin(ours, algorithm), copy.deepcopy(ours.models)
    for agent in (ours, stock):
        torch.manual_seed(0)
        for _ in range(12):
            agent.update(timestep=0, timesteps=1)
    assert (ours._step if algorithm == "sac" else ours._actor_step).replay is not None
    for name, model in ours.models.items():
        moved = (weights(model) - weights(before[name])).norm()
        assert moved > 1e-3, name
        assert (weights(model) - weights(stock.models[name])).norm() < 0.01 * moved, name
    if algorithm == "sac":
        assert ours.log_temperature.item() == pytest.approx(stock.log_entropy_coefficient.item(), abs=1e-5)


def test_traced_ppo_update_equals_stock_skrl(make_env, tmp_path):
    settings = {"grad_norm_clip": 0.0, "entropy_loss_scale": 0.05, "mini_batches": 1, "learning_epochs": 6}
    ours = make_runner(make_env(edit=unprivileged), config("ppo", **settings), tmp_path).agent
    stock, before = stock_twin(ours, "ppo"), copy.deepcopy(ours.models)
    taken = {"observations": ours.memory.tensors["observations"], "taken_actions": ours.memory.tensors["actions"]}
    log_prob = ours.policy.act(taken)[1]["log_prob"].detach() + 0.2 * torch.randn(ROLLOUTS, 8, 1)
    for agent in (ours, stock):
        agent.memory.set_tensor_by_name("log_prob", log_prob)
        agent._current_next_observations = taken["observations"][0]
        agent.update(timestep=0, timesteps=1)
    for name, model in ours.models.items():
        moved = (weights(model) - weights(before[name])).norm()
        assert (weights(model) - weights(stock.models[name])).norm() < 0.01 * moved, name


@pytest.mark.parametrize("algorithm", ENTRIES)
def test_seed_play_and_resume(make_env, tmp_path, algorithm):
    env = make_env(SHORT)
    first = trained(env, algorithm, tmp_path / "first")
    checkpoint = tmp_path / "first/checkpoints/agent_16.pt"
    assert list(checkpoint.parent.iterdir()) == [checkpoint]

    # The seed decides the envs' starts too, not the networks alone.
    starts = []
    for seed in (1, 1, 2):
        launched = IsaacLabWrapper(env)
        runner = Runner(launched, config(algorithm, seed=seed))
        starts.append(torch.stack([launched.reset()[0], runner.trainer._start()]))
    assert torch.equal(starts[0], starts[1])
    assert (starts[0] != starts[2]).flatten(1).any(1).all()

    # As the launcher plays: at step 0, which lies inside the warm-up.
    player, observations = runner.agent, starts[0][0]
    player.load(str(checkpoint))
    player.enable_training_mode(False, apply_to_models=True)
    actions, outputs = player.act(observations, None, timestep=0, timesteps=0)
    assert torch.equal(outputs.get("mean_actions", actions), first.policy(observations))
    evaluated = load_actor(env, config(algorithm), checkpoint)({"policy": observations})
    assert torch.equal(evaluated, first.policy(observations))

    # The same next update from the live agent and from the loaded one shows that nothing was lost.
    player.resume()
    if algorithm == "ppo":
        for name in ("memory", "_current_next_observations", "_current_next_states"):
            setattr(player, name, copy.deepcopy(getattr(first, name)))
    for agent in (first, player):
        torch.manual_seed(0)
        for _ in range(3):
            agent.update(timestep=0, timesteps=1)
    for name in first.models:
        torch.testing.assert_close(weights(player.models[name]), weights(first.models[name]), atol=1e-6, rtol=0)
    if algorithm == "sac":
        assert player.log_temperature.item() == pytest.approx(first.log_temperature.item(), abs=1e-7)

    resumed = trained(env, algorithm, tmp_path / "second", checkpoint, final_learning_rate_share=0.0)
    assert (tmp_path / "second/checkpoints/agent_32.pt").is_file()
    rate = resumed.policy_optimizer.param_groups[0]["lr"].item()
    assert rate == pytest.approx(resumed.settings.learning_rate / 4)
    if algorithm != "ppo":
        assert len(resumed.memory) == 32 * env.num_envs
        assert resumed.updates == 32 - 4
    if algorithm == "td3":
        high, low = resumed.settings.exploration_std, resumed.settings.final_exploration_std
        assert resumed.exploration_std == pytest.approx(high + 0.75 * (low - high))


def test_resume_keeps_the_newest_of_a_wrapped_replay_or_refills_a_missing_one(make_env, tmp_path, capsys):
    env = make_env(edit=with_clock)
    cfg = config("td3", capacity=6 * env.num_envs)
    cfg["trainer"]["stagger_episodes"], cfg["agent"]["experiment"]["checkpoint_interval"] = False, ROLLOUTS
    make_runner(env, cfg, tmp_path / "run").run()
    assert [path.name for path in (tmp_path / "run/replay/rank_0").iterdir()] == ["agent_16.pt"]

    agent = make_runner(env, config("td3", capacity=4 * env.num_envs), tmp_path / "smaller").agent
    agent.load(str(tmp_path / "run/checkpoints/agent_16.pt"))
    agent.resume()
    stored = agent.memory.state_dict()
    assert stored["observations"][..., -1].amax(1).tolist() == [13, 14, 15, 16]
    assert (stored["truncated"] | stored["terminated"])[-1].all()

    older = trained(env, "td3", tmp_path / "older", tmp_path / "run/checkpoints/agent_8.pt", timesteps=ROLLOUTS)
    assert "No replay" in capsys.readouterr().out
    assert (len(older.memory), older.updates) == (ROLLOUTS * env.num_envs, 2 * (ROLLOUTS - 4))


@pytest.mark.parametrize("failing_save", [1, 2])
def test_a_save_that_stops_half_way_leaves_the_previous_checkpoint_whole(make_env, tmp_path, monkeypatch, failing_save):
    env = make_env()
    agent, save, calls = trained(env, "sac", tmp_path, timesteps=ROLLOUTS), torch.save, []

    def cut_short(content, file):
        save(content, file)
        calls.append(file)
        if len(calls) == failing_save:
            file.truncate(100)
            raise OSError("killed")

    agent.timestep += ROLLOUTS
    with monkeypatch.context() as patch, pytest.raises(OSError, match="killed"):  # noqa: PT012
        patch.setattr(torch, "save", cut_short)
        agent.write_checkpoint()
    # The checkpoint is written first, so it survives a failure of the replay, and resumes with the previous replay.
    assert len(list((tmp_path / "checkpoints").iterdir())) == failing_save
    resumed = make_runner(env, config("sac"), tmp_path / "next").agent
    resumed.load(str(tmp_path / "checkpoints" / f"agent_{failing_save * ROLLOUTS}.pt"))
    resumed.resume()
    assert (resumed.timestep, len(resumed.memory)) == (failing_save * ROLLOUTS, ROLLOUTS * env.num_envs)


def test_ctrl_c_saves_the_last_whole_iteration_and_foreign_files_are_refused(make_env, tmp_path, capsys):
    env = make_env()
    step = env.step

    def interrupted(actions):
        if env.common_step_counter > ROLLOUTS + 3:
            raise KeyboardInterrupt
        return step(actions)

    env.step = interrupted
    (tmp_path / RECORD_FILE).write_text("{}")
    with pytest.raises(KeyboardInterrupt):
        trained(env, "ppo", tmp_path)
    checkpoint = tmp_path / f"checkpoints/agent_{ROLLOUTS}.pt"
    assert f"--checkpoint {checkpoint}" in capsys.readouterr().out

    agent = make_runner(env, config("td3"), tmp_path / "other").agent
    with pytest.raises(UserError, match="does not fit this TD3"):
        agent.load(str(checkpoint))
    torch.save({"policy": torch.nn.Linear(1, 1), "format": 1}, tmp_path / "pickled.pt")
    with pytest.raises(UserError, match="plain tensors"):
        agent.load(str(tmp_path / "pickled.pt"))


def test_a_factory_that_does_not_take_its_sections_keys_is_refused(make_env, tmp_path):
    cfg = config("sac")
    cfg["memory"]["hindsight"] = 0.0
    with pytest.raises(UserError, match=r"Replay does not fit.*'hindsight'"):
        make_runner(make_env(), cfg, tmp_path)


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("agent.agent.batch_size=0", "batch_size"),
        ("agent.agent.discount_factor=1.5", "discount_factor"),
        ("agent.agent.smoothness.temporal=-1", "temporal"),
        ("agent.agent.observation_preprocessor=RunningStandardScaler", "observation_preprocessor"),
        ("agent.agent.class=DDPG", "TD3"),
        ("agent.models.actor.activation=rellu", "relu"),
        ("agent.memory=null", "memory"),
        ("agent.models.actor.class=liequad.learning.bodies:mpl", "Cannot import liequad.learning.bodies:mpl"),
    ],
)
def test_bad_settings_are_refused_before_the_simulator_starts(word, message):
    with pytest.raises(UserError, match=message):
        Setup.parse("LieQuad-Hover", ENTRIES["sac"], [word]).resolve()
