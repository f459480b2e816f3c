"""Least squares on a flight log, through the simulator's own rotors, drag and equations of motion.

The model's accelerations are taken at the logged states and summed over short windows. The sums must follow the
logged velocity and body rates. So noise is never differentiated, and a poor first guess has no flight to diverge in.
"""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.optimize import least_squares
from torch import Tensor

from liequad.evaluation.replay import first_thrusts, rotor_commands
from liequad.flight.drag import Drag
from liequad.flight.dynamics import State, derivative
from liequad.flight.files.logs import FlightLog
from liequad.flight.rotors import Rotors, spin
from liequad.flight.vehicle import GRAVITY, Vehicle
from liequad.geometry import so3

WINDOW_S = 0.25
MIN_WINDOW_ROWS = 4
MAX_ROWS = 25_000
"""A longer log is fitted on a choice of its windows. By then the model's own errors outweigh the noise."""
_FEWEST_CHOSEN = 100
_NOISE_FLOOR = 1e-3
"""[m/s] and [rad/s]. An exact log would otherwise seem to determine what it hardly excites."""
_PRIOR = 10.0
"""The first guess's standard deviation in units of `Unknown.size`: just enough to hold what the log leaves free."""


@dataclass(frozen=True)
class Unknown:
    """One parameter of K components."""

    guess: tuple[float, ...]
    size: tuple[float, ...]
    """Each component's typical magnitude."""
    least: float = -np.inf
    """The bounds are in units of `size`."""
    most: float = np.inf


@dataclass(frozen=True)
class Estimate:
    """By parameter, each [K]."""

    values: dict[str, np.ndarray]
    errors: dict[str, np.ndarray]
    """Standard errors, with every other parameter free. Infinite where a value was held, or ran into a limit."""
    explained: tuple[float, float]
    """The share of the changes in velocity, and in body rates, that the model accounts for."""


