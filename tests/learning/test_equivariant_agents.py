"""`presets=net_emlp` on real envs. The oracle is the scene: half of the vehicles are turned copies of the rest."""

import numpy as np
import pytest
import torch
from isaaclab.managers import ObservationTermCfg
from scipy.spatial.transform import Rotation
from tensordict import TensorDict

from liequad.errors import UserError
from liequad.flight.dynamics import State
from liequad.geometry.symmetry import MATRIX_ROWS, VECTORS, transforms
from liequad.learning.checkpoints import find_checkpoint
from liequad.learning.equivariant.layout import action_pattern, observation_pattern
from liequad.learning.equivariant.network import VectorChannels
from liequad.learning.rsl_rl.runner import load_actor, make_runner
from liequad.learning.skrl import runner as skrl_runner
from liequad.tasks.mdp import actions, observations
from liequad.tasks.setup import Setup

PAIRS = 8
TURNS = Rotation.from_euler("z", np.linspace(0.5, 6.0, PAIRS)[:, None])
NOM_EMLP = "presets=obs_nominal,net_emlp"


def as_tensor(*halves):
    return torch.tensor(np.concatenate(halves), dtype=torch.float32)


def observe_turned_copies(env, frames=1):
    """Observations in which vehicle PAIRS + i and its target are vehicle i and its target, turned by TURNS[i]."""
    rng, everyone = np.random.default_rng(0), torch.ones(2 * PAIRS, dtype=torch.bool)
    for _ in range(frames):
        p, v, omega = rng.uniform(-0.5, 0.5, (3, PAIRS, 3))
        attitude = Rotation.from_euler("xyz", rng.uniform(-1, 1, (PAIRS, 3)) * [0.5, 0.5, 3])
        quaternions = as_tensor(attitude.as_quat(), (TURNS * attitude).as_quat())
        state = State(as_tensor(p, TURNS.apply(p)), as_tensor(v, TURNS.apply(v)), quaternions, as_tensor(omega, omega))
        with torch.inference_mode():
            env.quadrotor.place(everyone, state)
            env.command_manager.get_term("reference").restart(everyone, torch.full((2 * PAIRS, 1), 0.3))
            seen = env.observation_manager.compute(update_history=True)
    # A copy also has its original's mass and thrust, which only the critics see.
    return {"policy": seen["policy"].clone(), "privileged": seen["privileged"][:PAIRS].repeat(2, 1)}


def assert_invariant(outputs):
    assert outputs[:PAIRS].std(0).min() > 1e-4
    # Relative for outputs above 1, such as values, which float32 does not resolve as finely.
    size = max(1.0, outputs.abs().max().item())
    torch.testing.assert_close(outputs[PAIRS:], outputs[:PAIRS], atol=1e-5 * size, rtol=0)


def vector_channels(network):
    return [module for module in network.modules() if isinstance(module, VectorChannels)]


def resolved(*words, agent="rsl_rl_cfg_entry_point", edit=None):
    setup = Setup.parse("LieQuad-Hover", agent, words)
    configs = setup.with_presets()
    if edit:
        edit(configs["env"])
    setup.apply_overrides(configs)
    return configs["agent"]


@transforms(MATRIX_ROWS)
def attitude_by_rows(env):
    return observations.attitude_w(env).reshape(-1, 3, 3).transpose(1, 2).flatten(1)


def undeclared(env):
    return env.quadrotor.state.v_w


class UndeclaredAction(actions.QuadrotorAction):
    def apply_actions(self):
        self._env.quadrotor.apply_wrench(self._env.quadrotor.rotors.wrench_middle + self._action)


@transforms("s" + VECTORS)
class TurningAction(UndeclaredAction):
    pass


def with_action(term):
    def edit(cfg):
        cfg.actions.control = actions.RotorActionCfg(class_type=term)

    return edit


def test_rsl_rl_networks_are_equivariant_after_training_loading_and_export(make_env, tmp_path):
    env = make_env(NOM_EMLP, num_envs=2 * PAIRS)
    runner = make_runner(env, resolved(NOM_EMLP), tmp_path)
    (channels,) = vector_channels(runner.alg.actor)
    before = channels.weight.detach()
    runner.learn(2)
    assert (channels.weight - before).abs().max() > 1e-3

    seen = observe_turned_copies(env)
    batch = TensorDict(seen, batch_size=[2 * PAIRS])
    expected = runner.alg.actor(batch)
    assert_invariant(expected)
    assert_invariant(runner.alg.critic(batch))
    assert not vector_channels(runner.get_inference_policy())
    runner.export_policy_to_jit(str(tmp_path))
    torch.testing.assert_close(torch.jit.load(tmp_path / "policy.pt")(seen["policy"]), expected)
    torch.testing.assert_close(load_actor(env, resolved(NOM_EMLP), tmp_path / "model_1.pt")(seen), expected)


