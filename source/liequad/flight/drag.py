"""Air resistance."""

import torch
from torch import Tensor

from liequad.flight.vehicle import Vehicle
from liequad.geometry import so3
from liequad.geometry.vectors import norm


class Drag:
    """A vehicle's nominal drag, which acts at its centre of mass."""

    def __init__(self, vehicle: Vehicle, device: torch.device | str = "cpu") -> None:
        # Four rotors that share a thrust F have speeds that sum to 2·√(F/k).
        rotor = 2 * vehicle.rotor_drag / vehicle.thrust_coefficient**0.5 if vehicle.thrust_coefficient else 0.0
        terms = vehicle.linear_drag, vehicle.quadratic_drag, rotor * torch.tensor([1.0, 1.0, 0.0])
        # `as_tensor` keeps the gradients of a vehicle that is being fitted.
        self._terms = torch.stack([torch.as_tensor(term, device=device) for term in terms])

    def force_b(self, q: Tensor, airspeed_w: Tensor, thrust: Tensor) -> Tensor:
        """The force [N], [..., 3], at attitude q, velocity through the air [m/s] and total thrust [N], [...]."""
        linear, quadratic, rotor = self._terms.unbind()
        v_b = so3.unrotate(q, airspeed_w)
        return -(linear + quadratic * norm(v_b)[..., None] + rotor * thrust.clamp(min=0).sqrt()[..., None]) * v_b
