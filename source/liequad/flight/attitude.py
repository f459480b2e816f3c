"""The flight controller's own loops, which run at the physics rate: attitude to body rates, body rates to torque."""

import torch
from torch import Tensor

from liequad.flight.rotors import Rotors
from liequad.flight.vehicle import Vehicle
from liequad.geometry import so3
from liequad.geometry.vectors import cross

FASTEST_RATE_GAIN = 50.0
"""[1/s]. With no motor lag, every physics step up to 10 ms gives this same loop."""

LAG_REDUCTION = 4.0
"""How many times shorter feedback on the torque makes the motor lag."""


class RateLoop:
    """τ = J·k_ω·(ω_cmd − ω) + ω × Jω, for a vehicle's nominal inertia J.

    It runs every `dt` [s], on rotors with a time constant of `lag` [s]. k_ω is half the reciprocal of the loop's total
    delay, which keeps it well damped at any step and lag.
    """

    def __init__(self, vehicle: Vehicle, dt: float, lag: float = 0.0, device: torch.device | str = "cpu") -> None:
        # Torque feedback arrives one step late, so it cannot shorten the lag below a few steps.
        remaining_lag = min(lag, max(lag / LAG_REDUCTION, 2 * dt))
        self.gain = min(0.5 / (dt + remaining_lag), FASTEST_RATE_GAIN)
        """k_ω [1/s]."""
        self._inertia = torch.tensor(vehicle.inertia, device=device)
        self._gains = torch.tensor([self.gain, lag / remaining_lag - 1 if lag else 0.0], device=device)

    def torque(self, command_b: Tensor, omega_b: Tensor, acting_b: Tensor) -> Tensor:
        """The torque [N·m] to ask for, from commanded and true rates [rad/s] and the acting torque, all [..., 3]."""
        k_omega, lead = self._gains.unbind()
        wanted = self._inertia * k_omega * (command_b - omega_b) + cross(omega_b, self._inertia * omega_b)
        return wanted + lead * (wanted - acting_b)


class AttitudeLoop:
    """ω_cmd = k_R·Log(RᵀR_sp), around a rate loop of gain `rate_gain` [1/s], for errors up to `max_error` [rad]."""

    def __init__(
        self, vehicle: Vehicle, rate_gain: float, max_error: float, device: torch.device | str = "cpu"
    ) -> None:
        rotors, (least, most) = Rotors(vehicle, device), vehicle.thrust
        spare = min(vehicle.weight / 4 - least, most - vehicle.weight / 4)
        braking = rotors.mixer[1:].abs().sum(1) * spare / torch.tensor(vehicle.inertia, device=device)
        # No axis may turn so fast that it cannot stop in half the error, which is what limits yaw.
        self.gain = (braking / max_error).sqrt().clamp(max=rate_gain / 3)
        """k_R [1/s] for each body axis, [3]."""

    def rates(self, setpoint: Tensor, q: Tensor) -> Tensor:
        """The body rates [rad/s], [..., 3], that take the attitude q to `setpoint`, both [..., 4]."""
        return self.gain * so3.log(so3.between(q, setpoint))
