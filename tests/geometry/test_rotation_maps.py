"""Exp, Log, Euler angles, the step limiter and the projections, against SciPy."""

import itertools
import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from liequad.geometry import projection, so3

quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)
coordinates = st.floats(-1, 1, width=32)
axes = st.tuples(coordinates, coordinates, coordinates).map(np.array).filter(lambda v: np.linalg.norm(v) > 0.1)
offsets = st.sampled_from([0.0, 1e-12, 1e-8, 1e-6, 1e-4, 1e-2])
angles = st.one_of(offsets, offsets.map(lambda offset: math.pi - offset), st.floats(0, math.pi))
tangents = st.builds(lambda axis, angle: angle * axis / np.linalg.norm(axis), axes, angles)
signs = st.sampled_from([1.0, -1.0])


def run(function, values):
    """The float32 result as an array, having checked that its gradient is finite."""
    x = torch.tensor(np.asarray(values), dtype=torch.float32, requires_grad=True)
    y = function(x)
    (gradient,) = torch.autograd.grad(y, x, torch.linspace(1, 2, y.numel()).reshape(y.shape))
    assert gradient.isfinite().all()
    return y.detach().double().numpy()


def gap(q, expected):
    """The largest angle between unit quaternions and the expected rotations."""
    np.testing.assert_allclose(np.linalg.norm(q, axis=-1), 1, atol=1e-6)
    return np.max((Rotation.from_quat(q).inv() * expected).magnitude())


def by_columns(matrices):
    return np.swapaxes(matrices, -1, -2).reshape(-1, 9)


@quick
@given(tangents, signs)
def test_exp_log_and_angle(tangent, sign):
    expected = Rotation.from_rotvec(tangent)
    assert gap(run(so3.exp, tangent), expected) < 1e-6
    logarithm = run(so3.log, sign * expected.as_quat())
    assert gap(Rotation.from_rotvec(logarithm).as_quat(), expected) < 1e-6
    assert np.linalg.norm(logarithm) == pytest.approx(expected.magnitude(), abs=1e-6)
    assert run(so3.angle, sign * expected.as_quat()) == pytest.approx(expected.magnitude(), abs=1e-6)


def test_log_undoes_exp_to_first_order_at_the_identity():
    jacobian = torch.autograd.functional.jacobian(lambda tangent: so3.log(so3.exp(tangent)), torch.zeros(3))
    torch.testing.assert_close(jacobian, torch.eye(3))


@quick
@given(coordinates, angles, coordinates, signs)
def test_euler_angles_hold_through_gimbal_lock(roll, elevation, yaw, sign):
    euler = np.array([3.1 * roll, elevation - math.pi / 2, 3.1 * yaw])
    expected = Rotation.from_euler("xyz", euler)
    found = run(so3.to_euler, sign * expected.as_quat())
    assert gap(run(so3.from_euler, found), expected) < 2e-6
    assert (np.abs(found) <= np.array([math.pi, math.pi / 2, math.pi]) + 1e-6).all()
    if abs(euler[1]) < 1.5:
        np.testing.assert_allclose(found, euler, atol=1e-5)


@quick
@given(tangents, signs, st.floats(0.01, math.pi))
def test_limiter_follows_the_geodesic(tangent, sign, limit):
    limited = run(lambda q: so3.limit_angle(q, limit), sign * Rotation.from_rotvec(tangent).as_quat())
    shortened = tangent * limit / max(np.linalg.norm(tangent), limit)
    # Both ways round are equally short at a half turn.
    ways = (1, -1) if np.linalg.norm(tangent) > math.pi - 1e-6 else (1,)
    assert min(gap(limited, Rotation.from_rotvec(way * shortened)) for way in ways) < 2e-6


