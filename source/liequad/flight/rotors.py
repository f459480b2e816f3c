"""From rotor thrusts to a wrench, and back within the rotors' limits."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor

from liequad.flight.vehicle import Vehicle
from liequad.geometry.vectors import dot, pack


class Rotors:
    """A vehicle's nominal rotors. A wrench is (F, τx, τy, τz) in N and N·m, and thrusts are in N, both [..., 4].

    The numbers are tensors, so that one compiled step serves every vehicle.
    """

    def __init__(self, vehicle: Vehicle, device: torch.device | str = "cpu") -> None:
        mixer = torch.tensor([[1.0, y, -x, sign * vehicle.torque_ratio] for x, y, sign in vehicle.rotors]).T.double()
        least, most = vehicle.thrust
        self.mixer = mixer.float().contiguous().to(device)
        self.unmixer = mixer.inverse().float().contiguous().to(device)
        self.limits = torch.tensor([least, most], device=device)
        self.wrench_middle = torch.tensor([2 * (least + most), 0.0, 0.0, 0.0], device=device)
        self.wrench_reach = self.mixer.abs().sum(1) * (most - least) / 2
        """How far each part of the wrench can go from its middle, when it has the rotors to itself."""

    def mix(self, thrusts: Tensor) -> Tensor:
        """The wrench that `thrusts` make."""
        return pack(*(dot(row, thrusts) for row in self.mixer.unbind()))

    def shares(self, thrusts: Tensor) -> Tensor:
        """`thrusts` across the rotors' range, as ±1, which is the action of `act_rotors`."""
        least, most = self.limits.unbind()
        return 2 * (thrusts - least) / (most - least) - 1

    def allocate(self, wrench: Tensor) -> Tensor:
        """Thrusts within the limits that make `wrench`.

        Where none do, yaw torque is given up first, then total thrust, then roll and pitch torque together.
        """
        least, most = self.limits.unbind()
        middle, reach = (most + least) / 2, (most - least) / 2
        t1, t2, t3, t4 = (dot(row, wrench) for row in self.unmixer.unbind())
        # Opposite rotors form pairs a and b. Differences within the pairs tilt, and their means lift and yaw.
        mean_a, mean_b, tilt_a, tilt_b = (t1 + t3) / 2 - middle, (t2 + t4) / 2 - middle, (t1 - t3) / 2, (t2 - t4) / 2
        scale = reach / torch.maximum(tilt_a.abs(), tilt_b.abs()).clamp(min=reach)
        tilt_a, tilt_b = scale * tilt_a, scale * tilt_b
        room_a, room_b = reach - tilt_a.abs(), reach - tilt_b.abs()
        lift = (mean_a + mean_b).clamp(-room_a - room_b, room_a + room_b)
        a = ((lift + mean_a - mean_b) / 2).clamp(-room_a, room_a).clamp(lift - room_b, lift + room_b)
        b = lift - a
        return (middle + pack(a + tilt_a, b + tilt_b, a - tilt_a, b - tilt_b)).clamp(least, most)


def motor_commands(thrusts: Tensor, curve: Sequence[tuple[float, float]]) -> Tensor:
    """The commands that give `thrusts` [N], on straight lines between the points of `Vehicle.command_curve`."""
    commands = torch.full_like(thrusts, curve[0][1])
    for (thrust_0, command_0), (thrust_1, command_1) in itertools.pairwise(curve):
        slope = (command_1 - command_0) / (thrust_1 - thrust_0)
        commands = commands + slope * (thrusts.clamp(thrust_0, thrust_1) - thrust_0)
    return commands.clamp(max=curve[-1][1])


def spin(thrusts: Tensor, command: Tensor, lag: Tensor, dt: float | Tensor) -> tuple[Tensor, Tensor]:
    """Thrusts [N], [..., 4], that follow a held `command` for `dt` [s]: their mean over that time, and their end.

    `lag` [s], [..., 2], is the time constant as thrust rises and as it falls.
    """
    lag = lag.clamp(min=1e-6)
    left = (-dt / lag).exp()
    mean_left = (1 - left) * lag / dt
    gap = thrusts - command
    mean, end = (command + gap * torch.where(gap < 0, each[..., :1], each[..., 1:]) for each in (mean_left, left))
    return mean, end
