"""Rotations as unit quaternions [..., 4], ordered xyzw. R(q) takes body coordinates to world coordinates."""

import math

import torch
from torch import Tensor

from liequad.geometry.vectors import dot, pack

TINY = 1e-16
"""A squared length that counts as zero. Its power −3/2, which gradients contain, still fits in float32."""


def multiply(a: Tensor, b: Tensor) -> Tensor:
    """The Hamilton product, so that R(a ⊗ b) = R(a)·R(b)."""
    (ax, ay, az, aw), (bx, by, bz, bw) = a.unbind(-1), b.unbind(-1)
    return pack(
        aw * bx + ax * bw + ay * bz - az * by,
        aw * by + ay * bw + az * bx - ax * bz,
        aw * bz + az * bw + ax * by - ay * bx,
        aw * bw - ax * bx - ay * by - az * bz,
    )


def inverse(q: Tensor) -> Tensor:
    """The rotation R(q)ᵀ."""
    x, y, z, w = q.unbind(-1)
    return pack(-x, -y, -z, w)


def normalize(q: Tensor) -> Tensor:
    """q/‖q‖, for q away from zero."""
    return q * dot(q, q).rsqrt()[..., None]


def rate(q: Tensor, omega_b: Tensor) -> Tensor:
    """q̇ = ½ q ⊗ (ω, 0), the quaternion form of Ṙ = Rω̂."""
    (x, y, z, w), (a, b, c) = q.unbind(-1), (0.5 * omega_b).unbind(-1)
    return pack(w * a + y * c - z * b, w * b + z * a - x * c, w * c + x * b - y * a, -x * a - y * b - z * c)


def _turn(x: Tensor, y: Tensor, z: Tensor, w: Tensor, v: Tensor) -> Tensor:
    vx, vy, vz = v.unbind(-1)
    tx, ty, tz = 2 * (y * vz - z * vy), 2 * (z * vx - x * vz), 2 * (x * vy - y * vx)
    return pack(vx + w * tx + y * tz - z * ty, vy + w * ty + z * tx - x * tz, vz + w * tz + x * ty - y * tx)


def rotate(q: Tensor, v: Tensor) -> Tensor:
    """R(q)·v, [..., 3]."""
    x, y, z, w = q.unbind(-1)
    return _turn(x, y, z, w, v)


def unrotate(q: Tensor, v: Tensor) -> Tensor:
    """R(q)ᵀ·v, [..., 3]."""
    x, y, z, w = q.unbind(-1)
    return _turn(x, y, z, -w, v)


def unrotate_each(q: Tensor, vectors: Tensor) -> Tensor:
    """R(q)ᵀ·v for k vectors side by side, [..., 3·k]."""
    return torch.cat([unrotate(q, each) for each in vectors.split(3, dim=-1)], dim=-1)


def axis_x(q: Tensor) -> Tensor:
    """b₁ = R(q)·e₁, [..., 3]."""
    x, y, z, w = q.unbind(-1)
    return pack(1 - 2 * (y * y + z * z), 2 * (x * y + w * z), 2 * (x * z - w * y))


def axis_y(q: Tensor) -> Tensor:
    """b₂ = R(q)·e₂, [..., 3]."""
    x, y, z, w = q.unbind(-1)
    return pack(2 * (x * y - w * z), 1 - 2 * (x * x + z * z), 2 * (y * z + w * x))


def axis_z(q: Tensor) -> Tensor:
    """b₃ = R(q)·e₃, [..., 3]."""
    x, y, z, w = q.unbind(-1)
    return pack(2 * (x * z + w * y), 2 * (y * z - w * x), 1 - 2 * (x * x + y * y))


def columns(q: Tensor) -> Tensor:
    """The entries of R(q) column by column, (b₁, b₂, b₃), [..., 9]. They are the same for q and −q."""
    return pack(*axis_x(q).unbind(-1), *axis_y(q).unbind(-1), *axis_z(q).unbind(-1))


