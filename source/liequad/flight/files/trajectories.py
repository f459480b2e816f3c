"""Trajectory files: plain CSV, the uzh-rpg columns, TUM text and Crazyswarm polynomials."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy.interpolate import PPoly
from torch import Tensor

from liequad.errors import UserError
from liequad.flight.curves import Curves
from liequad.flight.files.smoothing import smooth
from liequad.flight.files.tables import MAX_SECONDS, Table, read_table

FAR = 100.0
"""[m]. A path that starts further out along any axis is moved to start at the origin, for float32's sake."""
MIN_SECONDS = 0.01
MAX_GAP = 5.0
"""[s]. Across a longer gap, among samples that are otherwise close, the curve would swing far from any real path."""

_AXES = ("x", "y", "z", "yaw")
_TUM = ["t", "x", "y", "z", "qx", "qy", "qz", "qw"]
_JUMP = 0.05
"""[m, m/s or rad]. A smaller break is taken for noise or rounding."""


class Jump(NamedTuple):
    """A break in a file, which the curve's derivatives understate or miss."""

    time: float
    """[s]"""
    cause: str


@dataclass(frozen=True)
class Trajectory(Curves):
    """A file's one curve, and how it differs from the file."""

    shift_w: tuple[float, ...]
    """What was subtracted from the file's positions [m]."""
    smoothed_by: float
    """The curve's greatest distance from a sample [m]."""
    path_jump: Jump | None
    yaw_jump: Jump | None


def read_trajectory(path: Path) -> Trajectory:
    """The curve in a file, with time from 0 and yaw unwrapped. The file is read again only once it has changed."""
    if not path.is_file():
        raise UserError(f"No file '{path}'.")
    status = path.stat()
    return _read(path, (path.resolve(), status.st_mtime_ns, status.st_size))


@functools.lru_cache(maxsize=4)
def _read(path: Path, _version: tuple[Path, int, int]) -> Trajectory:
    table = read_table(path)
    if not table.headings:
        table = replace(table, headings=_implied_headings(table))
    return _from_polynomials(table) if "x^0" in table or "x^1" in table else _from_samples(table)


def _implied_headings(table: Table) -> list[str]:
    width = table.cells.shape[1]
    if width in (4, 5):
        return ["t", *_AXES][:width]
    if width == len(_TUM) and table.separator in " \t":
        return _TUM
    unknown = "the quaternion's order, wxyz or xyzw, cannot be known" if width == len(_TUM) else "they cannot be known"
    raise UserError(
        f"{table.path}: its {width} columns have no header, so {unknown}. Add one, such as {','.join(_TUM)}."
    )


def _from_samples(table: Table) -> Trajectory:
    t, table = table.in_time()
    p_w, yaw = table.numbers("x", "y", "z"), _yaw(table)
    if len(t) < 3 or t[-1] < MIN_SECONDS:
        raise UserError(f"{table.path}: needs at least 3 rows over {MIN_SECONDS} s, and has {len(t)} over {t[-1]:g} s.")
    steps = np.diff(t)
    if steps.max() > max(MAX_GAP, 20 * np.median(steps)):
        raise table.fault(steps.argmax() + 1, f"follows a gap of {steps.max():.4g} s. Fill it, or split the file there")
    shift = _shift(p_w[0])
    p_w = p_w - shift
    try:
        position, heading = smooth(t, p_w), smooth(t, yaw[:, None])
    except np.linalg.LinAlgError:
        raise table.fault(steps.argmax() + 1, "the time steps are too uneven to fit a curve") from None

    def jump(missed: np.ndarray, name: str, unit: str) -> Jump | None:
        row = missed.argmax()
        if missed[row] <= max(_JUMP, 10 * np.median(missed)):
            return None
        line = table.cells.index[row]
        return Jump(float(t[row]), f"the {name} jumps: line {line} lies {missed[row]:.2g} {unit} off a smooth curve")

    missed = np.linalg.norm(position(t) - p_w, axis=1)
    jumps = jump(missed, "position", "m"), jump(np.abs(heading(t)[:, 0] - yaw), "yaw", "rad")
    return Trajectory(float(t[-1]), _derivatives(position, heading), tuple(shift.tolist()), float(missed.max()), *jumps)


