"""References by name or file, sampled into a table that the fused step reads."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from liequad.errors import UserError, unknown
from liequad.flight import curves
from liequad.flight.curves import Curves
from liequad.flight.dynamics import State
from liequad.flight.flatness import Flat, flat_states
from liequad.flight.random_curves import lissajous, random_curves, splines
from liequad.flight.vehicle import Vehicle

SETPOINT = "setpoint"
"""The one reference that stands still, and so needs no table."""

NAMED: dict[str, Callable[[Vehicle], Curves]] = {
    "random": lambda vehicle: random_curves(vehicle, lissajous, splines),
    "lissajous": lambda vehicle: random_curves(vehicle, lissajous),
    "splines": lambda vehicle: random_curves(vehicle, splines),
    "figure8": lambda _: curves.figure8(),
    "lemniscate-slow": lambda _: curves.lemniscate(15.0),
    "lemniscate-normal": lambda _: curves.lemniscate(5.5),
    "lemniscate-fast": lambda _: curves.lemniscate(3.5),
    "circle": lambda _: curves.circle(),
    "upright-eight": lambda _: curves.upright_eight(),
    **{f"banked-{tilt}": lambda _, tilt=tilt: curves.banked_circle(tilt) for tilt in (15, 30, 45, 60)},
}

_MAX_ROWS = 20_000_000


def find_reference(reference: str) -> Callable[[Vehicle], Curves]:
    """What makes the curves of a name or a trajectory file. A file is read now."""
    if reference.lower() in NAMED:
        return NAMED[reference.lower()]
    path = Path(reference).expanduser()
    if not path.is_file():
        raise UserError(f"No file '{path}'.") if path.suffix else unknown("reference", reference, [SETPOINT, *NAMED])
    from liequad.flight.files.trajectories import read_trajectory

    curve = read_trajectory(path)
    return lambda _: curve


class ReferenceTable:
    """Each curve's flat state at every env step, one curve after another."""

    def __init__(self, source: Curves, dt: float, level: bool = False, device: torch.device | str = "cpu") -> None:
        self.source = source
        self.steps = int(source.duration / dt + 1e-6)
        """Each curve has one row more than this."""
        if not 0 < self.steps < _MAX_ROWS:
            raise UserError(
                f"The reference lasts {source.duration:g} s: from 1 to {_MAX_ROWS:,} env steps are allowed."
            )
        chunks = []
        for times in (dt * torch.arange(self.steps + 1, dtype=torch.double)).split(50_000):
            flat = flat_states(source.derivatives(times.clamp(max=source.duration)), level)
            chunks.append(torch.cat([*flat.state, flat.force_w, flat.omega_rate_d], dim=-1).float())
        by_curve = torch.cat(chunks).transpose(0, 1)
        self.count = len(by_curve)
        # NumPy allocates large arrays in huge pages, which spares the step a TLB miss for each row that it reads.
        self._rows = torch.from_numpy(by_curve.numpy().copy()).flatten(0, 1).to(device)

    def row(self, curve: Tensor, step: Tensor) -> Tensor:
        """The row numbers [N] of `step` on `curve`. Past a curve's end they stay at its last."""
        return curve * (self.steps + 1) + step.clamp(max=self.steps)

    def __getitem__(self, rows: Tensor) -> Flat:
        *state, force_w, omega_rate_d = self._rows[rows].split([3, 3, 4, 3, 3, 3], dim=-1)
        return Flat(State(*state), force_w, omega_rate_d)
