"""A flight log's commands, run open loop through a vehicle's model."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from liequad.errors import UserError
from liequad.flight.drag import Drag
from liequad.flight.dynamics import State, derivative, runge_kutta
from liequad.flight.files.logs import FlightLog, read_log
from liequad.flight.rotors import Rotors, spin
from liequad.flight.vehicle import GRAVITY, Vehicle, load_vehicle
from liequad.geometry import so3
from liequad.geometry.vectors import norm

_STEP = 0.005
"""[s]. The longest step of the integrator."""
_MAX_WINDOW_ROWS = 5_000
_BLOCK_S, _BLOCK_STATES = 0.25, 2_000
"""The most time [s], and the most states over all windows, that `_flown` takes at once."""
_SETTLED = 1e-11
_FORGOTTEN = 1e-5
"""What is left of a rotor's earlier thrust, as a share of it, once that no longer matters."""


@torch.inference_mode()
def replay(file: Path, vehicle: str, window: float) -> dict[str, Any]:
    """How far the model strays from a log, when it starts again from the logged state every `window` [s]."""
    if not window > 0:
        raise UserError(f"The window must be a positive number of seconds, not {window:g}.")
    model, log = load_vehicle(vehicle), read_log(file.expanduser())
    commands, beyond = rotor_commands(log, model)
    steps = log.t.diff()
    rows = max(1, round(min(window / float(steps.mean()), _MAX_WINDOW_ROWS, len(steps))))

    p_w, q = _fly(log, commands, model, rows)
    position, attitude = norm(p_w - log.states.p_w[1:]), so3.distance(q, log.states.q[1:])
    if (lost := ~(position + attitude).isfinite()).any():
        raise UserError(
            f"{file}: the model of {model.name} diverges {log.t[1:][lost][0]:.3g} s into the log. "
            "Is this the log's vehicle, and are its commands in N and N·m?"
        )
    return {
        "vehicle": model.name,
        "commands": "wrench" if log.is_wrench else "rotors",
        "duration_s": float(log.t[-1]),
        "window_s": rows * float(steps.mean()),
        "max_position_error_m": float(position.max()),
        "max_attitude_error_rad": float(attitude.max()),
        "beyond_limits_share": float(beyond.double().mean()),
    }


def rotor_commands(log: FlightLog, vehicle: Vehicle) -> tuple[Tensor, Tensor]:
    """The thrusts [N] that the rotors head for, [N − 1, 4], and the rows that ask for more than their range, [N − 1].

    Logged rotor commands are cut to that range. A logged wrench is taken as it is.
    """
    asked = log.commands @ Rotors(vehicle).mixer.double().inverse().T if log.is_wrench else log.commands
    asked = vehicle.thrust_scale * asked
    limited = asked.clamp(*vehicle.thrust)
    return asked if log.is_wrench else limited, (asked - limited).abs().amax(1) > 1e-6 * vehicle.thrust[1]


def _fly(log: FlightLog, commands: Tensor, vehicle: Vehicle, rows: int) -> tuple[Tensor, Tensor]:
    """The model's position and attitude at each row but the first, under rotor `commands` [N], [N − 1, 4].

    Windows of `rows` rows fly side by side, as one batch.
    """
    rotors, drag, count = Rotors(vehicle), Drag(vehicle), len(commands)
    mass, inertia, lag, gravity_w = (
        commands.new_tensor(value) for value in (vehicle.mass, vehicle.inertia, vehicle.lag, (0.0, 0.0, -GRAVITY))
    )

    def f(wrench: Tensor, x: State) -> State:
        force_b = drag.force_b(x.q, x.v_w, wrench[..., 0]) if vehicle.has_drag else None
        return derivative(x, wrench, mass, inertia, gravity_w, force_b)

    steps, starts = log.t.diff()[:, None], torch.arange(0, count, rows)

    def substeps() -> Iterator[tuple[Tensor, Tensor, bool]]:
        """The mean thrusts over each step of the integrator, its length, and whether it ends a row."""
        thrusts = first_thrusts(commands, steps, starts, lag)
        # The last window is filled up with the last row.
        for row in (torch.arange(rows)[:, None] + starts).clamp(max=count - 1):
            command, step = commands[row], steps[row]
            parts = max(1, math.ceil(float(step.max()) / _STEP - 1e-3))
            for part in range(1, parts + 1):
                mean, thrusts = spin(thrusts, command, lag, step / parts)
                yield mean, step / parts, part == parts

    size = min(_BLOCK_STATES // len(starts), round(_BLOCK_S / min(_STEP, float(steps.mean()))))
    x, flown = State(*(value[starts] for value in log.states)), []
    # A short block would need as many sweeps as it has steps.
    for block in itertools.batched(substeps(), size if size >= 25 else 1):
        means, lengths, ends = zip(*block, strict=True)
        path = _flown(functools.partial(f, rotors.mix(torch.stack(means))), x, torch.stack(lengths))
        x = State(*(value[-1] for value in path))
        flown += [(path.p_w[i], path.q[i]) for i, end in enumerate(ends) if end]
    p_w, q = (torch.stack(each, dim=1).flatten(0, 1)[:count] for each in zip(*flown, strict=True))
    return p_w, q


def _flown(f: Callable[[State], State], start: State, steps: Tensor) -> State:
    """The states [B, windows, ...] after each of B Runge-Kutta `steps` [s], [B, windows, 1], from `start`.

    A call of `f` costs the same for one state as for a thousand. So all B steps are taken at once from a guess of the
    path, and their changes add up to the next guess. Sweep k makes step k exact, and about ten settle them all.
    """
    before = State(*(value.expand(len(steps), -1, -1) for value in start))
    path = runge_kutta(f, before, steps)
    for _ in range(len(steps) - 1):
        summed = State(*(first + (b - a).cumsum(0) for first, a, b in zip(start, before, path, strict=True)))
        guess = State(*(torch.cat([first[None], rest[:-1]]) for first, rest in zip(start, summed, strict=True)))
        guess = guess._replace(q=so3.normalize(guess.q))
        if all(a.allclose(b, _SETTLED, _SETTLED) for a, b in zip(guess, before, strict=True)):
            break
        before, path = guess, runge_kutta(f, guess, steps)
    return path


def first_thrusts(commands: Tensor, steps: Tensor, starts: Tensor, lag: Tensor) -> Tensor:
    """Rotor thrusts [N] as the rows `starts` begin, [windows, 4]. Logs lack them, so they follow from earlier commands.

    `commands` [N] is [N − 1, 4] and `steps` [s] is [N − 1, 1]. The log starts with its rotors settled.
    """
    back = min(int(starts.max()), math.ceil(-math.log(_FORGOTTEN) * lag.max() / steps.mean()))
    thrusts = commands[(starts - back).clamp(min=0)]
    for offset in range(-back, 0):
        row = (starts + offset).clamp(min=0)
        thrusts = spin(thrusts, commands[row], lag, steps[row])[1]
    return thrusts
