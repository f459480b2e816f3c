"""An SO(2)-equivariant MLP whose linear maps are combinations of escnn's bases.

escnn is asked once, when a network is built. Its own layers are not used: they cache a matrix in `eval()`, which
stops Polyak updates, breaks `deepcopy` and makes state dicts depend on the mode. The modules here have no modes.
"""

import copy
from collections.abc import Callable

import torch
from torch import Tensor, nn

from liequad.errors import UserError
from liequad.learning.equivariant.bases import linear_basis


class VectorChannels(nn.Module):
    """A learned equivariant linear map from `inputs` to `count` horizontal vectors, each given `copies` times."""

    basis: Tensor

    def __init__(self, inputs: str, count: int, copies: int = 1) -> None:
        super().__init__()
        basis = linear_basis(inputs, "xy")
        self.width = len(inputs)
        # Saved with the coefficients, which mean nothing without it.
        self.register_buffer("basis", basis.flatten(1).repeat(1, copies))
        self.coefficients = nn.Parameter(torch.randn(count, len(basis)) / inputs.count("x") ** 0.5)

    @property
    def weight(self) -> Tensor:
        """The map's matrix [2·copies·count, len(inputs)]: an x row and a y row for each vector."""
        return (self.coefficients @ self.basis).view(-1, self.width)


class Invariants(nn.Module):
    """The inputs' scalars, then v·w and v×w for each of their horizontal vectors v: [N, I] to [N, I].

    Each v has its own w, a learned combination of all the vectors. With w the vehicle's heading, the two products are
    v in the vehicle's frame. No equivariant linear map takes a vector to a scalar, so products are the only way there.
    """

    scalars: Tensor
    vectors: Tensor
    sums: Tensor

    def __init__(self, inputs: str) -> None:
        super().__init__()
        scalars = linear_basis(inputs, "s").flatten(1)
        # The basis maps pick out each v, and each v turned by a quarter.
        vectors = linear_basis(inputs, "xy")
        # Selecting, summing and joining are all matrices, since each extra operation costs more than its arithmetic.
        places = torch.eye(len(inputs))
        self.register_buffer("scalars", places[:, : len(scalars)] @ scalars)
        self.register_buffer("vectors", vectors.flatten(0, 1))
        self.register_buffer("sums", places[:, len(scalars) :].repeat_interleave(2, dim=1))
        self.partners: VectorChannels | nn.Linear = VectorChannels(inputs, inputs.count("x"), copies=2)

    def forward(self, x: Tensor) -> Tensor:
        columns = x.t()
        products = (self.vectors @ columns) * (self.partners.weight @ columns)
        return torch.addmm(self.scalars @ columns, self.sums, products).t()


class TurningOutputs(nn.Module):
    """Outputs that include vectors, each a sum of the inputs' vectors weighted by invariant gates."""

    scalars: Tensor
    maps: Tensor

    def __init__(self, inputs: str, outputs: str, mlp: Callable[[int], nn.Module]) -> None:
        super().__init__()
        if "x" not in inputs:
            raise UserError("An action turns about z but no observation does, so an equivariant actor cannot aim it.")
        maps = linear_basis(inputs, outputs)
        reads_vectors = maps[..., [letter != "s" for letter in inputs]].flatten(1).any(1)
        self.register_buffer("scalars", linear_basis("s", outputs).flatten(1))
        self.register_buffer("maps", maps[reads_vectors])
        self.mlp = mlp(len(self.scalars) + len(self.maps))

    def forward(self, x: Tensor) -> Tensor:
        scalars, gates = self.mlp(x).split([self.scalars.shape[0], self.maps.shape[0]], dim=-1)
        return scalars @ self.scalars + (gates.t().unsqueeze(1) * (self.maps @ x.t())).sum(0).t()


def equivariant_mlp(inputs: str, outputs: str, mlp: Callable[[int, int], nn.Module]) -> nn.Module:
    """A network [N, len(inputs)] to [N, len(outputs)] that is exactly equivariant, whatever its parameters.

    Args:
        inputs: One letter of `geometry.symmetry` for each input.
        outputs: The same for each output. With only `s`, the network is invariant.
        mlp: Builds the hidden layers from an input and an output width. They see scalars, so anything is allowed.
    """

    def invariant(width: int) -> nn.Module:
        return nn.Sequential(Invariants(inputs) if "x" in inputs else nn.Identity(), mlp(len(inputs), width))

    return TurningOutputs(inputs, outputs, invariant) if "x" in outputs else invariant(len(outputs))


def with_plain_matrices[Network: nn.Module](network: Network, shared: nn.Module | None = None) -> Network:
    """A copy for inference, in which each combination of bases is one `nn.Linear`. The part `shared` is not copied."""
    network = copy.deepcopy(network, {id(shared): shared})
    for layer in [module for module in network.modules() if isinstance(module, Invariants)]:
        weight = layer.partners.weight.detach()
        layer.partners = nn.Linear(weight.shape[1], weight.shape[0], bias=False, device="meta")
        layer.partners.weight = nn.Parameter(weight, requires_grad=False)
    return network
