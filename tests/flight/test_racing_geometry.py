"""Contact and passage against an oracle that samples each segment densely, with SciPy's rotations."""

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from liequad.errors import UserError
from liequad.flight.racing.course import SURE_SPEED, Course
from liequad.flight.racing.files import load_track
from liequad.flight.racing.geometry import Gates, frame_gap, passage, pole_gap
from liequad.flight.vehicle import load_vehicle

SAMPLES = 301
CRAZYFLIE = load_vehicle("crazyflie")
RADIUS = 1.5 * 0.046


def along(a, b):
    return np.linspace(a, b, SAMPLES)


def to_frame(points, centre, q, half, frame):
    """From points [S, N, 3] to the ring: in its plane, the way out of the hole or in from outside."""
    local = np.einsum("nji,snj->sni", Rotation.from_quat(q).as_matrix(), points - centre)
    across = np.abs(local[..., 1:])
    in_hole = (half - across).min(-1).clip(min=0)
    outside = np.linalg.norm((across - half - frame).clip(min=0), axis=-1)
    return np.hypot(local[..., 0], in_hole + outside)


def to_pole(points, x, y, height, radius):
    above = points[..., 2] - points[..., 2].clip(0, height - radius)
    return np.sqrt((points[..., 0] - x) ** 2 + (points[..., 1] - y) ** 2 + above**2) - radius


def segments(rng, count):
    """Of every length up to 1.5 m, and many along an axis, in a plane or of no length."""
    a, d = rng.uniform(-0.7, 0.7, (count, 3)), rng.normal(size=(count, 3)) * (rng.random((count, 3)) > 0.25)
    a[: count // 2, 0] *= 0.2
    return a, a + d / np.linalg.norm(d, axis=1, keepdims=True).clip(min=1e-9) * rng.uniform(0, 1.5, (count, 1))


def assert_is_the_least(gap, sampled, a, b):
    spacing = np.linalg.norm(b - a, axis=1) / (SAMPLES - 1)
    assert (gap.numpy() <= sampled.min(0) + 1e-5).all()
    assert (gap.numpy() >= sampled.min(0) - spacing / 2 - 1e-5).all()


def tensors(*arrays):
    return (torch.tensor(each, dtype=torch.float) for each in arrays)


@pytest.mark.parametrize("turned", [False, True])
def test_the_gap_to_a_frame_is_the_least_along_the_segment(turned):
    rng, count = np.random.default_rng(0), 3000
    a, b = segments(rng, count)
    q = (Rotation.random(count, rng=rng) if turned else Rotation.identity(count)).as_quat()
    gate = rng.uniform(-0.1, 0.1, (count, 3)), q, rng.uniform(0.05, 0.4, (count, 2)), rng.uniform(0, 0.3, (count, 1))
    gap = frame_gap(Gates(*tensors(*gate)), *tensors(a, b))
    assert_is_the_least(gap, to_frame(along(a, b), *gate), a, b)


def test_the_gap_to_a_pole_is_the_least_along_the_segment():
    rng = np.random.default_rng(1)
    a, b = segments(rng, 3000)
    poles = rng.uniform([-0.3, -0.3, 0.1, 0.01], [0.3, 0.3, 0.6, 0.05], (3000, 4))
    assert_is_the_least(pole_gap(*tensors(poles, a, b)), to_pole(along(a, b), *poles.T), a, b)


@pytest.mark.parametrize(
    ("a", "b", "share"),
    [
        ((-0.1, 0, 0), (0.3, 0, 0), 0.25),
        ((-0.2, 0.6, 0), (0.2, -0.2, 0), 0.5),
        ((0.3, 0, 0), (-0.1, 0, 0), None),
        ((-0.2, 0, 0), (-0.01, 0, 0), None),
        ((-0.2, 0, 0), (0.2, 0.7, 0), None),
        ((-0.2, 0, 0.25), (0.2, 0, 0.25), None),
    ],
)
def test_a_passage_goes_forwards_through_the_opening(a, b, share):
    through, t = passage(Gates.of(torch.tensor([0, 0, 0, 0, 0, 0, 1, 0.3, 0.2, 0.1])), *tensors(a, b))
    assert bool(through) == (share is not None)
    assert share is None or t == pytest.approx(share)


def crowded(rng, gates):
    places = [(1.1 * (i % 6), 1.1 * (i // 6), rng.uniform(0.5, 1.2)) for i in range(gates)]
    angles = rng.uniform(-180, 180, (gates, 2))
    return {
        "start": {"position": [-1, -1, 1]},
        "gates": [
            {"position": p, "yaw_deg": yaw, "pitch_deg": pitch, "width": 0.5, "height": 0.35}
            for p, (yaw, pitch) in zip(places, angles, strict=True)
        ],
        "poles": [{"position": (x + 0.5, y + 0.5), "height": z} for x, y, z in places[::2]],
    }


def test_no_contact_is_missed_among_24_moved_gates_at_full_speed():
    rng, count = np.random.default_rng(2), 1200
    torch.manual_seed(0)
    track = load_track(crowded(rng, 24))
    course = Course(track, CRAZYFLIE, 0.02, shift=0.03, turn=0.1)
    assert course.sure_step >= SURE_SPEED * 0.02
    a, d = rng.uniform([-0.8, -0.8, 0], [6.3, 4.1, 1.6], (count, 3)), rng.normal(size=(count, 3))
    b = a + d / np.linalg.norm(d, axis=1, keepdims=True) * SURE_SPEED * 0.02
    points, gates = along(a, b)[::3], course.frames(7)
    assert 0.01 < (gates.p_w - torch.tensor([gate.position for gate in track.gates])).abs().max() <= 0.03
    gaps = [points[..., 2], *(to_pole(points, *p.position, p.height, p.thickness / 2) for p in track.poles)]
    gaps += [to_frame(points, *(part[i].expand(count, -1).numpy().copy() for part in gates)) for i in range(24)]
    gap = np.min(gaps, axis=(0, 1))
    clear = np.abs(gap - RADIUS) > 0.003
    touches = course.clearance(torch.full((count,), 7), *tensors(a, b)).numpy() < 0
    assert (touches == (gap < RADIUS))[clear].all()
    assert 0.2 < touches.mean() < 0.6


def test_a_gate_that_is_listed_again_is_one_frame_and_moves_as_one():
    gate = {"position": [1, 0, 1], "yaw_deg": 30, "width": 0.5}
    track = load_track({"start": {"position": [0, 0, 1]}, "gates": [gate, gate | {"yaw_deg": 210}] * 5})
    course = Course(track, CRAZYFLIE, 0.02, shift=0.1)
    assert len(course.frames(3).p_w) == 1
    assert (course.gate(torch.tensor(3), torch.arange(10)).p_w == course.frames(3).p_w).all()


def test_more_frames_in_one_place_than_a_step_tests_are_refused():
    gates = [{"position": [1 + 0.05 * i, 0, 1], "yaw_deg": 0, "width": 0.5} for i in range(7)]
    with pytest.raises(UserError, match=r"gate 1, gate 2, .* gate 7 stand too close together"):
        Course(load_track({"start": {"position": [0, 0, 1]}, "gates": gates}), CRAZYFLIE, 0.02)
