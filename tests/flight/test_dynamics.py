import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from liequad.flight.dynamics import State, derivative, runge_kutta
from liequad.flight.tracking import LieError, heading_error
from liequad.geometry import so3

GRAVITY = torch.tensor([0.0, 0.0, -9.81], dtype=torch.double)
MASS, INERTIA = torch.tensor(2.15, dtype=torch.double), torch.tensor([0.022, 0.025, 0.035], dtype=torch.double)
seeded = settings(max_examples=25, deadline=None, derandomize=True)
seeds = st.integers(0, 2**31)


def random_state(rng):
    p, v, omega = torch.tensor(rng.normal(size=(3, 3)))
    return State(p, v, torch.tensor(Rotation.random(rng=rng).as_quat()), 3 * omega)


def matrix(q):
    return Rotation.from_quat(q).as_matrix()


def hat(v):
    return np.cross(np.eye(3), np.asarray(v))


def errors(x, d):
    error = LieError(x, d)
    return error.position().numpy(), error.velocity().numpy(), matrix(error.attitude()), error.rate().numpy()


@seeded
@given(seeds)
def test_quaternion_maths_matches_scipy(seed):
    rng = np.random.default_rng(seed)
    a, b = random_state(rng), random_state(rng)
    angles = rng.uniform(-3, 3, 3)
    assert np.allclose(matrix(so3.multiply(a.q, b.q)), matrix(a.q) @ matrix(b.q))
    assert np.allclose(so3.rotate(a.q, a.v_w), matrix(a.q) @ a.v_w.numpy())
    assert np.allclose(so3.unrotate(a.q, a.v_w), matrix(a.q).T @ a.v_w.numpy())
    assert np.allclose(so3.columns(a.q), matrix(a.q).T.flatten())
    assert np.allclose(matrix(so3.from_euler(torch.tensor(angles))), Rotation.from_euler("xyz", angles).as_matrix())


@seeded
@given(seeds)
def test_lie_errors_do_not_change_when_the_world_turns_and_moves(seed):
    rng = np.random.default_rng(seed)
    x, d, turn, shift = random_state(rng), random_state(rng), Rotation.random(rng=rng), rng.normal(size=3)

    def moved(s):
        q = (turn * Rotation.from_quat(s.q)).as_quat()
        return State(*map(torch.tensor, (turn.apply(s.p_w) + shift, turn.apply(s.v_w), -q)), s.omega_b)

    for before, after in zip(errors(x, d), errors(moved(x), moved(d)), strict=True):
        assert np.allclose(before, after)
    assert np.allclose(heading_error(x, d), heading_error(moved(x), moved(d)))


@seeded
@given(seeds)
def test_error_dynamics_of_equation_5_match_finite_differences(seed):
    rng = np.random.default_rng(seed)
    x, d = random_state(rng), random_state(rng)
    u, u_d = torch.tensor(rng.normal(size=(2, 4)) * [10, 0.3, 0.3, 0.3])
    f, f_d = (lambda s, wrench=wrench: derivative(s, wrench, MASS, INERTIA, GRAVITY) for wrench in (u, u_d))
    ahead, behind = (errors(runge_kutta(f, x, h), runge_kutta(f_d, d, h)) for h in (1e-5, -1e-5))

    e_p, e_v, e_r, e_omega = errors(x, d)
    e3, omega_d = np.eye(3)[2], d.omega_b.numpy()
    expected = (
        -hat(omega_d) @ e_p + e_v,
        -hat(omega_d) @ e_v + float(u[0] / MASS) * e_r @ e3 - float(u_d[0] / MASS) * e3,
        e_r @ hat(e_omega),
        f(x).omega_b.numpy() + hat(e_omega) @ e_r.T @ omega_d - e_r.T @ f_d(d).omega_b.numpy(),
    )
    for a, b, rate in zip(ahead, behind, expected, strict=True):
        assert np.allclose((a - b) / 2e-5, rate, atol=1e-5)


@pytest.mark.parametrize("degrees", [-170, -25, 0, 90])
def test_heading_error_is_yaw_minus_desired_yaw(degrees):
    zero = torch.zeros(3)
    x, d = (State(zero, zero, so3.from_yaw(torch.tensor(1.0 + np.radians(a))), zero) for a in (degrees, 0))
    assert np.degrees(heading_error(x, d).item()) == pytest.approx(degrees, abs=1e-4)
