"""Random curves for training, from gentle up to what a vehicle can just fly."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from liequad.flight.curves import Curves
from liequad.flight.flatness import flat_states, needed_thrusts
from liequad.flight.vehicle import Vehicle

DURATION = 8.0
"""[s]"""
MAX_SPEED = 6.0
"""[m/s]"""
MAX_RATE = 6.0
"""[rad/s]"""
THRUST_RESERVE = 0.1
"""The share of each rotor's range that a curve leaves to feedback, at either end."""

type Shapes = Callable[[Tensor], Tensor]
"""As `Curves.derivatives`, with accelerations of about 1."""


def _uniform(low: float, high: float, *shape: int) -> Tensor:
    return torch.empty(shape, dtype=torch.double).uniform_(low, high)


def lissajous(count: int) -> Shapes:
    """Two sinusoids on each axis, at 0.3 to 5 rad/s."""
    rate, phase = _uniform(1, 5, count, 1) * _uniform(0.3, 1, 2, 1, count, 4), _uniform(0, math.tau, 2, 1, count, 4)
    # Slow waves get less acceleration, or speed would limit every curve long before thrust does.
    size = _uniform(0, 1, 2, 1, count, 4) / (rate * (1 + rate))
    return lambda t: torch.stack(
        [(size * rate**n * (rate * t[:, None, None] + phase + n * math.pi / 2).sin()).sum(0) for n in range(5)]
    )


def splines(count: int) -> Shapes:
    """Splines of degree 7 around random points that are 0.4 to 1.2 s apart."""
    from scipy.interpolate import BSpline

    gaps = _uniform(0.4, 1.2, count).tolist()
    points = math.ceil(DURATION / min(gaps)) + 8
    knots = torch.arange(-7, points + 1).numpy()
    made = [BSpline(knots * gap, _uniform(-1, 1, points, 4).numpy() * gap**2, 7) for gap in gaps]
    return lambda t: torch.stack(
        [torch.stack([torch.from_numpy(each(t.numpy(), n)) for each in made], dim=1) for n in range(5)]
    )


def random_curves(vehicle: Vehicle, *families: Callable[[int], Shapes], count: int = 512) -> Curves:
    """`count` curves from the `families`. Half are as large as the vehicle's limits allow, and the rest smaller."""
    parts = [family(count // len(families)) for family in families]

    def shapes(t: Tensor) -> Tensor:
        return torch.cat([part(t) for part in parts], dim=2)

    samples = shapes(torch.linspace(0, DURATION, 129, dtype=torch.double))
    count = samples.shape[2]
    axes = torch.ones(count, 4, dtype=torch.double)
    axes[:, 2], axes[:, 3] = _uniform(0, 1, count), _uniform(0, 0.1, count) * (_uniform(0, 1, count) < 0.7)
    least, most = vehicle.thrust
    # A vehicle that barely hovers still gets a reserve that leaves it some room.
    reserve = min(THRUST_RESERVE * (most - least), (most - vehicle.weight / 4) / 2, (vehicle.weight / 4 - least) / 2)

    size, step = torch.zeros(count, 1, dtype=torch.double), 16.0
    for _ in range(7):
        flat = flat_states(samples * axes * (size + step))
        thrusts = needed_thrusts(flat, vehicle)
        fits = ((thrusts > least + reserve) & (thrusts < most - reserve)).all(-1)
        fits &= (flat.state.v_w.norm(dim=-1) < MAX_SPEED) & (flat.state.omega_b.norm(dim=-1) < MAX_RATE)
        size, step = size + step * fits.all(0)[:, None], step / 2
    scale = axes * size * _uniform(0, 2, count, 1).clamp(max=1)
    offset = torch.zeros(5, 1, count, 4, dtype=torch.double)
    offset[0, 0, :, 3] = _uniform(-math.pi, math.pi, count)
    return Curves(DURATION, lambda t: shapes(t) * scale + offset)