@quick
@given(tangents, st.sampled_from([1e-4, 1.0, 1e4]))
def test_projections_keep_a_rotation_at_any_scale(tangent, scale):
    expected = Rotation.from_rotvec(tangent)
    columns = scale * by_columns(expected.as_matrix())
    assert gap(run(projection.nearest_rotation, columns), expected) < 1e-6
    assert gap(run(projection.gram_schmidt, columns[:, :6]), expected) < 1e-6
    assert gap(run(projection.unit_quaternion, scale * expected.as_quat()), expected) < 1e-6


def svd_projection(matrices):
    u, _, vt = torch.linalg.svd(matrices)
    flip = torch.ones_like(u[:, 0])
    flip[:, 2] = torch.det(u @ vt).detach()
    return u * flip[:, None] @ vt


def test_nearest_rotation_and_its_gradient_match_the_svd():
    generator = torch.Generator().manual_seed(0)
    matrices, weights = torch.randn(2, 5000, 3, 3, generator=generator)
    matrices.requires_grad_()
    expected = svd_projection(matrices.double())
    found = so3.columns(projection.nearest_rotation(matrices.mT.flatten(1))).unflatten(1, (3, 3)).mT
    assert (found - expected).abs().max() < 1e-5
    ours, theirs = (torch.autograd.grad((r * weights).sum(), matrices)[0].flatten(1) for r in (found, expected))
    assert ((ours - theirs).norm(dim=1) / theirs.norm(dim=1)).max() < 5e-3


def test_gradient_at_the_identity_is_the_skew_part():
    change = torch.arange(9.0).reshape(3, 3) ** 2 / 64
    _, found = torch.autograd.functional.jvp(
        lambda m: so3.columns(projection.nearest_rotation(m)), torch.eye(3).flatten(), change.flatten()
    )
    torch.testing.assert_close(found, ((change - change.T) / 2).flatten())


def test_singular_matrices_get_a_nearest_rotation():
    """Clipping leaves actions on the box's corners, where low ranks, reflections and ties are the rule."""
    lattice = np.array(list(itertools.product((-1.0, 0.0, 1.0), repeat=9))).reshape(-1, 3, 3)
    values = np.array(list(itertools.product((1.0, 1 - 1e-6, 1 - 1e-3, 1e-3, 1e-6, 0.0, -1e-3, -1.0), repeat=3)) * 8)
    left, right = (Rotation.random(len(values), rng=seed).as_matrix() for seed in (0, 1))
    matrices = np.concatenate([lattice, left * values[:, None] @ right])
    q = run(projection.nearest_rotation, by_columns(matrices))
    np.testing.assert_allclose(np.linalg.norm(q, axis=-1), 1, atol=1e-6)
    best = svd_projection(torch.tensor(matrices)).numpy()
    shortfall = ((best - Rotation.from_quat(q).as_matrix()) * matrices).sum((1, 2))
    assert shortfall.max() < 1e-3


def test_gram_schmidt_matches_scipy_and_survives_parallel_columns():
    pairs = np.random.default_rng(0).normal(size=(100, 2, 3))
    expected = [Rotation.align_vectors(pair, np.eye(3)[:2], weights=[np.inf, 1])[0] for pair in pairs]
    assert gap(run(projection.gram_schmidt, pairs.reshape(-1, 6)), Rotation.concatenate(expected)) < 1e-5

    first = np.concatenate([pairs[:, 0], [v for v in itertools.product((-1.0, 0.0, 1.0), repeat=3) if any(v)]])
    for multiple in (0.0, 1.0, -0.3, 100.0):
        b1 = Rotation.from_quat(run(projection.gram_schmidt, np.hstack([first, multiple * first]))).apply([1, 0, 0])
        np.testing.assert_allclose(b1, first / np.linalg.norm(first, axis=1, keepdims=True), atol=1e-5)


@pytest.mark.parametrize("size", [0.0, 1e-30, 1e-10])
def test_zero_is_the_identity(size):
    for function, width in (
        (projection.unit_quaternion, 4),
        (projection.gram_schmidt, 6),
        (projection.nearest_rotation, 9),
    ):
        assert gap(run(function, np.full(width, size)), Rotation.identity()) < 1e-6
