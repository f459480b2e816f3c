import json

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.spatial.transform import Rotation
from typer.testing import CliRunner

from liequad.cli.main import app
from liequad.errors import UserError
from liequad.evaluation.replay import replay
from liequad.flight.vehicle import load_vehicle

STATE = "t,px,py,pz,vx,vy,vz,qx,qy,qz,qw,wx,wy,wz"
WRENCH, ROTORS = f"{STATE},thrust,tau_x,tau_y,tau_z", f"{STATE},u_1,u_2,u_3,u_4"


def write(path, header, t, states, commands):
    lines = [",".join(map(str, row)) for row in np.column_stack([t[:-1], states[:-1], commands])]
    path.write_text("\n".join([header, *lines, ",".join(map(str, [t[-1], *states[-1]])) + ",,,,"]))
    return path


def fly(path, name, header, step=0.01):
    """Logs 0.8 s of tumbling flight by SciPy's integrator, with the rotors' thrusts as part of the state."""
    vehicle, rng = load_vehicle(name), np.random.default_rng(0)
    mixer = np.array([[1, y, -x, sign * vehicle.torque_ratio] for x, y, sign in vehicle.rotors]).T
    inertia, (up, down) = np.array(vehicle.inertia), vehicle.lag

    def rate(_, x, command):
        v, q, omega, thrusts = x[3:6], x[6:10], x[10:13], x[13:] if up else command
        rotation, (thrust, *torque) = Rotation.from_quat(q), mixer @ thrusts
        v_b = rotation.inv().apply(v)
        drag = (np.array(vehicle.linear_drag) + np.array(vehicle.quadratic_drag) * np.linalg.norm(v)) * v_b
        if vehicle.rotor_drag:
            drag[:2] += vehicle.rotor_drag * np.sqrt(thrusts / vehicle.thrust_coefficient).sum() * v_b[:2]
        a = rotation.apply([0, 0, thrust] - drag) / vehicle.mass - [0, 0, 9.81]
        q_rate = np.append(q[3] * omega + np.cross(q[:3], omega), -q[:3] @ omega) / 2
        spin = (command - thrusts) / np.where(command > thrusts, up, down) if up else np.zeros(4)
        return np.concatenate([v, a, q_rate, (torque - np.cross(omega, inertia * omega)) / inertia, spin])

    t = np.concatenate([[0], rng.uniform(0.8 * step, 1.2 * step, round(0.8 / step)).cumsum()])
    commands = vehicle.weight / 4 * (1.1 + 0.3 * np.sin(9 * t[:-1, None]) + 0.03 * np.sin(20 * t[:-1, None] + range(4)))
    q = Rotation.from_rotvec([0.5, -0.3, 2.0]).as_quat()
    states = [np.concatenate([[1, 2, 3], [2, -1, 0.5], q, [1.5, -2, 1], commands[0]])]
    for i, command in enumerate(commands):
        states.append(solve_ivp(rate, t[i : i + 2], states[-1], args=(command,), rtol=1e-8, atol=1e-8).y[:, -1])
    return write(path, header, t, np.array(states)[:, :13], commands @ mixer.T if header == WRENCH else commands)


@pytest.mark.parametrize(
    ("name", "header", "step"),
    [("fdcl", WRENCH, 0.04), ("crazyflie", ROTORS, 0.01), ("hummingbird", ROTORS, 0.02), ("racer", WRENCH, 0.01)],
    ids=["wrench", "lag and linear drag", "quadratic and rotor drag", "wrench with lag"],
)
def test_the_model_matches_scipy_whole_and_in_windows(tmp_path, name, header, step):
    log = fly(tmp_path / "log.csv", name, header, step)
    for window in (5.0, 0.13):
        report = replay(log, name, window)
        assert report["max_position_error_m"] < 1e-4
        assert report["max_attitude_error_rad"] < 2e-4


def hover(path, header, command, t):
    return write(path, header, t, np.tile([0, 0, 1, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0], (len(t), 1)), [command] * len(t[1:]))


@pytest.mark.parametrize(("options", "seconds"), [([], 2.0), (["--window", "0.5"], 0.5)])
def test_a_wrong_mass_and_a_torque_show_as_their_closed_forms(tmp_path, options, seconds):
    log = hover(tmp_path / "log.csv", WRENCH, [2.0 * 9.81, 0, 0, 0.007], np.arange(101) / 50)
    report = json.loads(CliRunner().invoke(app, ["replay", str(log), "--json", *options]).stdout)
    assert report["max_position_error_m"] == pytest.approx(9.81 * (1 - 2.0 / 2.15) * seconds**2 / 2, rel=1e-4)
    assert report["max_attitude_error_rad"] == pytest.approx(0.007 / 0.035 * seconds**2 / 2, rel=1e-4)


def test_rotor_commands_are_clipped_and_counted(tmp_path):
    report = replay(hover(tmp_path / "log.csv", ROTORS, [20.0] * 4, np.arange(11) / 50), "fdcl", 5.0)
    assert report["beyond_limits_share"] == 1
    assert report["max_position_error_m"] == pytest.approx((4 * 11.6 / 2.15 - 9.81) * 0.2**2 / 2, rel=1e-4)


@pytest.mark.parametrize(
    ("header", "command", "step", "message"),
    [
        (f"{STATE},a,b,c,d", [1, 1, 1, 1], 0.01, r"needs a header with the commands"),
        (WRENCH.replace("vy", "speed"), [1, 0, 0, 0], 0.01, r"no column for vy"),
        (WRENCH.replace("qx,qy,qz,qw", "q1,q2,q3,q4"), [1, 0, 0, 0], 0.01, r"quaternion's order"),
        (WRENCH, [1, 0, np.nan, 0], 0.01, r"line 2: column 'tau_y' is empty"),
        (WRENCH, [1, 0, 0, 0], 5.0, r"line 3: 5 s since the row before"),
        (WRENCH, [1, 1e9, 2e9, 3e9], 0.01, r"diverges"),
    ],
    ids=lambda value: str(value)[-16:],
)
def test_a_faulty_log_is_refused_with_the_cause(tmp_path, header, command, step, message):
    with pytest.raises(UserError, match=rf"log\.csv.*{message}"):
        replay(hover(tmp_path / "log.csv", header, command, step * np.arange(9)), "fdcl", 5.0)
