import os

import numpy as np
import pytest
import torch
from scipy.interpolate import make_interp_spline
from scipy.signal import lfilter
from scipy.spatial.transform import Rotation

from liequad.errors import UserError
from liequad.flight.files import tables
from liequad.flight.files.trajectories import read_trajectory
from liequad.flight.references import ReferenceTable, find_reference
from liequad.flight.vehicle import load_vehicle

RATES, SIZES = np.array([1.5, 3.0, 1.0, 0.8]), np.array([1.0, 0.5, 0.3, 4.0])
T = np.arange(601) / 100


def truth(t, order=0):
    return SIZES * RATES**order * np.sin(RATES * t[:, None] + order * np.pi / 2)


def text(header, *columns, digits=12, separator=","):
    rows = (separator.join(f"{value:.{digits}f}" for value in row) for row in np.column_stack(columns))
    return "\n".join([header, *rows]) + "\n"


CLEAN = text("t,x,y,z,yaw", T, truth(T), digits=6)


@pytest.fixture
def read(tmp_path):
    def write_and_read(content):
        path = tmp_path / f"path{len(list(tmp_path.iterdir()))}.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_trajectory(path)

    return write_and_read


def sample(curve, t=T):
    return curve.derivatives(torch.from_numpy(t))[:, :, 0].numpy()


def relative_errors(curve, t=T):
    """Of position and its four derivatives, as RMS."""
    exact = np.stack([truth(t, order) for order in range(5)])[..., :3]
    return np.sqrt(np.square(sample(curve, t)[..., :3] - exact).mean((1, 2)) / np.square(exact).mean((1, 2)))


def test_clean_samples_keep_their_derivatives_and_wrapped_yaw_is_unwrapped(read):
    values = truth(T)
    values[:, 3] = np.angle(np.exp(1j * values[:, 3]))
    curve = read(text("t,x,y,z,yaw", T + 7, values))
    assert curve.duration == pytest.approx(6)
    assert curve.derivatives(torch.from_numpy(T)).shape == (5, 601, 1, 4)
    assert (relative_errors(curve) < [1e-9, 1e-7, 1e-5, 1e-3, 1e-2]).all()
    np.testing.assert_allclose(sample(curve)[0], truth(T), atol=1e-8)


@pytest.mark.parametrize("fault", ["white", "correlated", "rounded", "gap"])
def test_noisy_uneven_samples_give_usable_jerk_and_snap(read, fault):
    rng = np.random.default_rng(0)
    t = np.concatenate([[0], rng.uniform(0.005, 0.015, 1200).cumsum()])
    t = t[(t < 5) | (t > 5.4)] if fault == "gap" else t
    noise = rng.normal(0, 0.002, (len(t), 3))
    noise = lfilter([0.44], [1, -0.9], noise, axis=0) if fault == "correlated" else noise
    p = truth(t)[:, :3].round(2) if fault == "rounded" else truth(t)[:, :3] + noise
    curve = read(text("t,x,y,z", t, p))
    assert (relative_errors(curve, np.linspace(0, t[-1], 999)) < [0.005, 0.01, 0.06, 0.2, 0.5]).all()
    assert curve.path_jump is None


def test_a_long_file_keeps_its_one_fast_manoeuvre(read):
    t = np.arange(50_000) / 100
    burst = 0.05 * np.exp(-np.square(t - 450)) * np.sin(20 * t)
    curve = read(text("t,x,y,z", t, burst, np.sin(t / 5), 0 * t, digits=5))
    np.testing.assert_allclose(sample(curve, t)[0, :, 0], burst, atol=1e-4)


def test_sparse_waypoints_are_passed_through(read):
    t, p = np.arange(12.0), np.random.default_rng(0).uniform(-1, 1, (12, 3))
    np.testing.assert_allclose(sample(read(text("t,x,y,z", t, p)), t)[0, :, :3], p, atol=1e-9)


