import math

import numpy as np
import pytest
import torch

from liequad.errors import UserError
from liequad.evaluation.check import check
from liequad.flight.racing.course import Course
from liequad.flight.racing.files import load_track
from liequad.flight.vehicle import load_vehicle
from liequad.geometry import so3

OWN = """
start: {position: [0, 0, 1], yaw_deg: 90}
gates:
  - {name: Low, position: [2, 0, 1], yaw_deg: 30, width: 0.8, height: 0.5}
  - {position: [2, 3, 1.5], yaw_deg: 120, width: 0.6}
poles:
  - {position: [1, 1], height: 2}
order: [low, 2, -Low]
"""
LSY = """
[env.track]
gate_order = [1, 2, -1]
[[env.track.gates]]
pos = [2, 0, 1]
rpy = [0, 0, 0.5235988]
[[env.track.gates]]
pos = [2, 3, 1.5]
rpy = [0, 0, 2.0943951]
[[env.track.obstacles]]
pos = [1, 1, 2]
[[env.track.drones]]
pos = [0, 0, 0.01]
rpy = [0, 0, 1.5707963]
[env.track.safety_limits]
pos_limit_low = [-4, -4, -1e-3]
pos_limit_high = [4, 4, 3]
"""
TOGT = """
initState: {pos: [0, 0, 1], rot: [0.7071068, 0, 0, 0.7071068]}
endState: {pos: [0, 0, 1]}
orders: ['Low', 'Gate2', 'Back']
Low: {type: 'RectanglePrisma', position: [2, 0, 1], rpy: [0, -90, 30], width: 0.8, height: 0.5, marginW: 0.1}
Gate2: {type: 'RectanglePrisma', position: [2, 3, 1.5], rpy: [0, -90, 120], width: 0.6, height: 0.6, length: 0}
Back: {type: 'RectanglePrisma', position: [2, 0, 1], rpy: [0, 90, 30], width: 0.8, height: 0.5}
"""
FILES = {"own.yaml": OWN, "lsy.toml": LSY, "togt.yaml": TOGT}


def saved(folder, name, old="", new=""):
    assert old in FILES[name]
    (folder / name).write_text(FILES[name].replace(old, new), encoding="utf-8")
    return str(folder / name)


def passages(track, vehicle="crazyflie"):
    return Course(track, load_vehicle(vehicle), 0.02).gate(torch.tensor(0), torch.arange(len(track.passages)))


def headings(*radians):
    return [[math.cos(angle), math.sin(angle), 0] for angle in radians]


@pytest.mark.parametrize("name", FILES)
def test_each_format_gives_the_same_passages(tmp_path, name):
    track = load_track(saved(tmp_path, name))
    gates = passages(track)
    assert np.allclose(gates.p_w, [[2, 0, 1], [2, 3, 1.5], [2, 0, 1]])
    assert np.allclose(so3.axis_x(gates.q), headings(*np.radians([30, 120, 210])), atol=1e-6)
    assert np.allclose(so3.axis_z(gates.q)[:, 2].abs(), 1), "The height is upright."
    sizes = [0.4, 0.4, 0.16] if name == "lsy.toml" else [0.8, 0.5, 0.1]
    assert np.allclose([*(2 * gates.half[0]), *gates.frame[0]], sizes)
    assert track.start.yaw_deg == pytest.approx(90, abs=1e-4)
    assert np.allclose(track.pole_rows(), np.array([[1, 1, 2, 0.015]])[: name != "togt.yaml"])
    assert load_track(track.model_dump(mode="json")) == track


def test_a_heading_with_a_leading_zero_is_decimal(tmp_path):
    assert load_track(saved(tmp_path, "own.yaml", "yaw_deg: 30", "yaw_deg: 030")).gates[0].yaw_deg == 30


