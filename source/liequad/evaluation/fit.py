"""What `liequad fit` does: a vehicle file refined from a flight log."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from liequad.atomic_file import write_text_atomically
from liequad.errors import UserError
from liequad.evaluation.identification import (
    MIN_WINDOW_ROWS,
    WINDOW_S,
    Estimate,
    Residuals,
    Unknown,
    estimate,
    lag_shape,
)
from liequad.flight.files.logs import read_log
from liequad.flight.vehicle import Vehicle, load_vehicle
from liequad.yaml_file import validated

TOLERANCE = 0.1
"""A parameter is determined when two standard errors are within this share of it."""
_MIN_WINDOWS = 3
_MAX_VALUE = 1e4
_MIN_EXPLAINED = 0.5
_ADVICE = "Check the rotor order, the frames and the units, or fly more sharply about every axis."
_COMPONENTS = {1: ("",), 3: (".x", ".y", ".z")}
_UNSTORED = "rate_damping", "torque_bias"
"""Real vehicles have these and the simulator does not. Left out of the fit, they would pass for lag and inertia."""


def fit(file: Path, vehicle: str, out: Path, force: bool = False) -> dict[str, Any]:
    """Write `vehicle` to `out`, with each parameter that the log determines in place of its own."""
    out = out.expanduser()
    if out.suffix.lower() not in (".yaml", ".yml"):
        raise UserError(f"--out {out}: a vehicle file's name ends in .yaml or .yml.")
    if out.exists() and not force:
        raise UserError(f"{out} exists. Give another --out, or --force to replace it.")
    guess, log = load_vehicle(vehicle), read_log(file.expanduser())
    duration = float(log.t[-1])
    if duration < _MIN_WINDOWS * WINDOW_S or len(log.commands) < _MIN_WINDOWS * MIN_WINDOW_ROWS:
        raise UserError(
            f"{file}: {len(log.t)} rows over {duration:.3g} s are too few to fit. It takes "
            f"{_MIN_WINDOWS * MIN_WINDOW_ROWS + 1} rows and {_MIN_WINDOWS * WINDOW_S} s at the least."
        )
    if max(each.abs().max() for each in (log.commands, log.states.v_w, log.states.omega_b)) > _MAX_VALUE:
        raise UserError(f"{file}: its commands, velocities or body rates are too large to be in N, m/s and rad/s.")
    unknowns, residuals = _unknowns(guess), Residuals(log, guess)
    found = estimate(residuals, unknowns, held={})
    if held := _rival_drag(_determined(found, guess)):
        found = estimate(residuals, unknowns, held)

    parameters, errors, undetermined, determined = {}, {}, [], _determined(found, guess)
    if not any(known.any() for known in determined.values()):
        raise UserError(f"{file} determines none of the parameters. {_ADVICE}")
    for name, known in determined.items():
        # A trace of lag or drag would turn on parts of the simulator for nothing.
        value = np.where(found.values[name] < TOLERANCE * _small(guess).get(name, 0.0), 0.0, found.values[name])
        parameters[name] = _plain(np.where(known, value, unknowns[name].guess), 5)
        errors[name] = _plain(found.errors[name], 2)
        undetermined += [name + part for part, ok in zip(_COMPONENTS[len(known)], known, strict=True) if not ok]

    parameters["lag"] = _plain(parameters["lag"] * np.array(lag_shape(guess)), 4)
    _write(_refined(guess, parameters, file), undetermined, out)
    notes = [f"Undetermined parameters keep the values of {guess.name}."] if undetermined else []
    if not residuals.is_whole:
        notes.append(f"The fit took {residuals.rows:,} of the log's {len(log.t):,} rows.")
    if min(found.explained) < _MIN_EXPLAINED:
        notes.append(f"The model explains little of this log. {_ADVICE}")
    return {
        "file": str(out),
        "duration_s": duration,
        "parameters": parameters,
        "standard_errors": errors,
        "undetermined": undetermined,
        "not_stored": {name: _plain(found.values[name], 2) for name in _UNSTORED},
        "explained": dict(zip(("velocity", "body_rates"), found.explained, strict=True)),
        "notes": notes,
    }


def _determined(found: Estimate, guess: Vehicle) -> dict[str, np.ndarray]:
    """Which components of each stored parameter the log determines."""
    known = {
        name: 2 * found.errors[name] <= TOLERANCE * np.maximum(values, _small(guess).get(name, 0.0))
        for name, values in found.values.items()
        if name not in _UNSTORED
    }
    mixed = np.where(known["inertia"], found.values["inertia"], guess.inertia)
    if not known["inertia"].all() and 2 * mixed.max() > mixed.sum():
        # Fitted moments beside guessed ones would make a body that cannot exist.
        known["inertia"][:] = False
    return known


def _rival_drag(known: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Where the log cannot tell the forms of drag on an axis apart, all but the main one, to be held."""
    held = {"quadratic_drag": ~known["quadratic_drag"]} if "quadratic_drag" in known else {}
    if "rotor_drag" in known:
        held["linear_drag"] = ~known["linear_drag"] & [True, True, False]
    return {name: each for name, each in held.items() if each.any()}