@pytest.mark.parametrize("style", ["tum", "tum without header", "uzh-rpg"])
def test_yaw_from_a_quaternion_is_the_turn_before_the_shortest_tilt(read, style):
    values = truth(T)
    tilt = Rotation.from_rotvec(1.4 * np.column_stack([np.cos(T), np.sin(T), 0 * T]))
    q = (tilt * Rotation.from_rotvec(values[:, 3:] * [0, 0, 1])).as_quat()
    q[200:400] *= -1
    if style == "uzh-rpg":
        content = text("t,p_x,p_y,p_z,q_w,q_x,q_y,q_z,v_x", T, values[:, :3], np.roll(q, 1, axis=1), 0 * T)
    else:
        header = "# ground truth" + "\n# timestamp tx ty tz qx qy qz qw" * (style == "tum")
        content = text(header, T + 1305031098.6659, values[:, :3], q, separator=" ")
    np.testing.assert_allclose(sample(read(content))[0], values, atol=1e-7)


POLYNOMIAL_HEADER = "duration," + "".join(f"{axis}^{power}," for axis in ("x", "y", "z", "yaw") for power in range(8))


def test_crazyswarm_polynomials_are_exact(read):
    knots = np.linspace(0, 6, 9)
    spline = make_interp_spline(knots, truth(knots), k=7)
    starts = np.array([0.0, 1.1, 3.0, 4.5])
    c = np.stack([spline(starts, power) / np.prod(range(1, power + 1)) for power in range(8)], axis=2)
    c[2:, 3, 0] -= 2 * np.pi
    curve = read(text(POLYNOMIAL_HEADER, np.diff(starts, append=6), c.reshape(4, 32)).replace("\n", ",\n"))
    assert (curve.duration, curve.path_jump, curve.yaw_jump) == (pytest.approx(6), None, None)
    np.testing.assert_allclose(sample(curve), [spline(T, order) for order in range(5)], atol=1e-8)


def test_segments_that_do_not_join_are_noted(read):
    c = np.zeros((2, 32))
    c[0, 1], c[1, 0] = 2.0, 3.0
    jump = read(text(POLYNOMIAL_HEADER, [1.5, 1.0], c)).path_jump
    assert jump == (1.5, "the velocity jumps by 2 m/s at line 3")


ROUNDED = truth(T).round(6)
SAVED = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned with spaces": CLEAN.replace(",", "   ").replace("\n", "\n  "),
    "quoted": "\n".join('"' + line.replace(",", '","') + '"' for line in CLEAN.splitlines()),
    "upper case and reordered": text("YAW, Z, Y, X, Time", ROUNDED[:, ::-1], T, digits=6, separator=", "),
    "byte-order mark and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "blank rows": CLEAN.replace("\n", "\n\n,,,,\n"),
    "title and comments": "Flight 3, Zürich, 2024\n# t is in s\n".encode("latin-1") + CLEAN.encode() + b"# end",
    "repeated header and row": CLEAN + "t,x,y,z,yaw\n" + CLEAN.splitlines()[-1],
    "no header": CLEAN.partition("\n")[2],
    "other columns": CLEAN.replace("\n", ",note\n"),
    "epoch seconds": text("t,x,y,z,yaw", T + 1.7e9, ROUNDED, digits=6),
    "epoch nanoseconds": text("t,x,y,z,yaw", 1e9 * T + 1.7e18, ROUNDED, digits=6),
    "row of units": text("t,x,y,z,yaw\nms,cm,cm,cm,rad", 1e3 * T, ROUNDED * [100, 100, 100, 1]),
    "units": text("t [ms],x (mm),y_mm,z [mm],yaw_deg", 1e3 * T, ROUNDED * [1e3, 1e3, 1e3, 180 / np.pi]),
}


@pytest.mark.parametrize("style", SAVED)
def test_a_file_as_people_save_it_gives_the_same_curve(read, style):
    np.testing.assert_allclose(sample(read(SAVED[style])), sample(read(CLEAN)), atol=1e-4)


