"""A vehicle's parameters, as its YAML file gives them."""

import itertools
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import NonNegativeFloat, PositiveFloat

from liequad.yaml_file import find_file, read_mapping, validated

GRAVITY = 9.81
"""[m/s²]"""

SHIPPED = {path.stem: path for path in sorted(Path(__file__).with_name("vehicles").glob("*.yaml"))}

_PerAxis = tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat]
# No rotor takes a second, so a larger number is in milliseconds.
_Lag = Annotated[float, pydantic.Field(ge=0, lt=1)]


class Vehicle(pydantic.BaseModel, frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True):
    """A quadrotor whose rotors lie symmetrically about its centre of mass. SI units."""

    name: str = "vehicle"
    source: str = ""
    mass: PositiveFloat
    inertia: tuple[PositiveFloat, PositiveFloat, PositiveFloat]
    """About body x, y and z."""
    layout: Annotated[Literal["plus", "x"], pydantic.BeforeValidator(lambda name: str(name).lower())]
    arm: PositiveFloat
    """Centre to rotor."""
    arm_angle_deg: Annotated[float, pydantic.Field(gt=0, lt=90)] = 45.0
    """In the x layout, the angle from body x to a front arm."""
    thrust: tuple[NonNegativeFloat, PositiveFloat]
    """The least and the most of one rotor."""
    thrust_scale: PositiveFloat = 1.0
    """The thrust that a rotor gives for each newton that a flight log commands. Only `replay` and `fit` read it."""
    torque_ratio: PositiveFloat
    """κ, a rotor's yaw torque over its thrust."""
    lag: tuple[_Lag, _Lag] = (0.0, 0.0)
    """The time constant of a rotor's thrust as it rises, and as it falls."""
    linear_drag: _PerAxis = (0.0, 0.0, 0.0)
    """Force over airspeed, along body x, y and z."""
    quadratic_drag: _PerAxis = (0.0, 0.0, 0.0)
    """Force over airspeed squared."""
    rotor_drag: NonNegativeFloat = 0.0
    """One rotor's force in its plane, over airspeed and rotor speed."""
    thrust_coefficient: PositiveFloat | None = None
    """Thrust over rotor speed squared, which `rotor_drag` needs."""
    command_curve: tuple[tuple[NonNegativeFloat, float], ...] = ()
    """Points (one rotor's thrust, the motor command that gives it), in the unit that the firmware takes."""

    @pydantic.model_validator(mode="after")
    def _curve_covers_the_thrust(self) -> Self:
        curve, (least, most) = self.command_curve, self.thrust
        if any(b[0] <= a[0] or b[1] <= a[1] for a, b in itertools.pairwise(curve)):
            raise ValueError("command_curve: thrust and command must both rise from each point to the next")
        if curve and (curve[0][0] > least or curve[-1][0] < most):
            raise ValueError(
                f"command_curve: its thrusts span {curve[0][0]:g} to {curve[-1][0]:g} N, which does not cover the "
                f"rotors' {least:g} to {most:g} N. Each point is [thrust, command]"
            )
        return self

    @pydantic.model_validator(mode="after")
    def _can_exist_and_hover(self) -> Self:
        # A flat vehicle has Jz = Jx + Jy, and measured values scatter a few percent around that.
        if max(self.inertia) > 1.05 * (sum(self.inertia) - max(self.inertia)):
            raise ValueError(f"inertia: no body has {list(self.inertia)}, where one moment exceeds the other two's sum")
        if self.rotor_drag and not self.thrust_coefficient:
            raise ValueError("rotor_drag: it needs thrust_coefficient too, to find the rotors' speed")
        least, most = (4 * thrust for thrust in self.thrust)
        if not least < self.weight < most:
            raise ValueError(
                f"thrust: four rotors give {least:.3g} to {most:.3g} N, so they cannot hover a mass of "
                f"{self.mass:g} kg, which weighs {self.weight:.3g} N"
            )
        return self

    @property
    def weight(self) -> float:
        """[N]"""
        return self.mass * GRAVITY

    @property
    def has_drag(self) -> bool:
        return any((*self.linear_drag, *self.quadratic_drag, self.rotor_drag))

    @property
    def rotors(self) -> list[tuple[float, float, float]]:
        """Each rotor's body x and y [m] and the sign of its yaw torque, clockwise from above.

        The plus layout starts at the front, and the x layout at the front right.
        """
        if self.layout == "plus":
            return [(self.arm, 0, 1), (0, -self.arm, -1), (-self.arm, 0, 1), (0, self.arm, -1)]
        angle = math.radians(self.arm_angle_deg)
        x, y = self.arm * math.cos(angle), self.arm * math.sin(angle)
        return [(x, -y, -1), (-x, -y, 1), (-x, y, -1), (x, y, 1)]


def load_vehicle(vehicle: str | Path | Mapping[str, Any]) -> Vehicle:
    """A shipped vehicle by name, a YAML file, or the mapping that such a file holds."""
    if isinstance(vehicle, Mapping):
        return validated(Vehicle, vehicle, "vehicle")
    path = find_file("vehicle", vehicle, SHIPPED)
    return validated(Vehicle, {"name": path.stem, **read_mapping(path)}, str(path))
