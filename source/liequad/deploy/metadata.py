"""The metadata file: all that a user of an export has to know, and all that our own readers use."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from liequad.errors import UserError
from liequad.flight.vehicle import Vehicle
from liequad.yaml_file import validated

FORMAT = 1
METADATA, ONNX, HEADER = FILES = "metadata.json", "policy.onnx", "liequad_policy.h"

CONVENTIONS = {
    "world_frame": "right-handed with z up; names end in _w",
    "body_frame": "x forward, y left, z up; names end in _b",
    "quaternion_order": "xyzw, Hamilton, from body to world",
    "units": "SI, with angles in radians; all values are float32",
    "motor_order": "clockwise from above, from the front right (x layout) or the front (plus layout)",
}
MEANINGS = {
    "position_w": "position [m]",
    "velocity_w": "velocity [m/s]",
    "attitude_xyzw": "attitude, a unit quaternion",
    "rates_b": "body rates [rad/s]",
    "reference": "for each of reference_times_s: x, y, z [m] and yaw [rad], then their first four time derivatives",
    "memory": "zeros at the first step, and then the last step's next_memory",
    "thrusts": "each rotor's thrust [N], in motor order",
    "wrench": "the total thrust [N] and the body torques [N m] that those thrusts make",
    "motor_commands": "those thrusts through the vehicle's command_curve",
    "thrust": "total thrust [N]",
    "throttle": "a quarter of that thrust through the vehicle's command_curve",
    "rates_setpoint_b": "body rates [rad/s] for the on-board rate loop",
    "attitude_setpoint_xyzw": "the attitude for the on-board attitude loop",
    "action": "the network's action in [-1, 1], for logs",
    "next_memory": "the next step's memory",
    "fault": "1 if an input is not finite, reaches 1e6 or is no unit quaternion, else 0; the commands are then hover's",
}


class _Model(pydantic.BaseModel, allow_inf_nan=False):
    pass


class Port(_Model):
    """An input or an output."""

    shape: tuple[PositiveInt, ...]
    meaning: str


class Motor(_Model):
    position_b: tuple[float, float]
    """x and y [m]."""
    yaw_torque_sign: Literal[-1, 1]
    spin: str
    """The propeller's, seen from above."""


class OnBoard(_Model):
    """The flight controller's loops that the policy trained over."""

    rate_gain: PositiveFloat
    """From rate error to angular acceleration [1/s]."""
    attitude_gain: tuple[float, float, float] | None = None
    """From attitude error to body rates [1/s]."""
    max_attitude_step: PositiveFloat | None = None
    """How far a setpoint can be from the attitude [rad]."""


class Metadata(_Model):
    format: int = FORMAT
    liequad: str
    task: str
    agent: str
    presets: tuple[str, ...]
    rate_hz: Annotated[float, pydantic.Field(ge=1, le=10_000)]
    physics_steps: Annotated[int, pydantic.Field(ge=1, le=1000)]
    """In each control period of training. The on-board loops ran at each."""
    conventions: dict[str, str] = CONVENTIONS
    command: Literal["thrusts", "rates_setpoint_b", "attitude_setpoint_xyzw"]
    """The output that flies the vehicle. A setpoint goes with `thrust`."""
    inputs: dict[str, Port]
    outputs: dict[str, Port]
    reference_times_s: tuple[NonNegativeFloat, ...]
    level_reference: bool
    motors: tuple[Motor, Motor, Motor, Motor]
    limits: dict[str, Any]
    on_board: OnBoard | None
    vehicle: Vehicle
    trained_under: dict[str, Any]
    margins: dict[str, Any] | None = None
    check: dict[str, float | None] = {}
    """Each file's largest difference from the live policy."""

    @pydantic.model_validator(mode="after")
    def _ports_agree(self) -> Self:
        if self.command not in self.outputs:
            raise ValueError(f"command: '{self.command}' is not among the outputs")
        if "reference" not in self.inputs or self.inputs["reference"].shape[:1] != (len(self.reference_times_s),):
            raise ValueError("reference_times_s: it needs one time for each row of the input 'reference'")
        return self

    @classmethod
    def read(cls, folder: Path) -> Self:
        """The metadata of an exported folder."""
        path = folder / METADATA
        try:
            content = json.loads(path.read_bytes())
            newer, version = content["format"] > FORMAT, content["liequad"]
        except (ValueError, KeyError, TypeError, RecursionError):
            raise UserError(f"{path} is cut short or is not the metadata of a liequad export.") from None
        if newer:
            raise UserError(f"{path} comes from liequad {version}. Upgrade liequad to open it.")
        return validated(cls, content, str(path))
