"""The library-neutral head."""

import math

import pytest
import torch
from scipy.spatial.transform import Rotation

from liequad.geometry.representations import REPRESENTATIONS, RotationAction
from liequad.learning.rotation_head import RotationHead


def turn_angle(action, values):
    level = torch.eye(4)[3].expand(len(values), 4)
    return torch.tensor(Rotation.from_quat(action.turn(values.detach(), level)).magnitude())


@pytest.mark.parametrize("name", REPRESENTATIONS)
def test_centred_output_starts_at_no_rotation_and_can_learn(name):
    action = RotationAction(name, scaled=False)
    head = RotationHead(action, action.size)
    assert turn_angle(action, head(torch.zeros(1, action.size))) < 1e-6
    assert torch.linalg.matrix_rank(torch.autograd.functional.jacobian(head, torch.zeros(action.size)), rtol=1e-3) == 3


@pytest.mark.parametrize("name", ["matrix", "quat", "6d"])
def test_centring_narrows_the_first_turns(name):
    torch.manual_seed(0)
    medians = {}
    for centring in ("none", "additive", "scaled"):
        action = RotationAction(name, scaled=False, centring=centring)
        output = 0.05 * torch.randn(2000, action.size)
        medians[centring] = turn_angle(action, RotationHead(action, action.size)(output)).median()
    assert medians["none"] > math.pi / 2
    assert medians["additive"] < 0.2
    assert medians["scaled"] / medians["additive"] == pytest.approx(0.1, rel=0.1)


@pytest.mark.parametrize("name", ["matrix", "quat", "6d"])
@pytest.mark.filterwarnings("ignore:`torch.jit:DeprecationWarning")
def test_projection_keeps_the_thrust_and_the_rotation_and_can_be_scripted(name):
    torch.manual_seed(0)
    action = RotationAction(name, delta=False)
    head, output = RotationHead(action, action.size + 1), 3 * torch.randn(50, action.size + 1)
    mean = head(output)
    assert torch.equal(mean[:, 0], output[:, 0])
    vectors = mean[:, 1:].unflatten(1, (-1, 4 if name == "quat" else 3))
    torch.testing.assert_close(vectors @ vectors.mT, torch.eye(vectors.shape[1]).expand(50, -1, -1))
    torch.testing.assert_close(turn_angle(action, mean[:, 1:]), turn_angle(action, output[:, 1:]), atol=1e-5, rtol=0)
    torch.testing.assert_close(torch.jit.script(torch.nn.Sequential(head))(output), mean)
