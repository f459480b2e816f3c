"""The vehicle's motion in real envs, against SciPy and against the faults that other simulators have had."""

import importlib.util

import numpy as np
import pytest
import torch
from isaaclab.managers import EventTermCfg, ManagerTermBase, ObservationTermCfg
from scipy.integrate import solve_ivp
from scipy.spatial.transform import Rotation

from liequad.flight.dynamics import State
from liequad.runtime.restarts import MaskedReset
from liequad.tasks.mdp.actions import RotorAction

BACKENDS = ["flight", "newton_mjwarp", *(["ovphysx"] if importlib.util.find_spec("ovphysx") else [])]
NO_CRASH = [f"env.terminations.{name}=None" for name in ("position", "velocity", "rate")]
NOMINAL = "env.events.vehicle=None"
HOVER = torch.tensor([(2.15 * 9.81 - 24.2) / 22.2, 0.0, 0.0, 0.0])


def put(env, p=(0, 0, 0), v=(0, 0, 0), q=(0, 0, 0, 1), omega=(0, 0, 0)):
    parts = (torch.tensor(part, dtype=torch.float).expand(env.num_envs, -1) for part in (p, v, q, omega))
    env.quadrotor.place(torch.ones(env.num_envs, dtype=torch.bool), State(*parts))


def hold(env, action, seconds):
    for _ in range(round(seconds / env.step_dt)):
        result = env.step(action.expand(env.num_envs, -1))
    return result


def scipy_flight(start, wrenches, dt):
    """Equation (1) on rotation matrices, sharing no code with liequad."""
    inertia = np.array([0.022, 0.022, 0.035])

    def f(_, y, wrench):
        v, r, omega = y[3:6], y[6:15].reshape(3, 3), y[15:]
        turning = (wrench[1:] - np.cross(omega, inertia * omega)) / inertia
        return np.r_[v, wrench[0] / 2.15 * r[:, 2] - [0, 0, 9.81], (r @ np.cross(np.eye(3), omega)).ravel(), turning]

    y = np.r_[start["p"], start["v"], Rotation.from_quat(start["q"]).as_matrix().ravel(), start["omega"]]
    for wrench in wrenches:
        y = solve_ivp(f, (0, dt), y, args=(wrench,), rtol=1e-10, atol=1e-12).y[:, -1]
    return y[:3]


@pytest.mark.parametrize(
    ("physics", "dt", "tolerance"),
    [("flight", 0.005, 1e-4), ("flight", 0.02, 1e-4), *((name, 0.005, 0.06) for name in BACKENDS[1:])],
)
def test_tumbling_flight_matches_scipy_in_the_first_and_the_last_env(make_env, physics, dt, tolerance):
    far = "env.scene.env_spacing=300.0" if physics == "flight" else "env.scene.env_spacing=2.0"
    env = make_env("presets=paper", f"physics={physics}", f"env.sim.dt={dt}", NOMINAL, far, *NO_CRASH, num_envs=16)
    rng = np.random.default_rng(0)
    start = {"p": [0.1, 0, -0.2], "v": [1, -2, 0.5], "q": Rotation.random(rng=rng).as_quat(), "omega": [5, -4, 3]}
    put(env, **start)
    actions = rng.uniform(-1, 1, (round(1 / dt), 4)) * [1, 0.3, 0.3, 0.3]
    for action in actions:
        env.step(torch.tensor(action, dtype=torch.float).expand(16, -1))
        assert env.scene["robot"].data.root_pos_w.torch.isfinite().all()  # Looking must cost no precision.
    expected = scipy_flight(start, actions * [22.2, 1, 1, 1] + [24.2, 0, 0, 0], dt)
    assert np.linalg.norm(env.quadrotor.state.p_w[[0, -1]].numpy() - expected, axis=1).max() < tolerance


@pytest.mark.parametrize("physics", BACKENDS)
def test_forces_frames_and_quaternions(make_env, physics):
    env = make_env(f"physics={physics}", NOMINAL, *NO_CRASH)
    robot = env.scene["robot"]
    rolled = Rotation.from_euler("x", 90, degrees=True).as_quat()

    put(env, q=rolled)
    assert np.allclose(robot.data.projected_gravity_b.torch, [0, -1, 0], atol=1e-5)  # Isaac Lab reads the same order.
    seen = env.observation_manager.compute()["policy"]
    put(env, q=-rolled)
    assert torch.allclose(env.observation_manager.compute()["policy"], seen, atol=1e-6)

    # Thrust along body z, and a second force along body y that must add to it.
    robot.permanent_wrench_composer.set_forces_and_torques_index(forces=torch.tensor([0, 4.3, 0]).repeat(8, 1, 1))
    hold(env, HOVER, 0.2)
    assert np.allclose(env.quadrotor.state.v_w, [0, -9.81 * 0.2, (2 - 9.81) * 0.2], atol=2e-3)

    # The force ends with its episode.
    env.episode_length_buf[:] = env.max_episode_length
    env.step(HOVER.expand(8, -1))
    put(env)
    hold(env, HOVER, 0.2)
    assert env.quadrotor.state.v_w.abs().max() < 2e-3


