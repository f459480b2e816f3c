"""The quadrotor's rotation and rate actions in the real env, and rsl_rl's head for them."""

import pytest
import torch
from scipy.spatial.transform import Rotation

from liequad.learning.rsl_rl.runner import make_runner
from liequad.tasks.mdp.commands import tracking
from liequad.tasks.setup import Setup

AT_REST = (
    "env.events.vehicle=null",
    "env.events.start.params.rest_fraction=1.0",
    "env.commands.reference.any_heading_fraction=0",
    "env.terminations.position=null",
    "env.terminations.time_out=null",
)


def hold(env, values, seconds):
    """The attitudes after holding one action, with the thrust near the weight."""
    action = torch.tensor([-0.13, *values]).expand(env.num_envs, -1)
    for _ in range(round(seconds / env.step_dt)):
        assert not env.step(action)[2].any()
    return Rotation.from_quat(env.quadrotor.state.q)


@pytest.mark.parametrize(("words", "frame"), [("presets=obs_nominal", "world"), ("physics=newton_mjwarp", "desired")])
def test_a_global_action_is_reached_in_the_observations_frame(make_env, words, frame):
    env = make_env("presets=act_quat", words, *AT_REST, num_envs=4)
    asked = Rotation.from_euler("xyz", [0.1, -0.15, 0.3])
    expected = asked if frame == "world" else Rotation.from_quat(tracking(env).d.q) * asked
    reached = hold(env, asked.as_quat().tolist(), 3.4 if frame == "world" else 1.4)
    assert (reached.inv() * expected).magnitude().max() < 0.02


def test_rates_are_followed(make_env):
    env = make_env("presets=act_rates", "env.actions.control.max_rate=[4,4,2]", *AT_REST)
    hold(env, [0.25, -0.5, 0.25], 0.3)
    expected = torch.tensor([1.0, -2.0, 0.5]).expand(env.num_envs, 3)
    torch.testing.assert_close(env.quadrotor.state.omega_b, expected, atol=0.02, rtol=0)


def test_a_delta_turns_about_the_bodys_own_axis(make_env):
    env = make_env("presets=act_delta_tangent", *AT_REST)
    before = Rotation.from_quat(env.quadrotor.state.q)
    x, y, z = (before.inv() * hold(env, [0.0, 0.5, 0.0], 0.3)).as_rotvec().T
    assert y.min() > 0.4
    assert max(abs(x).max(), abs(z).max()) < 1e-3


@pytest.mark.filterwarnings("ignore:`torch.jit:DeprecationWarning")
@pytest.mark.parametrize("project_samples", [False, True])
def test_rsl_rl_trains_a_gaussian_about_a_rotation(make_env, tmp_path, project_samples):
    words = ["presets=act_delta_matrix", f"env.actions.control.project_samples={project_samples}"]
    env = make_env(*words)
    _, agent = Setup.parse("LieQuad-Hover", "rsl_rl_cfg_entry_point", [*words, "agent.num_steps_per_env=8"]).resolve()
    agent.algorithm.num_learning_epochs = 1
    runner = make_runner(env, agent)
    actor, observations = runner.alg.actor, runner.env.get_observations()

    def orthonormal(actions):
        matrices = actions[:, 1:].reshape(-1, 3, 3)
        return torch.allclose(matrices @ matrices.mT, torch.eye(3), atol=1e-5)

    first = actor(observations).detach()
    assert Rotation.from_matrix(first[:, 1:].reshape(-1, 3, 3)).magnitude().max() < 0.6
    runner.learn(1)
    mean, sample = actor(observations), actor(observations, stochastic_output=True)
    assert orthonormal(mean)
    assert not torch.allclose(mean[:, 1:], first[:, 1:])
    assert orthonormal(sample) == project_samples
    exact = torch.distributions.Normal(mean, actor.output_std).log_prob(sample).sum(1)
    torch.testing.assert_close(actor.get_output_log_prob(sample), exact)
    if not project_samples:
        runner.export_policy_to_jit(str(tmp_path))
        torch.testing.assert_close(torch.jit.load(tmp_path / "policy.pt")(observations["policy"]), mean)
