"""Each rotation action against the primer's formula, written with SciPy."""

import itertools
import math

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from liequad.errors import UserError
from liequad.geometry import so3
from liequad.geometry.representations import MAX_STEP, REPRESENTATIONS, RotationAction

EULER_RANGE = np.array([math.pi, math.pi / 2, math.pi])
ACTIONS = [
    RotationAction(name, delta, scaled)
    for name in REPRESENTATIONS
    for delta, scaled in ((False, False), (True, False), (True, True))
]
every_action = pytest.mark.parametrize("action", ACTIONS, ids=lambda a: f"{a.representation}-{a.delta}-{a.scaled}")


def decoded(name, a):
    if name == "quat":
        return Rotation.from_quat(a)
    if name == "tangent":
        return Rotation.from_rotvec(math.pi * a)
    if name == "euler":
        return Rotation.from_euler("xyz", EULER_RANGE * a)
    columns = a.reshape(len(a), -1, 3)
    weights = [np.inf, 1] if name == "6d" else None
    return Rotation.concatenate([Rotation.align_vectors(c, np.eye(3)[: len(c)], weights)[0] for c in columns])


def commanded(action, a, attitude):
    name, shrink = action.representation, MAX_STEP / math.pi
    if not action.delta:
        return decoded(name, a)
    if name == "tangent":
        return attitude * Rotation.from_rotvec(a * (MAX_STEP if action.scaled else math.pi / math.sqrt(3)))
    if name == "euler":
        increment = EULER_RANGE * a * (0.488 * shrink if action.scaled else 1)
        return Rotation.from_euler("xyz", attitude.as_euler("xyz") + increment)
    return attitude * decoded(name, a) ** (shrink if action.scaled else 1)


@every_action
def test_step_is_the_primers(action):
    a, attitude = np.random.default_rng(0).uniform(-1, 1, (100, action.size)), Rotation.random(100, rng=1)
    e = (attitude.inv() * commanded(action, a, attitude)).as_rotvec()
    expected = Rotation.from_rotvec(e * np.minimum(1, MAX_STEP / np.linalg.norm(e, axis=1, keepdims=True)))
    found = action.step(torch.tensor(a).float(), torch.tensor(attitude.as_quat()).float())
    assert (Rotation.from_quat(found).inv() * expected).magnitude().max() < 1e-5


@every_action
def test_no_step_exceeds_alpha_and_gradients_are_finite(action):
    corners = torch.tensor(list(itertools.product((-1.0, 0.0, 1.0), repeat=action.size)))[:: 1 + 6 * (action.size > 6)]
    edge_cases = Rotation.from_euler("xyz", [[0, 0, 0], [180, 0, 0], [0, 90, 0], [20, -90, 70]], degrees=True)
    q = torch.tensor(edge_cases.as_quat()).float().repeat_interleave(len(corners), 0).requires_grad_()
    a = corners.repeat(4, 1).requires_grad_()
    step = action.step(a, q)
    torch.testing.assert_close(step.norm(dim=-1), torch.ones(len(a)))
    assert Rotation.from_quat(step.detach()).magnitude().max() <= MAX_STEP + 1e-6
    gradients = torch.autograd.grad(so3.multiply(q, step).sum(), (a, q))
    assert all(gradient.isfinite().all() for gradient in gradients)


@every_action
def test_declared_frame_use_and_symmetry_hold(action):
    generator = torch.Generator().manual_seed(0)
    a = torch.rand(50, action.size, generator=generator, dtype=torch.float64) * 2 - 1
    q, other = (torch.tensor(Rotation.random(50, rng=seed).as_quat()) for seed in (0, 1))
    assert (so3.distance(action.step(a, q), action.step(a, other)).max() > 1e-3) == action.uses_frame

    if not action.delta and action.representation in ("quat", "tangent", "euler"):
        with pytest.raises(UserError, match="cannot be equivariant"):
            action.symmetry_pattern()
        return
    x, y = ([i for i, letter in enumerate(action.symmetry_pattern()) if letter == axis] for axis in "xy")
    turned = a.clone()
    turned[:, x], turned[:, y] = 0.6 * a[:, x] - 0.8 * a[:, y], 0.8 * a[:, x] + 0.6 * a[:, y]
    g = so3.from_yaw(torch.full((50,), math.atan2(0.8, 0.6), dtype=torch.float64))
    assert so3.distance(action.step(turned, so3.multiply(g, q)), action.step(a, q)).max() < 1e-6


def test_every_action_traces_as_one_graph():
    actions = [action for action in ACTIONS if action.scaled]
    inputs = [torch.rand(4, action.size) for action in actions]
    q = torch.tensor(Rotation.random(4, rng=0).as_quat()).float()

    def steps():
        return [action.step(a, q) for action, a in zip(actions, inputs, strict=True)]

    torch.testing.assert_close(torch.compile(steps, fullgraph=True, backend="eager")(), steps())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"representation": "quaternion"}, "Did you mean 'quat'"),
        ({"centring": "add"}, "Did you mean 'additive'"),
        ({"max_step": 18}, "max_step"),
        ({"max_step": math.nan}, "max_step"),
        ({"scaled": "no"}, "true or false"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(UserError, match=message):
        RotationAction(**options)