@pytest.mark.parametrize("physics", BACKENDS)
def test_randomised_mass_and_inertia_move_the_vehicle_and_do_not_drift(make_env, physics):
    env = make_env(f"physics={physics}", *NO_CRASH, num_envs=32)
    for _ in range(30):
        env.reset()
    data, gain = env.scene["robot"].data, env.quadrotor.wrench_gain
    mass, j_x = data.body_mass.torch[:, 0], data.body_inertia.torch[:, 0, 0]
    for ratio in (mass / 2.15, j_x / 0.022):
        assert 0.9 <= ratio.min() < 0.95
        assert 1.05 < ratio.max() <= 1.1
    put(env)
    env.step((HOVER + torch.tensor([0, 0.1, 0, 0])).expand(32, -1))
    torque = 0.1 * 0.23 * 11.1
    assert torch.allclose(env.quadrotor.state.v_w[:, 2], 9.81 * (gain[:, 0] * 2.15 / mass - 1) * 0.02, atol=1e-4)
    assert torch.allclose(env.quadrotor.state.omega_b[:, 0], torque * gain[:, 1] / j_x * 0.02, rtol=1e-3)


@pytest.mark.parametrize("physics", BACKENDS[:2])
def test_a_nan_world_is_reset_and_counted_and_never_reaches_the_learner(make_env, physics):
    env = make_env(f"physics={physics}", *NO_CRASH)
    velocity = torch.full((1, 6), torch.nan)
    env.scene["robot"].write_root_velocity_to_sim_index(root_velocity=velocity, env_ids=torch.tensor([2]).int())
    action = HOVER.repeat(8, 1)
    action[5, 1] = torch.nan
    logs = []
    for step in range(16):
        observations, reward, terminated, _, extras = env.step(action if step == 0 else HOVER.repeat(8, 1))
        assert terminated.nonzero()[:, 0].tolist() == ([2, 5] if step == 0 else [])
        assert all(each.isfinite().all() for each in (*observations.values(), *extras["final_obs"].values(), reward))
        logs += [extras["log"]] if "log" in extras else []
    assert logs[-1]["Metrics/divergences"] == 2
    assert all(torch.as_tensor(value).isfinite() for value in logs[-1].values())


@pytest.mark.parametrize("physics", BACKENDS[:2])
def test_the_stock_push_and_mass_events_act(make_env, physics):
    from isaaclab.envs import mdp
    from isaaclab.managers import SceneEntityCfg

    def edit(cfg):
        push = {"velocity_range": {"x": (1.0, 1.0)}}
        cfg.events.push = EventTermCfg(
            func=mdp.push_by_setting_velocity, mode="interval", interval_range_s=(0.1, 0.1), params=push
        )
        double = {"asset_cfg": SceneEntityCfg("robot"), "mass_distribution_params": (2.0, 2.0), "operation": "scale"}
        cfg.events.mass = EventTermCfg(func=mdp.randomize_rigid_body_mass, mode="reset", params=double)

    env = make_env(f"physics={physics}", NOMINAL, edit=edit)
    put(env)
    hold(env, HOVER, 0.16)
    x = env.quadrotor.state
    assert np.allclose(x.v_w, [1, 0, -9.81 / 2 * 0.16], atol=1e-3)
    assert np.allclose(x.p_w[:, 0], 0.06, atol=1e-3)


class Lift(RotorAction):
    """Pushes through the composer, as Isaac Lab's own quadcopter does."""

    def apply_actions(self):
        weight = torch.tensor([0, 0, 2.15 * 9.81]).repeat(self.num_envs, 1, 1)
        self._asset.instantaneous_wrench_composer.add_forces_and_torques_index(forces=weight)


class StepCount(MaskedReset, ManagerTermBase):
    def __init__(self, cfg, env):
        super().__init__(cfg, env)
        self.count = torch.zeros(self.num_envs, 1)

    def __call__(self, env):
        return self.count

    def advance(self):
        self.count += 1

    def restart(self, mask, drawn):
        self.count[mask] = 0


@pytest.mark.parametrize("physics", BACKENDS[:2])
def test_a_users_composer_action_and_stateful_term(make_env, physics):
    def edit(cfg):
        cfg.actions.control.class_type = Lift
        cfg.observations.policy.count = ObservationTermCfg(func=StepCount)

    timing = "env.sim.dt=0.01", "env.decimation=2", "env.episode_length_s=0.06"
    env = make_env(f"physics={physics}", NOMINAL, "env.events.start=None", *timing, edit=edit)
    for expected in (1, 2, 0, 1):
        assert env.step(torch.zeros(8, 4))[0]["policy"][0, -1] == expected
        assert env.quadrotor.state.v_w.abs().max() < 1e-5
    assert env.reset()[0]["policy"][0, -1] == 0


def test_flight_refuses_what_it_cannot_simulate(make_env):
    env = make_env()
    env.scene["robot"].set_coms_index(coms=torch.full((8, 1, 3), 0.01))
    with pytest.raises(ValueError, match="shifted centre of mass"):
        env.step(HOVER.expand(8, -1))
