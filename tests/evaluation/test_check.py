import json
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from liequad.evaluation.check import check
from liequad.flight.vehicle import SHIPPED

G = 9.81
T = np.arange(601) / 100


@pytest.fixture
def write(tmp_path):
    def trajectory(x=0.0, y=0.0, z=0.0, yaw=0.0):
        rows = np.column_stack(np.broadcast_arrays(T, x, y, z, yaw))
        np.savetxt(tmp_path / "path.csv", rows, delimiter=",", header="t,x,y,z,yaw", comments="")
        return str(tmp_path / "path.csv")

    return trajectory


def bump(width):
    """Its second derivative is −2/width² at 3 s, and at most 0.89/width² elsewhere."""
    return np.exp(-np.square((T - 3) / width))


def test_a_circle_gives_its_closed_form_figures_and_suits_only_the_stronger_vehicle(write):
    file = write(x=6 * np.cos(1.5 * T), y=6 * np.sin(1.5 * T))
    report = check(file, "racer")
    assert report["duration_s"] == 6
    assert report["peak_speed_m_s"] == pytest.approx(9, rel=1e-4)
    assert report["peak_thrust_to_weight"] == pytest.approx(math.hypot(13.5, G) / G, rel=1e-4)
    assert report["peak_tilt_deg"] == pytest.approx(math.degrees(math.atan2(13.5, G)), rel=1e-4)
    assert (report["feasible"], report["reason"], report["first_infeasible_s"]) == (True, None, None)

    report = check(file, "crazyflie")
    assert (report["feasible"], report["feasible_but_for_yaw"], report["infeasible_share"]) == (False, False, 1)
    assert "with drag, and the rotors give at most 1.49" in report["reason"]


def test_too_much_thrust_is_placed_in_time_and_in_the_files_own_coordinates(write):
    report = check(write(x=5000.0, z=-2 * bump(0.5)), "fdcl")
    assert report["origin_shift_m"] == pytest.approx([5000, 0, 0])
    assert f"At 3.00 s, at (5000.00, 0.00, -2.00) m, it needs a thrust of {1 + 16 / G:.2f} times" in report["reason"]
    u = (np.arange(6000) / 1000 - 3) / 0.5
    too_much = 2.15 * (G + 16 * (1 - 2 * u * u) * np.exp(-u * u)) > 4 * 11.6
    assert report["first_infeasible_s"] == pytest.approx(too_much.argmax() / 1000, abs=0.01)


@pytest.mark.parametrize(
    ("path", "vehicle", "reason"),
    [
        ({"z": 2 * bump(0.5)}, "racer", "At 3.00 s, at (0.00, 0.00, 2.00) m, it falls too fast"),
        ({"x": 0.002 * np.sin(30 * T)}, "fdcl", "tilting that fast"),
        ({"x": 1.0 * (T > 2.995)}, "racer", "the position jumps: line 30"),
        ({"yaw": 1.0 * (T > 2.995)}, "racer", "the yaw jumps: line 30"),
    ],
)
def test_each_cause_is_named(write, path, vehicle, reason):
    report = check(write(**path), vehicle)
    assert not report["feasible"]
    assert reason in report["reason"]
    assert report["feasible_but_for_yaw"] == ("yaw" in path)


@pytest.mark.parametrize("share", [0.95, 1.05])
def test_yaw_alone_fails_where_a_rotor_would_drop_below_its_least(write, share):
    limit = 0.0135 * (2.15 * G - 4 * 0.5) / 0.035
    report = check(write(yaw=share * limit / 4 * np.sin(2 * T)), "fdcl")
    assert report["feasible"] == (share < 1)
    assert report["feasible_but_for_yaw"] == str(report["reason"]).startswith("Only the yaw") == (share > 1)


def test_a_vehicle_file_is_summarised():
    report = check(str(SHIPPED["fdcl"]), "racer")
    assert report["thrust_to_weight"] == pytest.approx(2.2, abs=0.005)
    assert report["max_roll_acceleration_rad_s2"] == pytest.approx(0.23 * (11.6 - 0.5) / 0.022)


def test_the_command_prints_json_without_isaac_lab_and_a_fault_without_a_traceback(write):
    command = [sys.executable, "-X", "importtime", Path(sys.executable).with_name("liequad"), "check"]
    file = write(x=T)
    done = subprocess.run([*command, file, "--json"], capture_output=True, text=True, check=True)
    assert json.loads(done.stdout) == pytest.approx(check(file, "fdcl"))
    assert "isaaclab" not in done.stderr

    failed = subprocess.run([*command, file, "--vehicle", "racr"], capture_output=True, text=True, check=False)
    assert (failed.returncode, failed.stdout) == (1, "")
    assert "Did you mean 'racer'" in failed.stderr
    assert "Traceback" not in failed.stderr