def test_the_shipped_tracks_face_the_way_their_sources_say():
    along_y = headings(*(yaw + math.pi / 2 for yaw in (2.35, -0.78, 0, 3.14)))
    assert np.allclose(so3.axis_x(passages(load_track("primer")).q), along_y, atol=1e-4)
    along_yaw = headings(*np.radians([0, -20, -130, 180, 0, 70, 200]))
    assert np.allclose(so3.axis_x(passages(load_track("uzh"), "racer").q), along_yaw, atol=1e-4)


def test_check_tells_tracks_from_vehicles(tmp_path):
    report = check(saved(tmp_path, "lsy.toml"))
    assert report["passages"][2] == "gate 1 at (2.0, 0.0, 1.0) along (-0.87, -0.5, 0.0)"
    assert report["start_m"] == pytest.approx([0, 0, 3 * 0.046])
    assert check(saved(tmp_path, "togt.yaml"))["gates"] == 3
    assert check("uzh", "fdcl")["least_clearance_m"] == pytest.approx(1.2 - 1.5 * 0.23)
    assert "thrust_to_weight" in check("racer")


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("own.yaml", OWN[OWN.index("gates") :], "", "has no gates"),
        ("lsy.toml", "env.track.gates", "env.track.hoops", "has no gates"),
        ("togt.yaml", "'Low', 'Gate2', 'Back'", "", "has no gates"),
        ("own.yaml", "width: 0.6", "width: 0.13", r"gate 2 of own, .* narrower than crazyflie, a sphere 0.138 m"),
        ("togt.yaml", "height: 0.6", "height: 0.1", "gate 'Gate2' of togt, .* narrower"),
        ("own.yaml", "[2, 3, 1.5]", "[2, 3, -1.5]", "gate 2 is below the floor"),
        ("lsy.toml", "[2, 3, 1.5]", "[2, 3, -0.1]", "gate 2 is below the floor"),
        ("own.yaml", "1.5], yaw_deg: 120, width: 0.6", "0], yaw_deg: 0, width: 0.2", "gate 2 .* below the floor"),
        ("own.yaml", "-Low]", "High]", "names gate 'High', which is missing. The gates are Low, 2"),
        ("lsy.toml", "2, -1]", "-3]", "names gate '3', which is missing"),
        ("togt.yaml", "'Back']", "'Gate9']", "names gate 'Gate9', which is missing"),
        ("own.yaml", "width: 0.6", "widht: 0.6", "gate 2: .*Did you mean 'width'"),
        ("own.yaml", "order:", "orders:", "Unknown key 'orders'. Did you mean 'order'"),
        ("own.yaml", "width: 0.8", "width: .nan", "gate 'Low': width"),
        ("own.yaml", "{position: [2, 3", "{name: low, position: [2, 3", "gate 'Low' is given twice"),
        ("own.yaml", "[1, 1]", "[0, 0.05]", "start of own touches pole 1"),
        ("own.yaml", "[1, 1]", "[0.14, 0.14]", "within 0.1 m .* some touch pole 1"),
        ("lsy.toml", "[-4, -4,", "[-4, 0,", "within 0.1 m .* some are outside the bounds"),
        ("own.yaml", "[low, 2, -Low]", str([1, 2] * 126), "order: .*at most 250"),
        ("lsy.toml", "[2, 3, 1.5]", "[2, 5, 1.5]", "gate 2, .* outside the bounds"),
        ("lsy.toml", "2.0943951", "120", "gate 2 .* radians"),
        ("lsy.toml", "track.drones", "track.drone", "no start"),
        ("lsy.toml", "pos = [1, 1, 2]", "pos = [1, 1, 2", "cannot be read as TOML"),
        ("togt.yaml", "Gate2: {type: 'RectanglePrisma'", "Gate2: {type: 'SingleBall'", "'Gate2' is a SingleBall"),
        ("togt.yaml", "length: 0", "length: 16", "'Gate2' is a tunnel"),
    ],
)
def test_a_bad_track_gets_a_message_that_names_the_gate(tmp_path, name, old, new, message):
    with pytest.raises(UserError, match=message):
        check(saved(tmp_path, name, old, new))