ROWS = "0,0,0,1\n1,1,0,1\n2,2,0,1\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"Title\nt,x,y,z\n\n{ROWS}# note\n1.5,0,0,1", r"line 8: time runs backwards, from 2 to 1.5"),
        (f"t,x,y,z\n{ROWS}2,0,0,1", r"line 5: time stands still"),
        (f"t,x,Y,z\n{ROWS}3,0,,1", r"line 5: column 'Y' is empty"),
        (f"t,x,y,z\n-1,,,\n{ROWS}", r"line 2: column 'x' is empty"),
        (f"t,x,y,z\n{ROWS}3,one,0,1", r"line 5: column 'x' holds 'one'"),
        (f"t,x,y,z\n{ROWS}#DIV/0!,0,0,1\n", r"line 5: column 't' holds 'DIV/0!'"),
        (f"t,x,y,z\n{ROWS}3,inf,0,1", r"line 5: column 'x' holds 'inf'"),
        (f"\nt,x,y,z\n\n{ROWS}3,0,5,0,1", r"Expected 4 fields in line 7, saw 5"),
        (f"t,x,y,height\n{ROWS}", r"no column for z. Found: t, x, y, height"),
        (f"a,b,c,d\n{ROWS}", r"no column for t"),
        (f"t,x,y,z,px\n{ROWS}", r"columns 'x' and 'px' both give x"),
        (f"t,x [ft],y,z\n{ROWS}", r"'x \[ft\]' has an unknown unit"),
        (f"t,x,y,z\n{ROWS}1e6,0,0,1", r"lasts 1e\+06 s"),
        ("t,x,y,z,q0,q1,q2,q3\n" + ROWS.replace("\n", ",1,0,0,0\n"), r"quaternion's order"),
        (ROWS.replace("\n", ",1,0,0,0\n"), r"quaternion's order"),
        ("t,x,y,z,qx,qy,qz,qw\n" + ROWS.replace("\n", ",0,0,0,0\n"), r"line 2: the quaternion has length 0"),
        ("t,x,y,z,yaw\n0,0,0,0,0\n1,0,0,0,90\n2,0,0,0,180", r"line 3: .* in degrees"),
        (text(POLYNOMIAL_HEADER, [1, -1], np.zeros((2, 32))), r"line 3: a segment's duration must be positive"),
        (f"t,x,y,z\n{ROWS}62,0,0,1", r"line 5: follows a gap of 60 s"),
        ("t,x,y,z\n0,0,0,1", r"at least 3 rows"),
        ("t,x,y,z\n", r"no rows of numbers"),
        ("", r"no rows of numbers"),
        (b"PK\x03\x04\x14\x00\x00\x00", r"not a text file"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_faulty_file_is_refused_with_its_name_line_and_cause(read, content, message):
    with pytest.raises(UserError, match=rf"path0\.csv.*{message}"):
        read(content)


def test_a_file_over_the_size_limit_is_refused(tmp_path):
    path = tmp_path / "huge.csv"
    path.touch()
    os.truncate(path, tables.MAX_BYTES + 1)
    with pytest.raises(UserError, match="larger than the limit"):
        read_trajectory(path)


@pytest.mark.parametrize(("offset", "kept"), [([465_000, 5_250_000, 400], 0), ([30, -20, 5], 1)])
def test_only_far_positions_are_moved_to_survive_the_float32_table(tmp_path, offset, kept):
    (tmp_path / "path.csv").write_text(text("t,x,y,z", T, truth(T)[:, :3] + offset))
    table = ReferenceTable(find_reference(str(tmp_path / "path.csv"))(load_vehicle("fdcl")), dt=0.01)
    np.testing.assert_allclose(table[torch.arange(601)].state.p_w, truth(T)[:, :3] + kept * np.array(offset), atol=1e-5)


def test_a_file_is_read_again_only_once_it_changes(tmp_path):
    path = tmp_path / "path.csv"
    path.write_text(ROWS)
    assert read_trajectory(path) is read_trajectory(path)
    path.write_text(ROWS + "3,3,0,1")
    assert read_trajectory(path).duration == 3
