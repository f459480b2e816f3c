import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp
from scipy.spatial.transform import Rotation

from liequad.flight import curves
from liequad.flight.flatness import flat_states, flat_wrench, needed_thrusts
from liequad.flight.references import NAMED
from liequad.flight.vehicle import SHIPPED, load_vehicle
from liequad.geometry import so3

FDCL = load_vehicle("fdcl")


def times(*values):
    return torch.tensor(values, dtype=torch.double)


@pytest.mark.parametrize("name", [name for name in NAMED if name not in ("lissajous", "splines")])
def test_each_derivative_matches_finite_differences_of_the_one_before(name):
    torch.manual_seed(0)
    before, now, after = NAMED[name](FDCL).derivatives(times(2.3 - 1e-5, 2.3, 2.3 + 1e-5)).unbind(1)
    torch.testing.assert_close((after - before)[:4] / 2e-5, now[1:], atol=1e-4, rtol=1e-5)


def test_the_figure_eight_is_the_papers():
    t, omega = 4.0, 2 * np.pi / 9
    s = 1 - 0.01 ** (t / 9)
    expected = (
        s * np.sin(2 * omega * t),
        1.5 * s * (1 - np.cos(omega * t)),
        -0.3 * (1 - np.cos(omega * t)),
        -0.349 * t * s,
    )
    assert np.allclose(curves.figure8().derivatives(times(t))[0, 0, 0], expected)


def test_the_flat_inputs_fly_the_curve_open_loop_under_scipy():
    curve = curves.from_formula(1.0, lambda t: ((3 * t).sin(), (4 * t).cos(), 0.3 * (5 * t).sin(), 2 * t * t))
    inertia = np.array([0.02, 0.025, 0.035])
    grid = torch.linspace(0, 1, 2001, dtype=torch.double)
    flat = flat_states(curve.derivatives(grid)[:, :, 0])
    wrenches = flat_wrench(flat, 2.0, torch.tensor(inertia)).numpy()

    def f(t, y):
        r, omega = y[6:15].reshape(3, 3), y[15:]
        thrust, *torque = (np.interp(t, grid.numpy(), column) for column in wrenches.T)
        turning = (torque - np.cross(omega, inertia * omega)) / inertia
        return np.r_[y[3:6], thrust / 2.0 * r[:, 2] - [0, 0, 9.81], (r @ np.cross(np.eye(3), omega)).ravel(), turning]

    def vector(row):
        p, v, q, omega = (part[row].numpy() for part in flat.state)
        return np.r_[p, v, Rotation.from_quat(q).as_matrix().ravel(), omega]

    assert so3.axis_z(flat.state.q)[:, 2].min() < 0.5
    assert np.allclose(solve_ivp(f, (0, 1), vector(0), rtol=1e-8, atol=1e-9).y[:, -1], vector(-1), atol=1e-3)


def test_flat_states_stay_finite_through_free_fall_and_upside_down():
    derivatives = torch.ones(5, 4, 4, dtype=torch.double)
    derivatives[2, :, :3] = torch.tensor([[0, 0, -9.81], [1e-9, 0, -9.81], [0, 0, -20], [9, 0, -9.81]])
    flat = flat_states(derivatives)
    assert all(part.isfinite().all() for part in (*flat.state, flat.omega_rate_d))
    assert torch.allclose(flat.state.q.norm(dim=1), torch.ones(4, dtype=torch.double))


def test_a_level_reference_only_yaws():
    derivatives = curves.figure8().derivatives(times(3.0))[:, 0, 7]
    state = flat_states(derivatives, level=True).state
    assert np.allclose(Rotation.from_quat(state.q).as_rotvec(), [0, 0, derivatives[0, 3]])
    assert np.allclose(state.omega_b, [0, 0, derivatives[1, 3]])


@pytest.mark.parametrize("name", SHIPPED)
def test_random_curves_stay_within_the_rotors_limits_and_tilt_past_60_degrees(name):
    torch.manual_seed(0)
    vehicle = load_vehicle(name)
    flat = flat_states(NAMED["random"](vehicle).derivatives(torch.linspace(0, 8, 301, dtype=torch.double)))
    thrusts = needed_thrusts(flat, vehicle)
    assert vehicle.thrust[0] < thrusts.min() < thrusts.max() < vehicle.thrust[1]
    steep = so3.axis_z(flat.state.q)[..., 2].amin(0) < 0.5
    assert steep.float().mean() > 0.03 or 4 * vehicle.thrust[1] < 2 * vehicle.weight


@pytest.mark.parametrize("tilt", [15, 30, 45, 60])
def test_banked_circles_hold_their_tilt_well_within_the_racers_thrust(tilt):
    racer = load_vehicle("racer")
    flat = flat_states(NAMED[f"banked-{tilt}"](racer).derivatives(times(0.0, 0.7, 4.1)))
    body_z = Rotation.from_quat(flat.state.q.flatten(0, 1)).apply([0, 0, 1])
    assert np.allclose(np.degrees(np.arccos(body_z[:, 2])), tilt, atol=0.01)
    assert 0 < needed_thrusts(flat, racer).min() < needed_thrusts(flat, racer).max() < racer.thrust[1] / 2