def _yaw(table: Table) -> np.ndarray:
    """Unwrapped yaw [rad], [rows]: its own column, else the quaternion's, else 0."""
    if "yaw" in table:
        yaw = table.numbers("yaw")[:, 0]
        if (leaps := np.abs(np.diff(yaw)) > 2.1 * math.pi).any():
            cause = "yaw changes by more than a turn. If it is in degrees, name the column 'yaw [deg]'"
            raise table.fault(leaps.argmax() + 1, cause)
        return np.unwrap(yaw)
    if not table.has_quaternion:
        return np.zeros(len(table.cells))
    # The inverse of `thrust_attitude`: a tilt about a level axis scales q's z and w alike.
    _, _, z, w = table.quaternions().T
    return np.unwrap(np.arctan2(2 * w * z, w * w - z * z))


def _from_polynomials(table: Table) -> Trajectory:
    durations = table.numbers("duration")[:, 0]
    times = np.concatenate([[0.0], durations.cumsum()])
    if (bad := np.diff(times) <= 0).any():
        raise table.fault(bad.argmax(), f"a segment's duration must be positive, not {durations[bad.argmax()]:g}")
    if not MIN_SECONDS <= times[-1] <= MAX_SECONDS:
        raise UserError(f"{table.path}: lasts {times[-1]:.4g} s, outside {MIN_SECONDS} to {MAX_SECONDS:,} s.")
    powers = range(1 + max(power for power in range(16) for axis in _AXES if f"{axis}^{power}" in table))
    # [power, segment, axis]
    c = np.stack([table.numbers(*(f"{axis}^{power}" for axis in _AXES)) for power in powers])
    shift = _shift(c[0, 0, :3])
    c[0, :, :3] -= shift

    def gaps(order: int) -> np.ndarray:
        """Each segment's start less the end of the one before, [segments − 1, 4]."""
        rate = np.polynomial.polynomial.polyder(c, order)
        return rate[0, 1:] - np.polynomial.polynomial.polyval(durations[:-1, None], rate[:, :-1], tensor=False)

    def jump(gap: np.ndarray, name: str, unit: str) -> Jump | None:
        size = np.linalg.norm(gap, axis=1)
        if not (size > _JUMP).any():
            return None
        i = size.argmax()
        return Jump(float(times[i + 1]), f"the {name} jumps by {size[i]:.2g} {unit} at line {table.cells.index[i + 1]}")

    c[0, 1:, 3] -= math.tau * (gaps(0)[:, 3] / math.tau).round().cumsum()
    path_jump = jump(gaps(0)[:, :3], "position", "m") or jump(gaps(1)[:, :3], "velocity", "m/s")
    jumps = path_jump, jump(gaps(0)[:, 3:], "yaw", "rad")
    return Trajectory(float(times[-1]), _derivatives(PPoly(c[::-1], times)), tuple(shift.tolist()), 0.0, *jumps)


def _shift(start_w: np.ndarray) -> np.ndarray:
    return start_w.copy() if np.abs(start_w).max() > FAR else np.zeros(3)


def _derivatives(*splines: Callable[[np.ndarray, int], np.ndarray]) -> Callable[[Tensor], Tensor]:
    """`Curves.derivatives`, from splines whose columns together are x, y, z and yaw."""

    def derivatives(t: Tensor) -> Tensor:
        orders = [np.hstack([spline(t.numpy(), order) for spline in splines]) for order in range(5)]
        return torch.from_numpy(np.stack(orders))[:, :, None]

    return derivatives
