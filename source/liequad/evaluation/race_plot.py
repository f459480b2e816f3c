"""The figure of `liequad eval --plot` on LieQuad-Race."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from liequad.evaluation.plots import create_figure, save_plot
from liequad.flight.racing.geometry import Gates
from liequad.flight.racing.track import Track
from liequad.geometry import so3

if TYPE_CHECKING:
    from liequad.evaluation.race import Laps

_PATHS = 12
_CORNERS = torch.tensor([[-1, -1], [1, -1], [1, 1], [-1, 1], [-1, -1]])


def plot_laps(laps: Laps, track: Track, vehicle: str, path: Path) -> None:
    """The first trials' lines, coloured by speed, from above and from the side, and their speed over time."""
    ok, p_w, speed = laps.figures["success_rate"], laps.p_w[:, :_PATHS], laps.speed[:, :_PATHS]
    from matplotlib.collections import LineCollection

    figure = create_figure(11, 6)
    lap = f", in {laps.figures['lap_time_s'].nanmean():.2f} s on average" if ok.any() else ""
    figure.suptitle(f"{track.name}, {vehicle}: {int(ok.sum())} of {len(ok)} finish{lap}", parse_math=False)
    panels = figure.subplot_mosaic([["top", "side"], ["top", "speed"]], height_ratios=[3, 2])
    flown = ~speed[1:].isnan()
    segments, colours = torch.stack([p_w[:-1], p_w[1:]], dim=2)[flown], speed[1:][flown]
    failures = p_w[flown.sum(0), range(p_w.shape[1])][~ok[:_PATHS]]
    for name, shown, title in (("top", [0, 1], "From above"), ("side", [0, 2], "From the side")):
        axes = panels[name]
        _draw_track(axes, track, shown)
        line = axes.add_collection(
            LineCollection(list(segments[..., shown].numpy()), array=colours.numpy(), cmap="turbo", linewidth=1.2)
        )
        line.set_clim(0, float(colours.max()))
        axes.plot(*failures[:, shown].T, "x", color="k")
        title += " (× marks a failure)" if len(failures) else ""
        axes.set(title=title, xlabel="x [m]", ylabel=f"{'xyz'[shown[1]]} [m]")
        axes.set_aspect("equal", adjustable="datalim")
        if name == "top":
            figure.colorbar(line, ax=axes, label="speed [m/s]")
    panels["side"].axhline(0, color="0.5", linewidth=1)
    panels["speed"].plot(laps.dt * torch.arange(len(speed)), speed, color="C0", linewidth=1)
    panels["speed"].set(xlabel="time [s]", ylabel="speed [m/s]", ylim=(0, None))
    save_plot(figure, path)


def _draw_track(axes: Any, track: Track, shown: list[int]) -> None:
    """The openings, each with the numbers of its passages, the poles and the start, along the axes `shown`."""
    gates = Gates.of(track.gate_rows())
    corners: Tensor = torch.nn.functional.pad(_CORNERS[:, None] * gates.half, (1, 0))
    outlines = (gates.p_w + so3.rotate(gates.q, corners))[..., shown]
    axes.plot(*outlines.unbind(-1), color="k", linewidth=2)
    labels: dict[tuple[float, ...], list[str]] = {}
    for number, (index, _) in enumerate(track.passages, 1):
        corner = max(outlines[:, index].round(decimals=2).tolist(), key=lambda point: (point[1], point[0]))
        labels.setdefault(tuple(corner), []).append(str(number))
    for corner, numbers in labels.items():
        axes.annotate(", ".join(numbers), corner, xytext=(3, 3), textcoords="offset points")
    for pole in track.poles:
        ends = torch.tensor([[*pole.position, 0.0], [*pole.position, pole.height]])
        axes.plot(*ends[:, shown].T, color="0.5", marker="o", markersize=4, linewidth=1)
    axes.plot(*(track.start.position[axis] for axis in shown), "k^")
