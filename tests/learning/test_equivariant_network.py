"""The equivariant networks on their own, against rotations made by SciPy and against escnn's own layer."""

import copy
import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation
from scipy.special import sph_harm_y
from torch import nn

from lie_learn.representations.SO3.wigner_d import wigner_D_matrix
from liequad.errors import UserError
from liequad.geometry.symmetry import MATRIX_ROWS, VECTORS, transforms
from liequad.learning.equivariant.escnn_import import import_escnn
from liequad.learning.equivariant.network import VectorChannels, equivariant_mlp, with_plain_matrices

INPUTS = VECTORS + MATRIX_ROWS + "sss"
OUTPUTS = "s" + VECTORS


def mlp(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 32), nn.Tanh(), nn.Linear(32, outputs))


def scene(angle):
    """Inputs (position, attitude, body rates) and outputs (a scalar, a world vector), with the scene turned about z."""
    rng = np.random.default_rng(0)
    turn = Rotation.from_euler("z", angle)
    position, attitude = turn.apply(rng.uniform(-1, 1, (256, 3))), turn * Rotation.random(256, rng)
    rates = rng.uniform(-1, 1, (256, 3))
    inputs = np.hstack([position, attitude.as_matrix().reshape(-1, 9), rates])
    outputs = np.hstack([attitude.inv().apply(position)[:, 1:2], np.cross([0, 0, 1], position) - position])
    return torch.tensor(inputs, dtype=torch.float32), torch.tensor(outputs, dtype=torch.float32)


def turned(outputs, angle):
    vector = Rotation.from_euler("z", angle).apply(outputs[:, 1:].numpy())
    return torch.cat([outputs[:, :1], torch.tensor(vector, dtype=torch.float32)], dim=1)


def fit(network, columns):
    inputs, outputs = scene(0.0)
    optimiser = torch.optim.Adam(network.parameters(), lr=1e-2)
    for _ in range(300):
        optimiser.zero_grad()
        loss = (network(inputs) - outputs[:, columns]).square().mean() / outputs[:, columns].var()
        loss.backward()
        optimiser.step()
    return loss.item()


@pytest.fixture(scope="module")
def trained():
    torch.manual_seed(0)
    network = equivariant_mlp(INPUTS, OUTPUTS, mlp)
    assert fit(network, slice(None)) < 0.05
    return network.requires_grad_(False)


@pytest.mark.parametrize("angle", [0.3, 2.0, -np.pi])
def test_outputs_turn_with_the_scene_after_training(trained, angle):
    expected = turned(trained(scene(0.0)[0]), angle)
    torch.testing.assert_close(trained(scene(angle)[0]), expected, atol=1e-5, rtol=0)


def test_an_invariant_output_learns_a_body_frame_position():
    """The target is a function of the vectors' directions, which gates and norms of the inputs cannot express."""
    torch.manual_seed(0)
    network = equivariant_mlp(INPUTS, "s", mlp)
    assert fit(network, slice(1)) < 0.05
    torch.testing.assert_close(network(scene(1.0)[0]), network(scene(0.0)[0]), atol=1e-5, rtol=0)


def test_vector_channels_span_the_same_maps_as_escnns_linear_layer():
    escnn = import_escnn()
    space = escnn.gspaces.no_base_space(escnn.group.so2_group(1))
    scalar, vector = space.fibergroup.irrep(0), space.fibergroup.irrep(1)
    theirs = escnn.nn.Linear(space.type(vector, scalar, vector, scalar, scalar), space.type(vector, vector, vector))
    ours = VectorChannels("xysxyss", 3)
    target = theirs.export().weight.detach()
    assert ours.coefficients.numel() == theirs.weights.numel()
    ours.coefficients.data = torch.linalg.lstsq(ours.basis.T, target.reshape(3, -1).T).solution.T
    torch.testing.assert_close(ours.weight, target)


def test_a_target_copied_in_eval_mode_follows_polyak_updates(trained):
    inputs = scene(0.0)[0]
    target = copy.deepcopy(equivariant_mlp(INPUTS, OUTPUTS, mlp).eval()).requires_grad_(False)
    assert not torch.allclose(target(inputs), trained(inputs), atol=0.1)
    for _ in range(30):
        for old, new in zip(target.parameters(), trained.parameters(), strict=True):
            old.lerp_(new, 0.5)
    torch.testing.assert_close(target(inputs), trained(inputs), atol=1e-5, rtol=0)


def test_another_process_loads_it_in_the_other_mode(trained, tmp_path):
    torch.save({"state": trained.train().state_dict(), "inputs": scene(2.0)[0]}, tmp_path / "in.pt")
    program = f"""
import torch
from torch import nn
from liequad.learning.equivariant.network import equivariant_mlp
network = equivariant_mlp(
    {INPUTS!r}, {OUTPUTS!r}, lambda i, o: nn.Sequential(nn.Linear(i, 32), nn.Tanh(), nn.Linear(32, o))
).eval()
saved = torch.load("in.pt", weights_only=True)
network.load_state_dict(saved["state"])
torch.save(network(saved["inputs"]).detach(), "out.pt")
"""
    subprocess.run([sys.executable, "-W", "error::UserWarning", "-c", program], cwd=tmp_path, check=True)
    expected = turned(trained(scene(0.0)[0]), 2.0)
    torch.testing.assert_close(torch.load(tmp_path / "out.pt", weights_only=True), expected, atol=1e-5, rtol=0)


def test_plain_matrices_give_the_same_outputs(trained):
    plain, inputs = with_plain_matrices(trained), scene(0.0)[0]
    assert not any(isinstance(module, VectorChannels) for module in plain.modules())
    assert torch.equal(plain(inputs), trained(inputs))


def test_inputs_without_vectors_make_an_ordinary_network_but_cannot_aim_a_vector():
    outputs = equivariant_mlp("sss", "s", mlp)(torch.eye(3))
    assert len(outputs.unique()) == 3
    with pytest.raises(UserError, match="no observation"):
        equivariant_mlp("sss", VECTORS, mlp)


@pytest.mark.parametrize("pattern", ["", "xyz", "xxy", len])
def test_a_malformed_pattern_is_refused(pattern):
    with pytest.raises(UserError, match="pattern"):
        transforms(pattern)


@pytest.mark.parametrize("degree", [0, 1, 2, 5])
def test_the_wigner_matrix_turns_scipys_real_harmonics(degree):
    def harmonics(points):
        m = np.arange(-degree, degree + 1)[:, None]
        y = sph_harm_y(degree, abs(m), np.arccos(points[:, 2]), np.arctan2(points[:, 1], points[:, 0]))
        return np.where(m == 0, 1, np.sqrt(2) * (-1.0) ** m) * np.where(m < 0, y.imag, y.real)

    points, angles = Rotation.random(20, np.random.default_rng(0)).apply([0, 0, 1]), (0.4, 1.1, -2.3)
    expected = harmonics(Rotation.from_euler("ZYZ", angles).apply(points))
    np.testing.assert_allclose(wigner_D_matrix(degree, *angles) @ harmonics(points), expected, atol=1e-12)
