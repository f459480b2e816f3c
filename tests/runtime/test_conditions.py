"""Lag, drag, delay, wind and noise against closed forms, on the fused step and on a stock backend."""

import math

import numpy as np
import pytest
import torch

from liequad.flight.dynamics import State
from liequad.tasks.mdp.commands import measured, tracking

BACKENDS = ["flight", "newton_mjwarp"]
MASS, WEIGHT, LEAST, MOST = 0.0434, 0.0434 * 9.81, 0.0214, 0.2
HOVER = 2 * (WEIGHT / 4 - LEAST) / (MOST - LEAST) - 1


@pytest.fixture
def at_rest(make_env):
    def make(physics, *words, vehicle="crazyflie_brushless"):
        start = "env.events.start.params.rest_fraction=1.0", "env.events.vehicle=None", "presets=act_rotors"
        fine = "env.sim.dt=0.005", "env.decimation=4"
        return make_env(f"physics={physics}", f"env.vehicle={vehicle}", *start, *fine, *words)

    return make


def hold(env, action, steps):
    for _ in range(steps):
        env.step(torch.full((env.num_envs, 4), action))
    return env.quadrotor.state


@pytest.mark.parametrize("physics", BACKENDS)
def test_rotors_follow_after_the_delay_with_their_lag_and_start_afresh(at_rest, physics):
    env = at_rest(physics, "env.conditions.delay_ms=[25,25]")
    for action, thrust, lag in ((1.0, MOST, 0.057), (-1.0, LEAST, 0.062)):
        x, t = hold(env, action, 4), 0.08 - 0.025
        expected = thrust + (WEIGHT / 4 - thrust) * math.exp(-t / lag)
        assert np.allclose(env.quadrotor.thrusts, expected, rtol=1e-5)
        climb = (4 * thrust - WEIGHT) / MASS * (t - lag * (1 - math.exp(-t / lag)))
        assert np.allclose(x.v_w[:, 2], climb, rtol=0.02)  # Drag takes one percent.
        env.episode_length_buf[:] = env.max_episode_length
        observations = env.step(torch.ones(8, 4))[0]
        assert not observations["policy"][:, 19:].any(), "Recent actions and the integral must not outlive an episode."


def test_a_delay_between_two_physics_steps_gives_the_exact_impulse(at_rest):
    env = at_rest("flight", "env.conditions.delay_ms=[0,30]", vehicle="fdcl")
    delay = env.quadrotor.conditions.delay[:, 0]
    assert 0 < delay.min() < delay.max() < 0.03
    torch.testing.assert_close(hold(env, 1.0, 3).v_w[:, 2], (46.4 / 2.15 - 9.81) * (0.06 - delay))


@pytest.mark.parametrize("physics", BACKENDS)
def test_wind_carries_a_level_vehicle_as_its_drag_says(at_rest, physics):
    env = at_rest(physics, "env.conditions.wind_m_s=[2,2]")
    wind = env.quadrotor.conditions.wind_w
    assert np.allclose(wind.norm(dim=1), 2)
    assert np.allclose(hold(env, HOVER, 25).v_w, wind * (1 - math.exp(-0.0216 / MASS * 0.5)), atol=1e-3)


def test_quadratic_and_rotor_drag(at_rest):
    env = at_rest("flight", vehicle="hummingbird")
    x = env.quadrotor.state
    env.quadrotor.place(torch.ones(8, dtype=torch.bool), State(x.p_w, torch.tensor([3.0, 0, 0]), x.q, x.omega_b))
    rotor_speed = math.sqrt(0.5 * 9.81 / 4 / 5.57e-6)
    braking = (0.005 * 3**2 + 4 * 1.19e-4 * rotor_speed * 3) / 0.5
    assert np.allclose((3 - hold(env, 2 * 0.5 * 9.81 / 50 - 1, 1).v_w[:, 0]) / 0.02, braking, rtol=0.01)


def test_noise_has_its_stated_size_and_reaches_observations_but_not_the_state(make_env):
    env = make_env("env.conditions.noise=[1,1]", num_envs=2000)
    observations = env.step(torch.zeros(2000, 4))[0]["policy"]
    seen, true = measured(env), tracking(env)
    turn = 2 * (seen.attitude() - true.attitude()).norm(dim=1).square().mean().div(3).sqrt()
    sizes = [(seen.x[i] - true.x[i]).std() for i in (0, 1, 3)]
    assert np.allclose([*sizes, turn], [0.001, 0.01, 0.02, math.radians(0.5)], rtol=0.05)
    torch.testing.assert_close(observations[:, 3:6], seen.velocity())