@pytest.mark.parametrize("agent", ["skrl", "skrl_sac", "skrl_td3"])
def test_skrl_networks_are_equivariant_after_training_and_loading(make_env, tmp_path, agent):
    words = [NOM_EMLP, "agent.trainer.timesteps=16", "agent.agent.rollouts=8"]
    if agent != "skrl":
        words += ["agent.agent.random_timesteps=4", "agent.agent.learning_starts=4", "agent.agent.gradient_steps=2"]
    env, cfg = make_env(NOM_EMLP, num_envs=2 * PAIRS), resolved(*words, agent=f"{agent}_cfg_entry_point")
    runner = skrl_runner.make_runner(env, cfg, tmp_path)
    models = runner.agent.models
    before = {name: vector_channels(model)[0].weight.detach() for name, model in models.items()}
    runner.run()

    seen = observe_turned_copies(env)
    inputs = {"observations": seen["policy"], "states": torch.cat([seen["policy"], seen["privileged"]], dim=1)}
    if agent != "skrl":
        inputs["taken_actions"] = torch.rand(PAIRS, 4).repeat(2, 1)
    # The target networks are among these.
    for name, model in models.items():
        assert (vector_channels(model)[0].weight - before[name]).abs().max() > 1e-5, name
        assert_invariant(model.compute(inputs)[0])
    if agent == "skrl_sac":
        assert_invariant(models["policy"].gaussian(seen["policy"])[1])
    loaded = skrl_runner.read_actor(env, cfg, find_checkpoint(tmp_path))
    assert not vector_channels(loaded)
    torch.testing.assert_close(loaded(seen["policy"]), models["policy"](seen["policy"]))


@pytest.mark.parametrize("order", ["term", "time"])
def test_a_users_terms_join_with_history_and_an_action_that_turns(make_env, order):
    def edit(cfg):
        with_action(TurningAction)(cfg)
        cfg.observations.policy.attitude = ObservationTermCfg(func=attitude_by_rows)
        cfg.observations.policy.history_length, cfg.observations.policy.history_order = 2, order

    env = make_env(NOM_EMLP, num_envs=2 * PAIRS, edit=edit)
    assert (len(observation_pattern(env, "policy")), action_pattern(env)) == (38, "sxys")
    actor = make_runner(env, resolved(NOM_EMLP)).get_inference_policy()
    outputs = actor(TensorDict(observe_turned_copies(env, frames=2), batch_size=[2 * PAIRS])).detach()
    assert outputs[:, 1:3].norm(dim=1).min() > 1e-3
    outputs[:PAIRS, 1:] = as_tensor(TURNS.apply(outputs[:PAIRS, 1:].numpy()))
    assert_invariant(outputs)


def test_err_emlp_ignores_a_turn_of_the_errors_vectors(make_env):
    env = make_env("presets=obs_lie,net_emlp", num_envs=2 * PAIRS)
    actor = make_runner(env, resolved("presets=obs_lie,net_emlp")).get_inference_policy()
    seen = observe_turned_copies(env)["policy"][:PAIRS].numpy()
    vectors = [TURNS.apply(seen[:, start : start + 3]) for start in range(0, 15, 3)]
    batch = {"policy": as_tensor(seen, np.hstack([*vectors, seen[:, 15:]]))}
    assert_invariant(actor(TensorDict(batch, batch_size=[2 * PAIRS])))


def add_undeclared_observation(cfg):
    cfg.observations.policy.airspeed = ObservationTermCfg(func=undeclared)


@pytest.mark.parametrize(
    ("words", "edit", "message"),
    [
        ([], add_undeclared_observation, r"env\.observations\.policy\.airspeed.*`undeclared`"),
        ([], with_action(UndeclaredAction), r"env\.actions\.control.*`UndeclaredAction`"),
        (["env.observations.policy.velocity.scale=[1,2,1]"], None, r"velocity\.scale"),
        (["agent.critic.obs_normalization=true"], None, r"agent\.critic\.obs_normalization"),
    ],
)
def test_what_breaks_equivariance_is_refused_by_name_without_a_simulator(words, edit, message):
    resolved("presets=net_mlp", *words, edit=edit)
    with pytest.raises(UserError, match=message):
        resolved(NOM_EMLP, *words, edit=edit)


def test_an_action_that_turns_is_refused_under_a_tanh():
    resolved(NOM_EMLP, agent="skrl_cfg_entry_point", edit=with_action(TurningAction))
    with pytest.raises(UserError, match=r"env\.actions\.control turns.*SAC"):
        resolved(NOM_EMLP, agent="skrl_sac_cfg_entry_point", edit=with_action(TurningAction))


def test_a_pattern_that_does_not_fit_its_term_is_refused(make_env):
    def edit(cfg):
        cfg.observations.policy.heading.func = transforms(VECTORS)(lambda env: observations.heading_error(env))

    with pytest.raises(UserError, match=r"policy\.heading has 1 values"):
        observation_pattern(make_env(NOM_EMLP, edit=edit), "policy")
