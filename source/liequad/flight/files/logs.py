"""Flight logs: a vehicle's state over time, and the commands that it was given."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from liequad.errors import UserError
from liequad.flight.dynamics import State
from liequad.flight.files.tables import read_table

MAX_STEP = 0.25
"""[s]. Over a longer gap between rows, the commands are as good as unknown."""

_WRENCH = ("thrust", "tau_x", "tau_y", "tau_z")
_ROTORS = ("u1", "u2", "u3", "u4")


@dataclass(frozen=True)
class FlightLog:
    """N rows, in float64."""

    t: Tensor
    """[s] from 0, [N]."""
    states: State
    """[N, ...]"""
    commands: Tensor
    """Each is held until the next row, [N − 1, 4]."""
    is_wrench: bool
    """Whether `commands` are thrust [N] and body torque [N·m], or four rotors' thrusts [N]."""


def read_log(path: Path) -> FlightLog:
    """The log in a file. Where it has both rotor thrusts and a wrench, the rotor thrusts count."""
    table = read_table(path)
    is_wrench = not all(name in table for name in _ROTORS)
    if is_wrench and not all(name in table for name in _WRENCH):
        raise UserError(
            f"{path}: a flight log needs a header with the commands {', '.join(_WRENCH)} or {', '.join(_ROTORS)}. "
            f"Found: {', '.join(table.headings) or 'no header':.300}."
        )
    t, table = table.in_time()
    if len(t) < 2:
        raise UserError(f"{path}: a flight log needs at least 2 rows.")
    steps = np.diff(t)
    if steps.max() > MAX_STEP:
        raise table.fault(
            steps.argmax() + 1,
            f"{steps.max():.4g} s since the row before, and the limit is {MAX_STEP} s. Split the log there, or if its "
            "time is not in seconds, name the unit in the header, as in 't [ms]'",
        )
    p_w, v_w, omega_b = (table.numbers(*(prefix + axis for axis in "xyz")) for prefix in ("", "v", "w"))
    states = State(*map(torch.from_numpy, (p_w, v_w, table.quaternions(), omega_b)))
    commands = table.rows(slice(-1)).numbers(*(_WRENCH if is_wrench else _ROTORS))
    return FlightLog(torch.from_numpy(t), states, torch.from_numpy(commands), is_wrench)
