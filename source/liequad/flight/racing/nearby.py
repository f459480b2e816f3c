"""A grid that names the obstacles near a point, so that a step costs the same however many a track has."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from liequad.errors import UserError

CELLS = 64, 64, 16
"""The same for every track, which then needs no compilation of its own."""

MAX_NEARBY = 6


class Nearby:
    """The K nearest obstacles of each cell, with K as small as lets it list all within `reach` [m] of any point.

    `distance` takes an obstacle's index and points [M, 3]. The obstacles lie in the box with the `corners` [2, 3].
    """

    def __init__(
        self, distance: Callable[[int, Tensor], Tensor], labels: Sequence[str], corners: Tensor, reach: float
    ) -> None:
        low, size = corners[0], (corners[1] - corners[0]).clamp(min=0.01) / torch.tensor(CELLS)
        centres = (low + size * (torch.cartesian_prod(*map(torch.arange, CELLS)) + 0.5)).T.contiguous().T
        distances = torch.stack([distance(index, centres) for index in range(len(labels))], dim=1)
        distances, indices = distances.topk(min(len(labels), MAX_NEARBY + 1), largest=False)
        # With k listed, all others are at least as far away as the next one ever is.
        reaches = [*(distances.amin(0) - size.norm() / 2).tolist(), math.inf]
        count = next(k for k in range(min(2, len(labels)), len(reaches)) if reaches[k] >= reach)
        if count > MAX_NEARBY:
            nearest: list[int] = indices[distances[:, -1].argmin()].tolist()
            crowd = ", ".join(labels[index] for index in sorted(nearest))
            raise UserError(f"{crowd} stand too close together: at most {MAX_NEARBY} may be within reach of one step.")
        self.reach = reaches[count]
        """How far the lists are complete [m], which is `reach` or more."""
        self._indices, self._low, self._density = indices[:, :count].contiguous(), low, 1 / size

    def to(self, device: torch.device | str) -> "Nearby":
        self._indices, self._low, self._density = (t.to(device) for t in (self._indices, self._low, self._density))
        return self

    def __call__(self, p_w: Tensor) -> tuple[Tensor, ...]:
        """K indices [...] for the points [..., 3]. Outside the box the nearest cell serves, being nearer to all."""
        cell = ((p_w - self._low) * self._density).long().unbind(-1)
        x, y, z = (index.clamp(0, count - 1) for index, count in zip(cell, CELLS, strict=True))
        row = (x * CELLS[1] + y) * CELLS[2] + z
        return tuple(column[row] for column in self._indices.unbind(1))
