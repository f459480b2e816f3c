"""A race track, as its YAML file gives it."""

import itertools
import math
from typing import Annotated, Literal, Self

import pydantic
import torch
from torch import Tensor

from liequad.geometry import so3

MAX_GATES = MAX_POLES = 100
MAX_PASSAGES = 250

# The simulator works in float32, which resolves 0.06 mm at this distance.
_Coordinate = Annotated[float, pydantic.Field(ge=-1000, le=1000)]
_Length = Annotated[float, pydantic.Field(gt=0, le=100)]
_Angle = Annotated[float, pydantic.Field(ge=-720, le=720)]
Point = tuple[_Coordinate, _Coordinate, _Coordinate]


class Part(pydantic.BaseModel):
    """Lengths are in m, and z = 0 is the floor."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


class Start(Part):
    """Where the vehicle waits, level and at rest."""

    position: Point
    yaw_deg: _Angle = 0.0


class Gate(Part):
    """It is passed along its own x axis, which Rz(yaw)·Ry(pitch)·Rx(roll) turns."""

    name: str = ""
    position: Point
    """The opening's centre."""
    yaw_deg: _Angle
    pitch_deg: _Angle = 0.0
    roll_deg: _Angle = 0.0
    width: _Length
    """Of the opening."""
    height: _Length | None = None
    """None for a square."""
    frame: Annotated[float, pydantic.Field(ge=0, le=100)] = 0.1

    @property
    def opening(self) -> tuple[float, float]:
        return self.width, self.height or self.width


class Pole(Part):
    """It stands on the floor."""

    position: tuple[_Coordinate, _Coordinate]
    height: _Length
    thickness: _Length = 0.03


def gate_label(name: object, index: int) -> str:
    """How messages name a gate: by its name, or else by its number from 1."""
    return f"gate '{name}'" if name and isinstance(name, str | int) else f"gate {index + 1}"


class Track(Part):
    """Gates to pass in order, and poles to avoid."""

    format: Literal[1] = 1
    name: str = "track"
    source: str = ""
    start: Start
    gates: Annotated[tuple[Gate, ...], pydantic.Field(max_length=MAX_GATES)] = ()
    order: Annotated[tuple[str, ...], pydantic.Field(min_length=1, max_length=MAX_PASSAGES)] | None = None
    """Gates by name or by number from 1, with a minus for a passage backwards. None is each gate once."""
    poles: Annotated[tuple[Pole, ...], pydantic.Field(max_length=MAX_POLES)] = ()
    bounds: tuple[Point, Point] | None = None
    """The lowest and the highest corner of the space to fly in."""

    @pydantic.model_validator(mode="after")
    def _can_be_flown(self) -> Self:
        if not self.gates:
            raise ValueError("the track has no gates")
        names = [gate.name.casefold() for gate in self.gates]
        low, high = self.space
        places = {"the start": (*self.start.position[:2], max(self.start.position[2], low[2]))}
        for index, gate in enumerate(self.gates):
            if gate.name and names.count(names[index]) > 1:
                raise ValueError(f"{self.label(index)} is given twice")
            places[self.label(index)] = gate.position
        for label, position in (*places.items(), ("the start", self.start.position)):
            if position[2] < 0:
                raise ValueError(f"{label} is below the floor, at z = {position[2]:g} m. z points up")
        for label, position in places.items():
            if not all(least <= value <= most for least, value, most in zip(low, position, high, strict=True)):
                raise ValueError(f"{label}, at {list(position)}, is outside the bounds {list(low)} to {list(high)}")
        return self

    def label(self, index: int) -> str:
        return gate_label(self.gates[index].name, index)

    @property
    def passages(self) -> list[tuple[int, bool]]:
        """In order, each passage's index into `gates` and whether it goes backwards."""
        if self.order is None:
            return [(index, False) for index in range(len(self.gates))]
        known = {str(index + 1): index for index in range(len(self.gates))}
        known |= {gate.name.casefold(): index for index, gate in enumerate(self.gates) if gate.name}
        passages = []
        for entry in self.order:
            backwards = entry.casefold() not in known and entry.startswith("-")
            name = entry[backwards:]
            if name.casefold() not in known:
                names = ", ".join(gate.name or str(index + 1) for index, gate in enumerate(self.gates))
                raise ValueError(f"the order names gate '{name}', which is missing. The gates are {names}")
            passages.append((known[name.casefold()], backwards))
        return passages

    @property
    def legs(self) -> list[float]:
        """The straight distance to each passage from the one before, or from the start."""
        points = [self.start.position, *(self.gates[index].position for index, _ in self.passages)]
        return [math.dist(*pair) for pair in itertools.pairwise(points)]

    @property
    def scale(self) -> float:
        """The track's typical length: the mean leg, but no less than the largest opening."""
        legs = self.legs
        return max(sum(legs) / len(legs), *(max(gate.opening) for gate in self.gates))

    @property
    def space(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """`bounds`, or else a box that leaves `scale` around the start and the gates' centres."""
        axes = list(zip(self.start.position, *(gate.position for gate in self.gates), strict=True))
        scale = self.scale
        low, high = [min(axis) - scale for axis in axes], [max(axis) + scale for axis in axes]
        return self.bounds or ((*low[:2], 0.0), tuple(high))

    def gate_rows(self) -> Tensor:
        """The gates as `Gates.of` takes them, [G, 10]."""
        rows = [(*g.position, g.roll_deg, g.pitch_deg, g.yaw_deg, *g.opening, g.frame) for g in self.gates]
        p_w, angles, opening, frame = torch.tensor(rows, dtype=torch.double).split([3, 3, 2, 1], dim=1)
        return torch.cat([p_w, so3.from_euler(angles.deg2rad()), opening / 2, frame], dim=1).float()

    def pole_rows(self) -> Tensor:
        """The poles as `pole_gap` takes them, [P, 4]."""
        return torch.tensor([(*pole.position, pole.height, pole.thickness / 2) for pole in self.poles]).reshape(-1, 4)
