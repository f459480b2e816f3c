"""Reference curves of position and yaw, with exact derivatives."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.func import jvp

from liequad.flight.vehicle import GRAVITY
from liequad.geometry.vectors import pack


@dataclass(frozen=True)
class Curves:
    """M curves over the same span of time, from t = 0."""

    duration: float
    """[s]"""
    derivatives: Callable[[Tensor], Tensor]
    """From times [s], [T], to (x, y, z, yaw) and its first four derivatives, [5, T, M, 4]. All float64, on the CPU."""


def from_formula(duration: float, formula: Callable[[Tensor], tuple[Tensor, ...]]) -> Curves:
    """The one curve (x, y, z, yaw) = formula(t), differentiated automatically."""

    def differentiated(f: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
        return lambda t: jvp(f, (t,), (torch.ones_like(t),))[1]

    orders: list[Callable[[Tensor], Tensor]] = [lambda t: pack(*formula(t))]
    for _ in range(4):
        orders.append(differentiated(orders[-1]))
    return Curves(duration, lambda t: torch.stack([f(t) for f in orders])[:, :, None])


def _at_every_yaw(curve: Curves) -> Curves:
    offsets = torch.zeros(5, 1, 256, 4, dtype=torch.double)
    offsets[0, 0, :, 3] = torch.arange(256) * 2 * math.pi / 256
    return Curves(curve.duration, lambda t: curve.derivatives(t) + offsets)


def figure8() -> Curves:
    """The Lie-error paper's figure-eight for three laps, 256 times over with starting yaws all around."""

    def formula(t: Tensor) -> tuple[Tensor, ...]:
        angle, s = 2 * math.pi / 9 * t, 1 - (math.log(0.01) / 9 * t).exp()
        return s * (2 * angle).sin(), 1.5 * s * (1 - angle.cos()), -0.3 * (1 - angle.cos()), -0.349 * t * s

    return _at_every_yaw(from_formula(27.0, formula))


def banked_circle(tilt_deg: float) -> Curves:
    """Six seconds of a level circle at 3 rad/s, wide enough to hold that tilt, 256 times over with yaws all around."""
    radius = GRAVITY * math.tan(math.radians(tilt_deg)) / 3**2
    return _at_every_yaw(from_formula(6.0, lambda t: (radius * (3 * t).cos(), radius * (3 * t).sin(), 0 * t, 0 * t)))


def lemniscate(lap: float) -> Curves:
    """Two laps of `lap` seconds each, 2 m by 1 m."""
    rate = 2 * math.pi / lap
    return from_formula(2 * lap, lambda t: ((rate * t).cos(), (2 * rate * t).sin() / 2, 0 * t, 0 * t))


def circle() -> Curves:
    """Two laps of 1 m radius at 1.57 m/s."""
    return from_formula(8.0, lambda t: ((math.pi / 2 * t).cos(), (math.pi / 2 * t).sin(), 0 * t, 0 * t))


def upright_eight() -> Curves:
    """Two laps of the SO(3) action primer's tracking reference."""
    rate = 2 * math.pi / 10
    return from_formula(20.0, lambda t: ((rate * t).sin(), 0 * t, 1.2 + (2 * rate * t).sin(), 0 * t))
