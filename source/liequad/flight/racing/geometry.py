"""Gate passage and contact, exact along the straight segment from a to b.

In a gate's own frame (`_g`) x is the direction of passage, y runs across the opening and z up it. Its frame is a flat
ring in the plane x = 0.
"""

import functools
from typing import NamedTuple, Self

import torch
from torch import Tensor

from liequad.geometry import so3
from liequad.geometry.vectors import norm, pack

type _Three = tuple[Tensor, ...]


class Gates(NamedTuple):
    """Gates with rectangular openings. Lengths are in m."""

    p_w: Tensor
    """The opening's centre, [..., 3]."""
    q: Tensor
    """From the gate's frame to the world, [..., 4]."""
    half: Tensor
    """Half the opening's width and height, [..., 2]."""
    frame: Tensor
    """How far the frame reaches beyond the opening, [..., 1]."""

    @classmethod
    def of(cls, rows: Tensor) -> Self:
        """From rows [..., 10] that hold the four fields in order."""
        return cls(*rows.split([3, 4, 2, 1], dim=-1))

    def local(self, p_w: Tensor) -> Tensor:
        """The point p_w in the gate's frame, [..., 3]."""
        return so3.unrotate(self.q, p_w - self.p_w)


def _share(along: Tensor, squared: Tensor) -> Tensor:
    return (along * squared.clamp(min=so3.TINY).reciprocal()).clamp(0, 1)


def _bar_gap(a: _Three, d: _Three, across: _Three, along: _Three) -> Tensor:
    """The squared distance from a + t·d to the flat bar x = 0, u in `across`, v in `along`, for a = (x, u, v).

    It projects to and fro, one axis more each time. That is exact unless the bar's nearest point is on one of its ends,
    where it can be too long. A bar of no width is always exact.
    """
    (x, u, v), (dx, du, dv) = a, d
    t = _share(-x * dx, dx * dx)
    to_u = (u + t * du).clamp(*across) - u
    t = _share(-x * dx + to_u * du, dx * dx + du * du)
    to_v = (v + t * dv).clamp(*along) - v
    t = _share(-x * dx + to_u * du + to_v * dv, dx * dx + du * du + dv * dv)
    return (x + t * dx).square() + (t * du - to_u).square() + (t * dv - to_v).square()


def frame_gap(gates: Gates, a_w: Tensor, b_w: Tensor) -> Tensor:
    """The least distance [m] from the segment to the gate's frame, [...].

    The four bars overlap at the corners, so each one's ends are sides of its neighbours, and one of them is exact.
    """
    (x, y, z), (dx, dy, dz) = gates.local(a_w).unbind(-1), so3.unrotate(gates.q, b_w - a_w).unbind(-1)
    (w, h), (outer_w, outer_h) = gates.half.unbind(-1), (gates.half + gates.frame).unbind(-1)
    gaps = [_bar_gap((x, y, z), (dx, dy, dz), side, (-outer_h, outer_h)) for side in ((w, outer_w), (-outer_w, -w))]
    gaps += [_bar_gap((x, z, y), (dx, dz, dy), side, (-outer_w, outer_w)) for side in ((h, outer_h), (-outer_h, -h))]
    return functools.reduce(torch.minimum, gaps).sqrt()


def pole_gap(poles: Tensor, a_w: Tensor, b_w: Tensor) -> Tensor:
    """The least distance [m] from the segment to a pole with a round top, [...].

    `poles` [..., 4] holds x, y, height and radius.
    """
    (x, y, height, radius), (ax, ay, az) = poles.unbind(-1), a_w.unbind(-1)
    zero = torch.zeros_like(x)
    return _bar_gap((ax - x, ay - y, az), (b_w - a_w).unbind(-1), (zero, zero), (zero, height - radius)).sqrt() - radius


def passage(gates: Gates, a_g: Tensor, b_g: Tensor) -> tuple[Tensor, Tensor]:
    """Whether the segment goes forwards through the opening, and after what share of its length, both [...]."""
    before, after = a_g[..., 0], b_g[..., 0]
    t = _share(-before, after - before)
    _, y, z = (a_g + t[..., None] * (b_g - a_g)).abs().unbind(-1)
    return (before < 0) & (after >= 0) & (y < gates.half[..., 0]) & (z < gates.half[..., 1]), t


def way_to_opening(gates: Gates, p_g: Tensor, radius: Tensor | float, detour: Tensor | float) -> Tensor:
    """The distance [m] to the middle half of the room that a sphere of `radius` has in the opening, [...].

    With θ the angle off the approach, it adds `detour`·(1 − cos θ) half widths, for the way round to the front.
    """
    aside = (p_g[..., 1:].abs() - (gates.half - radius) / 2).clamp(min=0)
    distance = norm(pack(p_g[..., 0], *aside.unbind(-1)))
    return distance + detour * gates.half[..., 0] * (1 + p_g[..., 0] / distance.clamp(min=1e-9))
