import json
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from scipy.integrate import solve_ivp
from scipy.spatial.transform import Rotation
from typer.testing import CliRunner

from liequad.cli.main import app
from liequad.errors import UserError
from liequad.evaluation import identification
from liequad.evaluation.fit import fit
from liequad.evaluation.replay import replay
from liequad.flight.curves import from_formula
from liequad.flight.flatness import flat_states, needed_thrusts
from liequad.flight.vehicle import load_vehicle

STATE = "t,px,py,pz,vx,vy,vz,qx,qy,qz,qw,wx,wy,wz"


def write(path, commands, rows):
    np.savetxt(path, rows, delimiter=",", header=f"{STATE},{commands}", comments="")
    return path


def changed(path, name, **changes):
    path.write_text(yaml.safe_dump(load_vehicle(name).model_dump(mode="json") | changes))
    return str(path)


def hovering(path, thrust, seconds=3.0):
    """At rest but for sensor noise."""
    t = np.arange(0, seconds, 0.01)
    rows = np.column_stack([t, np.tile([*[0] * 9, 1, 0, 0, 0, thrust, 0, 0, 0], (len(t), 1))])
    rows[:, [4, 5, 6, 11, 12, 13]] += np.random.default_rng(0).normal(0, 0.01, (len(t), 6))
    return write(path, "thrust,tau_x,tau_y,tau_z", rows)


@pytest.fixture(scope="module")
def tumbling(tmp_path_factory):
    """2 s of `crazyflie_brushless` by SciPy's integrator, with rotors that give 0.8 of their commands."""
    vehicle, rng = load_vehicle("crazyflie_brushless"), np.random.default_rng(0)
    mixer = np.array([[1, y, -x, sign * vehicle.torque_ratio] for x, y, sign in vehicle.rotors]).T
    inertia = np.array(vehicle.inertia)

    def rate(_, x, command):
        v, q, omega, thrusts = x[3:6], x[6:10], x[10:13], x[13:]
        rotation, (thrust, *torque) = Rotation.from_quat(q), 0.8 * mixer @ thrusts
        a = rotation.apply([0, 0, thrust] - rotation.inv().apply(v) * vehicle.linear_drag) / vehicle.mass - [0, 0, 9.81]
        q_rate = np.append(q[3] * omega + np.cross(q[:3], omega), -q[:3] @ omega) / 2
        spin = (command - thrusts) / np.where(command > thrusts, *vehicle.lag)
        return np.concatenate([v, a, q_rate, (torque - np.cross(omega, inertia * omega)) / inertia, spin])

    commands = rng.uniform(0.09, 0.15, (34, 4)).repeat(6, axis=0)
    x, t, rows = np.array([0, 0, 0, 2, -2, 1, 0, 0, 0, 1, 0, 0, 0, *commands[0]]), 0.0, []
    for command, step in zip(commands, rng.uniform(0.008, 0.012, len(commands)), strict=True):
        rows.append([t, *x[:13], *command])
        x, t = solve_ivp(rate, (0, step), x, args=(command,), rtol=1e-7, atol=1e-9).y[:, -1], t + step
    return write(tmp_path_factory.mktemp("fit") / "log.csv", "u1,u2,u3,u4", rows)


def test_a_guess_with_no_lag_or_drag_becomes_the_vehicle_that_flew(tumbling, tmp_path):
    truth, out = load_vehicle("crazyflie_brushless"), tmp_path / "new" / "mine.yaml"
    guess = changed(tmp_path / "guess.yaml", truth.name, inertia=[4e-5, 2e-5, 4e-5], lag=[0, 0], linear_drag=[0, 0, 0])
    report = json.loads(
        CliRunner().invoke(app, ["fit", str(tumbling), "--vehicle", guess, "--out", out, "--json"]).stdout
    )
    fitted = load_vehicle(out)
    assert report["undetermined"] == []
    for name in ("inertia", "lag", "linear_drag"):
        assert getattr(fitted, name) == tuple(report["parameters"][name])
    assert fitted.inertia + fitted.linear_drag == pytest.approx(truth.inertia + truth.linear_drag, rel=0.02)
    assert fitted.lag == pytest.approx([sum(truth.lag) / 2] * 2, rel=0.02)
    assert (fitted.thrust_scale, *fitted.thrust) == pytest.approx([0.8, 0.8 * 0.0214, 0.8 * 0.2], rel=0.005)
    before, after = (replay(tumbling, str(each), 0.5)["max_position_error_m"] for each in (guess, out))
    assert after < before / 20

    fit(tumbling, str(out), out, force=True)
    assert load_vehicle(out).thrust == pytest.approx(fitted.thrust, rel=1e-3), "the scale is applied once"


