"""Asks escnn which linear maps commute with rotations about z."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from liequad.learning.equivariant.escnn_import import import_escnn


def representation(pattern: str) -> Any:
    """The escnn representation of SO(2) on values laid out as `pattern`, in the letters of `geometry.symmetry`."""
    group = import_escnn().group
    so2 = group.so2_group(maximum_frequency=1)
    xs, ys, scalars = ([i for i, letter in enumerate(pattern) if letter == kind] for kind in "xys")
    order = scalars + [i for pair in zip(xs, ys, strict=True) for i in pair]
    irreps = [so2.irrep(0)] * len(scalars) + [so2.irrep(1)] * len(xs)
    return group.directsum(irreps, change_of_basis=np.eye(len(pattern))[:, order], name=pattern)


def linear_basis(inputs: str, outputs: str) -> Tensor:
    """A basis [maps, len(outputs), len(inputs)] of the equivariant linear maps between two patterns."""
    basis = import_escnn().group.homomorphism_space(representation(inputs), representation(outputs))
    return torch.tensor(basis, dtype=torch.float32).contiguous()
