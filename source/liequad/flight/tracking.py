"""Tracking errors between a state x and a desired state d. Equation numbers are those of the Lie-error paper."""

from typing import NamedTuple

import torch
from torch import Tensor

from liequad.flight.dynamics import State
from liequad.geometry import so3
from liequad.geometry.vectors import dot


class LieError(NamedTuple):
    """Equation (4). It is unchanged when x and d are turned and moved together."""

    x: State
    d: State

    def position(self) -> Tensor:
        """E_p = R_dᵀ(p − p_d) [m], [..., 3]."""
        return so3.unrotate(self.d.q, self.x.p_w - self.d.p_w)

    def velocity(self) -> Tensor:
        """E_v = R_dᵀ(v − v_d) [m/s], [..., 3]."""
        return so3.unrotate(self.d.q, self.x.v_w - self.d.v_w)

    def attitude(self) -> Tensor:
        """E_R = R_dᵀR as a quaternion xyzw, [..., 4]."""
        return so3.multiply(so3.inverse(self.d.q), self.x.q)

    def rate(self) -> Tensor:
        """E_ω = ω − RᵀR_d·ω_d [rad/s], in the body frame, [..., 3]."""
        return self.x.omega_b - so3.unrotate(self.attitude(), self.d.omega_b)


def heading_error(x: State, d: State) -> Tensor:
    """e_b = atan2(−b1d·b₂, b1d·b₁) [rad], with b1d = R_d·e₁, [...]."""
    b1d = so3.axis_x(d.q)
    return torch.atan2(-dot(b1d, so3.axis_y(x.q)), dot(b1d, so3.axis_x(x.q)))