class Residuals:
    """How far a model is from a log, in windows that lie side by side as [rows, windows, ...]."""

    def __init__(self, log: FlightLog, vehicle: Vehicle) -> None:
        self._vehicle, self._rotors = vehicle, Rotors(vehicle)
        self._commands, self._log_steps = rotor_commands(log, vehicle)[0], log.t.diff()[:, None]
        rows = max(MIN_WINDOW_ROWS, round(WINDOW_S / float(self._log_steps.mean())))
        index = torch.arange(rows)[:, None] + rows * torch.arange(len(self._commands) // rows)
        chosen = self._chosen(index, log)
        self.is_whole = len(chosen) == index.shape[1]
        self._index = index = index[:, chosen]
        self._steps = self._log_steps[index]
        self.rows = index.numel()
        # Of all the parameters only the lag moves the rotors, whose loop over rows is the slow part.
        self._wrench = functools.lru_cache(maxsize=2)(self._commanded_wrench)
        before, after = (State(*(value[each] for value in log.states)) for each in (index, index + 1))
        middle = State(*((a + b) / 2 for a, b in zip(before, after, strict=True)))
        self._middle = middle._replace(q=so3.multiply(before.q, so3.exp(so3.log(so3.between(before.q, after.q)) / 2)))
        self.changes = _centred(torch.cat([after.v_w, after.omega_b], dim=-1))
        """The logged velocity [m/s] and body rates [rad/s] about each window's mean, [rows, windows, 6]."""

    def _chosen(self, index: Tensor, log: FlightLog) -> Tensor:
        """The windows to fit. Of a long log, half are evenly spread, and half are the sharpest and the fastest.

        So a few seconds of manoeuvres in an hour of hovering still count.
        """
        rows, windows = index.shape
        if windows <= (room := max(MAX_ROWS // rows, _FEWEST_CHOSEN)):
            return torch.arange(windows)
        sharp = self._rotors.mix(self._commands[index]).std(0)
        fast = so3.unrotate(log.states.q[index[0]], log.states.v_w[index[0]]).abs()
        telling = torch.cat([sharp, fast], dim=1)
        best = telling.topk(room // (2 * telling.shape[1]), dim=0).indices.flatten()
        return torch.cat([best, torch.linspace(0, windows - 1, room - len(best)).long()]).unique()

    def _commanded_wrench(self, mean_lag: float) -> Tensor:
        """The mean wrench of the lagging rotors over each row, at the first guess's thrust scale."""
        lag = mean_lag * self._steps.new_tensor(lag_shape(self._vehicle))
        thrusts, means = first_thrusts(self._commands, self._log_steps, self._index[0], lag), []
        for command, step in zip(self._commands[self._index], self._steps, strict=True):
            mean, thrusts = spin(thrusts, command, lag, step)
            means.append(mean)
        return self._rotors.mix(torch.stack(means))

    def __call__(self, values: dict[str, Tensor]) -> Tensor:
        """`changes` less the model's, for the vehicle with these `values` in place of its own."""
        vehicle, x = self._vehicle, self._middle
        wrench = self._wrench(float(values["lag"])) * values["thrust_scale"] / vehicle.thrust_scale
        torque = values["torque_bias"] - values["rate_damping"] * x.omega_b
        wrench = wrench + torch.nn.functional.pad(torque, (1, 0))
        force_b = Drag(vehicle.model_copy(update=values)).force_b(x.q, x.v_w, wrench[..., 0])
        mass, gravity_w = self._steps.new_tensor(vehicle.mass), self._steps.new_tensor((0.0, 0.0, -GRAVITY))
        rate = derivative(x, wrench, mass, values["inertia"], gravity_w, force_b)
        return self.changes - _centred((torch.cat([rate.v_w, rate.omega_b], dim=-1) * self._steps).cumsum(0))


def lag_shape(vehicle: Vehicle) -> tuple[float, float]:
    """The rising and the falling lag over their mean. Only the mean is fitted: their difference mimics thrust scale."""
    mean = sum(vehicle.lag) / 2
    return (vehicle.lag[0] / mean, vehicle.lag[1] / mean) if mean else (1.0, 1.0)


def _centred(values: Tensor) -> Tensor:
    """Without each window's mean, which stands for its unknown starting state."""
    return values - values.mean(0)


@torch.inference_mode()
def estimate(residuals: Residuals, unknowns: dict[str, Unknown], held: dict[str, np.ndarray]) -> Estimate:
    """The values that fit best. Components that `held` marks stay at their guess.

    Each of the six channels is weighed by the misfit that the pass before left in it.
    """
    widths = [len(each.size) for each in unknowns.values()]
    size, guess = (np.concatenate([getattr(each, key) for each in unknowns.values()]) for key in ("size", "guess"))
    least, most = (np.repeat([getattr(each, key) for each in unknowns.values()], widths) for key in ("least", "most"))
    free = ~np.concatenate([held.get(name, np.zeros(len(each.size), bool)) for name, each in unknowns.items()])
    scaled = (guess / size).clip(least, most)
    start, least, most = scaled[free], least[free], most[free]

    def misfit(x: Tensor) -> Tensor:
        values = torch.from_numpy(scaled).index_put((torch.from_numpy(free.nonzero()[0]),), x) * torch.from_numpy(size)
        return residuals(dict(zip(unknowns, values.split(widths), strict=True)))

    def weighted(x: np.ndarray, noise: Tensor) -> np.ndarray:
        return np.concatenate([(misfit(torch.from_numpy(x)) / noise).flatten(), (x - start) / _PRIOR])

    def solve(x: np.ndarray) -> Any:
        noise = misfit(torch.from_numpy(x)).square().mean((0, 1)).sqrt().clamp(min=_NOISE_FLOOR)
        return least_squares(weighted, x, "2-point", (least, most), ftol=1e-5, max_nfev=20, args=(noise,))  # pyright: ignore

    # The solver's first step is as short as the way to the nearest bound, so it starts well inside them.
    found = solve(solve(start.clip(least + 0.1, most - 0.1)).x)
    at_limit = (found.x > 0.99 * most) | ((found.x < 1.01 * least) & (least > 0.01))
    values, errors = scaled.copy(), np.full(len(size), np.inf)
    values[free] = found.x
    errors[free] = np.where(at_limit, np.inf, _standard_errors(found.jac, found.fun, residuals.changes.shape))
    left, whole = (
        each.square().sum((0, 1)).reshape(2, 3).sum(1) for each in (misfit(torch.tensor(found.x)), residuals.changes)
    )
    velocity, rates = (1 - left / whole.clamp(min=1e-12)).clamp(min=0).tolist()

    def named(flat: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip(unknowns, np.split(flat * size, np.cumsum(widths)[:-1]), strict=True))

    return Estimate(named(values), named(errors), (velocity, rates))


def _standard_errors(slopes: np.ndarray, left: np.ndarray, shape: torch.Size) -> np.ndarray:
    """The larger of two: one for white noise, and one that lets the misfit within a window be correlated.

    `slopes` [M + P, P] and `left` [M + P] are the weighted Jacobian and residuals: M from the log, in `shape`, and then
    the prior's P. The second is a jackknife that leaves out one window at a time, to first order.
    """
    information = slopes.T @ slopes
    by_window = slopes[: shape.numel()].reshape(*shape, -1)
    shares = np.einsum("rwcp,rwcq->wpq", by_window, by_window, optimize=True)
    scores = np.einsum("rwcp,rwc->wp", by_window, left[: shape.numel()].reshape(shape))
    moves = np.linalg.solve(information - shares, scores[..., None])[..., 0]
    return np.sqrt(np.maximum(np.linalg.inv(information).diagonal(), np.square(moves).sum(0)))