def from_euler(angles: Tensor) -> Tensor:
    """The rotation Rz(ψ)·Ry(θ)·Rx(φ) of (φ, θ, ψ) [rad], [..., 3]."""
    (cr, cp, cy), (sr, sp, sy) = (angles / 2).cos().unbind(-1), (angles / 2).sin().unbind(-1)
    return pack(
        sr * cp * cy - cr * sp * sy,
        cr * sp * cy + sr * cp * sy,
        cr * cp * sy - sr * sp * cy,
        cr * cp * cy + sr * sp * sy,
    )


def from_yaw(yaw: Tensor) -> Tensor:
    """The rotation Rz(ψ) of ψ [rad], [...]."""
    zero = torch.zeros_like(yaw)
    return pack(zero, zero, (yaw / 2).sin(), (yaw / 2).cos())


def yaw(q: Tensor) -> Tensor:
    """The direction ψ [rad] of the body x axis, seen from above, [...]."""
    b1 = axis_x(q)
    return torch.atan2(b1[..., 1], b1[..., 0])


def to_euler(q: Tensor) -> Tensor:
    """(φ, θ, ψ) [rad] with |θ| ≤ π/2 and |φ|, |ψ| ≤ π, [..., 3]. In gimbal lock φ and ψ share the turn equally."""
    x, y, z, w = q.unbind(-1)
    # Half-angle sums stay accurate next to gimbal lock, where the matrix entries that give φ and ψ all vanish.
    above, half_difference = _polar(w + y, z - x)
    below, half_sum = _polar(w - y, z + x)
    pitch = 2 * torch.atan2(above, below) - math.pi / 2
    return pack(_wrap(half_sum - half_difference), pitch, _wrap(half_sum + half_difference))


def _polar(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    squared = x * x + y * y
    return squared.clamp(min=TINY).sqrt(), torch.atan2(y, torch.where(squared > TINY, x, 1.0))


def _wrap(angle: Tensor) -> Tensor:
    return angle - 2 * math.pi * (angle / (2 * math.pi)).round()


def exp(tangent: Tensor) -> Tensor:
    """Exp(τ), the rotation by ‖τ‖ [rad] about τ [..., 3]."""
    theta = dot(tangent, tangent).clamp(min=TINY).sqrt()
    gain = (theta / 2).sin() / theta
    return pack(*(gain * component for component in tangent.unbind(-1)), (theta / 2).cos())


def _half_sine(q: Tensor) -> Tensor:
    """sin(θ/2), kept just above zero so that θ/sin(θ/2) and its gradient take their limits at the identity."""
    x, y, z, _ = q.unbind(-1)
    return (x * x + y * y + z * z).clamp(min=TINY).sqrt()


def angle(q: Tensor) -> Tensor:
    """The angle θ [rad] of R(q), in [0, π], [...]."""
    return 2 * torch.atan2(_half_sine(q), q[..., 3].abs())


def log(q: Tensor) -> Tensor:
    """Log(R(q)), the rotation vector [rad] of length at most π, [..., 3]."""
    x, y, z, w = q.unbind(-1)
    gain = angle(q) / _half_sine(q)
    gain = torch.where(w < 0, -gain, gain)
    return pack(gain * x, gain * y, gain * z)


def between(a: Tensor, b: Tensor) -> Tensor:
    """The rotation R(a)ᵀ·R(b): b as seen from the frame a."""
    return multiply(inverse(a), b)


def distance(a: Tensor, b: Tensor) -> Tensor:
    """The geodesic distance [rad] between two rotations, [...]."""
    return angle(between(a, b))


def limit_angle(q: Tensor, limit: float) -> Tensor:
    """Exp(e·min(1, α/‖e‖)) with e = Log(R(q)): the same axis, and an angle of at most α = `limit` ≤ π [rad]."""
    x, y, z, w = q.unbind(-1)
    gain = (math.sin(limit / 2) / _half_sine(q)).clamp(max=1.0)
    gain = torch.where(w < 0, -gain, gain)
    return pack(gain * x, gain * y, gain * z, w.abs().clamp(min=math.cos(limit / 2)))