def _small(vehicle: Vehicle) -> dict[str, float]:
    """For what can truly be zero, the size below which `TOLERANCE` no longer shrinks with the value."""
    linear = 0.2 * vehicle.mass
    # These match the linear drag at 5 m/s and at hover.
    speeds = 2 * math.sqrt(vehicle.weight / (vehicle.thrust_coefficient or 1.0))
    return {"lag": 0.005, "linear_drag": linear, "quadratic_drag": linear / 5, "rotor_drag": linear / speeds}


def _unknowns(vehicle: Vehicle) -> dict[str, Unknown]:
    """Drag takes the forms that the file has, and a linear term on each axis."""
    small, inertia = _small(vehicle), vehicle.inertia
    unknowns = {
        "inertia": Unknown(inertia, inertia, 0.1, 10.0),
        "thrust_scale": Unknown((vehicle.thrust_scale,), (vehicle.thrust_scale,), 0.1, 10.0),
        # `spin` has no slope below a microsecond.
        "lag": Unknown((sum(vehicle.lag) / 2,), (0.05,), 1e-4, 10.0),
        "rate_damping": Unknown((0.0,) * 3, inertia),
        "torque_bias": Unknown((0.0,) * 3, inertia),
    }
    for name in ("linear_drag", "quadratic_drag", "rotor_drag"):
        guess = tuple(np.atleast_1d(getattr(vehicle, name)))
        if any(guess) or name == "linear_drag":
            unknowns[name] = Unknown(guess, (small[name],) * len(guess), 0.0)
    return unknowns


def _plain(values: np.ndarray, digits: int) -> Any:
    """A rounded number or a list of them. JSON has no infinity, so that is None."""
    rounded = [float(f"{value:.{digits}g}") if math.isfinite(value) else None for value in values]
    return rounded if len(rounded) > 1 else rounded[0]


def _refined(guess: Vehicle, parameters: dict[str, Any], log: Path) -> Vehicle:
    """The rotors' range and command curve are in true newtons, so they follow the thrust scale."""
    gain = parameters["thrust_scale"] / guess.thrust_scale
    changes = {"source": f"{guess.name}, refined from {log.name}", "thrust": _plain(gain * np.array(guess.thrust), 5)}
    changes["command_curve"] = [(_plain(gain * np.array([at]), 5), command) for at, command in guess.command_curve]
    try:
        return validated(Vehicle, guess.model_dump() | parameters | changes, "The fitted vehicle")
    except UserError as error:
        raise UserError(f"{error} The fit trusts the mass, arm and torque_ratio of {guess.name}: check them.") from None


def _write(vehicle: Vehicle, undetermined: list[str], out: Path) -> None:
    content = vehicle.model_dump(mode="json", exclude_defaults=True, exclude={"name"})
    heading = f"# The log did not determine: {', '.join(undetermined)}\n" if undetermined else ""
    write_text_atomically(out, heading + yaml.safe_dump(content, sort_keys=False, default_flow_style=None))
