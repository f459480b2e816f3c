"""The figure of `liequad eval --plot`."""

import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from liequad.atomic_file import replace_atomically
from liequad.errors import UserError
from liequad.evaluation.metrics import Flights
from liequad.flight.tracking import heading_error

_PATHS = 12


def check_plot_path(path: Path) -> None:
    """Refuse, before any flying, a file that cannot be written."""
    from matplotlib.backend_bases import FigureCanvasBase

    if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise UserError(f"--plot {path}: the name must end in a picture format, such as .png, .pdf or .svg.")
    if path.is_dir():
        raise UserError(f"--plot {path} is a directory. Give a file name.")


def create_figure(width: float, height: float) -> Any:
    """A figure of this size in inches. matplotlib is imported here, since most evaluations plot nothing."""
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def save_plot(figure: Any, path: Path) -> None:
    """Write the figure, and make its folder if need be."""
    with replace_atomically(path) as temporary:
        figure.savefig(temporary, format=path.suffix[1:].lower(), dpi=120)


def plot_flights(flights: Flights, ok: Tensor, title: str, path: Path) -> None:
    """Paths against the reference, errors over time and the first trial's rotor thrusts. `ok` [N] marks successes."""
    figure = create_figure(11, 7)
    figure.suptitle(title, parse_math=False)
    (top, position), (thrust, heading) = figure.subplots(2, 2)
    time = flights.dt * torch.arange(len(flights.x.p_w))

    for trial in range(min(_PATHS, len(ok))):
        top.plot(*flights.x.p_w[:, trial, :2].T, color="C0" if ok[trial] else "C3", linewidth=1)
    top.plot(*flights.d.p_w[:, 0, :2].T, "k--", marker="+", markevery=[-1], linewidth=1, label="reference")
    top.set(title="Paths from above (failures in red)", xlabel="x [m]", ylabel="y [m]")
    top.set_aspect("equal", adjustable="datalim")
    top.legend()

    degrees = math.degrees(1) * heading_error(flights.x, flights.d).abs()
    for axes, errors, name, unit in (
        (position, 100 * flights.distance, "Position", "cm"),
        (heading, degrees, "Heading", "°"),
    ):
        least, median, most = errors.quantile(torch.tensor([0.05, 0.5, 0.95]), dim=1)
        axes.fill_between(time, least, most, alpha=0.25, label="5 to 95% of all trials")
        axes.plot(time, median, label="median")
        axes.set(title=f"{name} error", xlabel="time [s]", ylabel=f"[{unit}]", ylim=(0, None))
        axes.legend()

    thrust.plot(time[1:], flights.thrusts[:, 0], linewidth=1, label=[f"rotor {i}" for i in range(1, 5)])
    thrust.set(title="Rotor thrusts in the first trial", xlabel="time [s]", ylabel="[N]")
    thrust.legend(ncols=2)
    save_plot(figure, path)