def test_rotorpy_hummingbird_is_recovered_from_a_noisy_log(tmp_path):
    pytest.importorskip("rotorpy")
    trial = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "benchmark_fit.py"))["trial"]
    _, errors = trial(tmp_path, seed=0, seconds=10.0)
    assert np.abs(np.concatenate(list(errors.values()))).max() < 0.1


def test_a_hover_determines_the_thrust_scale_alone(tmp_path):
    guess = load_vehicle("crazyflie_brushless")
    curved = changed(tmp_path / "guess.yaml", guess.name, command_curve=[[0.0214, 9000], [0.2, 60000]])
    report = fit(hovering(tmp_path / "log.csv", guess.weight / 0.9), curved, tmp_path / "out.yaml")
    fitted = load_vehicle(tmp_path / "out.yaml")
    assert fitted.thrust_scale == pytest.approx(0.9, rel=0.005)
    assert fitted.command_curve[-1] == pytest.approx((0.9 * 0.2, 60000), rel=0.005)
    assert {name.partition(".")[0] for name in report["undetermined"]} == {"inertia", "lag", "linear_drag"}
    assert (fitted.inertia, fitted.lag, fitted.linear_drag) == (guess.inertia, guess.lag, guess.linear_drag)
    assert "inertia.x" in (tmp_path / "out.yaml").read_text().splitlines()[0]


def test_a_short_manoeuvre_in_a_long_hover_still_counts(tmp_path, monkeypatch):
    def formula(t):
        bump = (-(((t - 77.7) / 1.0) ** 2)).exp()
        return 0.02 * bump * (7 * t).sin(), 0.02 * bump * (8 * t).cos(), 0 * t, 0.05 * bump * (6 * t).sin()

    truth, t = load_vehicle("fdcl"), torch.arange(20_000, dtype=torch.double) / 100
    now, midway = (flat_states(from_formula(200, formula).derivatives(each)[:, :, 0]) for each in (t, t + 0.005))
    rows = np.column_stack([t, *now.state, needed_thrusts(midway, truth)])
    rows[:, [4, 5, 6, 11, 12, 13]] += np.random.default_rng(0).normal(0, 0.01, (len(t), 6))
    guess = changed(tmp_path / "guess.yaml", "fdcl", inertia=[1.3 * each for each in truth.inertia])
    monkeypatch.setattr(identification, "MAX_ROWS", 2_500)
    report = fit(write(tmp_path / "log.csv", "u1,u2,u3,u4", rows), guess, tmp_path / "out.yaml")
    assert report["parameters"]["inertia"] == pytest.approx(truth.inertia, rel=0.05)
    assert any(note.startswith("The fit took") for note in report["notes"])


def test_rotors_in_the_wrong_order_give_no_inertia(tumbling, tmp_path):
    (tmp_path / "log.csv").write_text(tumbling.read_text().replace("u1,u2,u3,u4", "u2,u3,u4,u1"))
    report = fit(tmp_path / "log.csv", "crazyflie_brushless", tmp_path / "out.yaml")
    assert {"inertia.x", "inertia.y", "inertia.z"} <= set(report["undetermined"])
    assert "rotor order" in report["notes"][-1]


@pytest.mark.parametrize(
    ("thrust", "seconds", "out", "message"),
    [
        (21.0, 3.0, "kept.yaml", "exists. Give another --out, or --force"),
        (21.0, 3.0, "out.csv", "ends in .yaml"),
        (21.0, 0.3, "out.yaml", "too few to fit"),
        (60.0, 3.0, "out.yaml", "cannot hover.*trusts the mass"),
        (0.0, 3.0, "out.yaml", "determines none"),
        (65535.0, 3.0, "out.yaml", "too large"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(tmp_path, thrust, seconds, out, message):
    (tmp_path / "kept.yaml").write_text("mine")
    with pytest.raises(UserError, match=message):
        fit(hovering(tmp_path / "log.csv", thrust, seconds), "fdcl", tmp_path / out)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["kept.yaml", "log.csv"]
    assert (tmp_path / "kept.yaml").read_text() == "mine"
