"""A track as the tables that a step reads. Their shapes are the same for every track."""

import functools
import math

import torch
from torch import Tensor

from liequad.errors import UserError
from liequad.flight.racing.geometry import Gates, frame_gap, pole_gap
from liequad.flight.racing.nearby import Nearby
from liequad.flight.racing.track import MAX_GATES, MAX_PASSAGES, MAX_POLES, Track
from liequad.flight.vehicle import GRAVITY, Vehicle
from liequad.geometry import so3
from liequad.geometry.vectors import largest, pack

LAYOUTS = 256
"""How many copies of a track there are, each with its gates moved differently."""

START_SPREAD = 0.1
"""[m]. By default, starts lie within this of the track's along x and y."""

POLES_PER_LEG = 4
SURE_SPEED = 30.0
"""[m/s]. Up to this speed at least, no contact is missed."""

_GUIDE_POINTS = 33
_START_LINES = 21


def sphere_radius(vehicle: Vehicle) -> float:
    """The radius [m] of the sphere that stands for the vehicle."""
    return 1.5 * vehicle.arm


def sprint_time(vehicle: Vehicle, distance: float) -> float:
    """√(distance/a) [s], with a the most that the vehicle can accelerate while it holds its height."""
    return math.sqrt(distance / math.sqrt((4 * vehicle.thrust[1] / vehicle.mass) ** 2 - GRAVITY**2))


def start_position(track: Track, vehicle: Vehicle) -> Tensor:
    """The track's start, raised to two sphere radii above the floor, [3]."""
    x, y, z = track.start.position
    return torch.tensor([x, y, max(z, 2 * sphere_radius(vehicle), track.space[0][2] + sphere_radius(vehicle))])


def check_fit(track: Track, vehicle: Vehicle) -> None:
    """Refuse a track that this vehicle cannot start on or get through."""
    radius, gates = sphere_radius(vehicle), Gates.of(track.gate_rows())
    who = f"{vehicle.name}, a sphere {2 * radius:.3g} m across"
    highest = _highest_passage(gates, radius)
    for index in sorted({index for index, _ in track.passages}):
        width, height = track.gates[index].opening
        if min(width, height) <= 2 * radius:
            raise UserError(f"{track.label(index)} of {track.name}, {width:g} by {height:g} m, is narrower than {who}.")
        if highest[index] <= radius:
            raise UserError(f"{track.label(index)} of {track.name} is too far below the floor to pass for {who}.")
    start = start_position(track, vehicle)
    if touched := _touched(track, start[None], start[None], radius):
        raise UserError(f"The start of {track.name} touches {touched} for {who}.")


def check_room(track: Track, vehicle: Vehicle, spread: float = START_SPREAD, shift: float = 0.0) -> None:
    """Refuse a `spread` [m] of starts, or a `shift` [m] of gates, under which some episodes are lost as they begin."""
    radius, start, (low, high) = sphere_radius(vehicle), start_position(track, vehicle), torch.tensor(track.space)

    def leaves(p_w: Tensor, reach: Tensor | float) -> bool:
        return bool((torch.maximum(low - p_w, p_w - high) + reach > 1e-6).any())

    starts = f"Starts lie within {spread:g} m of that of {track.name}, so some"
    advice = "Move the start, or lower env.commands.reference.start_spread_m."
    if leaves(start, torch.tensor([spread, spread, 0.0])):
        raise UserError(f"{starts} are outside the bounds. {advice}")
    along_x, along_y, _ = spread * torch.eye(3)
    middles = start + torch.linspace(-1, 1, _START_LINES)[:, None] * along_y
    if touched := _touched(track, middles - along_x, middles + along_x, radius):
        raise UserError(f"{starts} touch {touched}. {advice}")
    gates = Gates.of(track.gate_rows())
    for index in sorted({index for index, _ in track.passages}):
        sinks = _highest_passage(gates, radius)[index] - shift <= radius
        if sinks or leaves(gates.p_w[index], shift):
            raise UserError(
                f"A shift of {shift:g} m can move {track.label(index)} of {track.name} "
                f"{'below the floor' if sinks else 'out of bounds'}. Lower env.commands.reference.gate_shift_m."
            )


def _highest_passage(gates: Gates, radius: float) -> Tensor:
    """The greatest height [m] at which a sphere's centre can be as it passes each gate, [G]."""
    rises = torch.stack([so3.axis_y(gates.q)[:, 2], so3.axis_z(gates.q)[:, 2]], dim=1).abs()
    return gates.p_w[:, 2] + ((gates.half - radius) * rises).sum(1)


def _touched(track: Track, a_w: Tensor, b_w: Tensor, radius: float) -> str | None:
    """The nearest frame or pole that a sphere meets on any of the segments [K, 3], if there is one."""
    ends = a_w[:, None], b_w[:, None]
    gaps = torch.cat([frame_gap(Gates.of(track.gate_rows()), *ends), pole_gap(track.pole_rows(), *ends)], dim=1).amin(0)
    labels = [*map(track.label, range(len(track.gates))), *_pole_labels(track)]
    return labels[int(gaps.argmin())] if gaps.min() <= radius else None


def _pole_labels(track: Track) -> list[str]:
    return [f"pole {number + 1}" for number in range(len(track.poles))]


def _padded(table: Tensor, rows: int, device: torch.device | str) -> Tensor:
    return torch.nn.functional.pad(table, (0, 0, 0, rows - table.shape[-2])).contiguous().to(device)


def _look_up(table: Tensor, rows: Tensor) -> Tensor:
    """table[rows], stored one component after another, as eager operations on its components prefer."""
    return pack(*(column[rows] for column in table.unbind(-1)))


def _first_copies(gates: Gates) -> Tensor:
    """For each gate, the first with the same frame, [G]. Files list a gate again for each lap and direction."""
    outline = torch.stack([so3.axis_y(gates.q) * gates.half[:, :1], so3.axis_z(gates.q) * gates.half[:, 1:]], dim=2)
    features = torch.cat([gates.p_w, (outline @ outline.mT).flatten(1), gates.frame], dim=1)
    return ((features[:, None] - features).abs().amax(2) < 1e-4).int().argmax(1)


class Course:
    """`track` for one vehicle and steps of `dt` [s].

    In each layout every gate is moved by up to `shift` [m] along each axis and turned by up to `turn` [rad] about z.
    """

    def __init__(
        self,
        track: Track,
        vehicle: Vehicle,
        dt: float,
        shift: float = 0.0,
        turn: float = 0.0,
        device: torch.device | str = "cpu",
    ) -> None:
        check_fit(track, vehicle)
        self.track, radius = track, sphere_radius(vehicle)
        rows, poles = track.gate_rows(), track.pole_rows()
        nominal = Gates.of(rows)
        copies = _first_copies(nominal)
        frames = copies.unique().tolist()
        moves = (2 * torch.rand(LAYOUTS, len(rows), 4) - 1)[:, copies]
        layouts = rows.repeat(LAYOUTS, 1, 1)
        layouts[..., :3] += shift * moves[..., :3]
        layouts[..., 3:7] = so3.multiply(so3.from_yaw(turn * moves[..., 3]), nominal.q)
        self._frames = _padded(layouts[:, frames], MAX_GATES, device).flatten(0, 1)
        self._frame_count = len(frames)
        self._poles = _padded(poles, MAX_POLES, device)
        passages = self._in_order(layouts)
        headings = so3.from_yaw(so3.to_euler(passages[..., 3:7])[..., 2])
        self._passages, self._headings = (
            _padded(each, MAX_PASSAGES, device).flatten(0, 1) for each in (passages, headings)
        )

        extent = (nominal.half + nominal.frame).norm(dim=1, keepdim=True)
        moved = math.sqrt(3) * shift + min(turn, 2.0) * float(extent.max())
        needed = radius + SURE_SPEED * dt / 2
        self._near_frames = Nearby(
            lambda index, p_w: frame_gap(Gates.of(rows[frames[index]]), p_w, p_w),
            [track.label(index) for index in frames],
            torch.stack([(nominal.p_w - extent).amin(0), (nominal.p_w + extent).amax(0)]),
            needed + moved,
        ).to(device)
        reach, self._near_poles = self._near_frames.reach - moved, None
        if track.poles:
            corners = torch.stack([poles[:, :3].amin(0) * torch.tensor([1, 1, 0]), poles[:, :3].amax(0)])
            corners += poles[:, 3].max() * torch.tensor([[-1], [1]])
            self._near_poles = Nearby(
                lambda index, p_w: pole_gap(poles[index], p_w, p_w), _pole_labels(track), corners, needed
            ).to(device)
            reach = min(reach, self._near_poles.reach)

        self.radius = torch.tensor(radius, device=device)
        self.sure_step = torch.tensor(2 * (reach - radius), device=device)
        """The longest segment [m] on which `clearance` misses no contact."""
        self.last = torch.tensor(len(track.passages) - 1, device=device)
        """The index of the passage that finishes the lap."""
        self._space = torch.tensor(track.space, device=device)

        points, directions = _guide(start_position(track, vehicle), Gates.of(self._in_order(rows)))
        here = points[:, :, None]
        pole_gaps = pole_gap(poles, here, here)
        nearest = poles[pole_gaps.amin(1).argsort(dim=1)[:, :POLES_PER_LEG], :3]
        self._leg_poles = _padded(_padded(nearest, POLES_PER_LEG, "cpu").flatten(1), MAX_PASSAGES, device)
        low, high = torch.tensor(track.space)
        gaps = [frame_gap(nominal, here, here) - moved, pole_gaps, points[..., 2:], points - low, high - points]
        room = torch.cat(gaps, dim=-1).amin(-1, keepdim=True) - radius
        leg = torch.arange(len(points))[:, None, None].expand_as(room)
        self.guide = torch.cat([points, directions, room, leg], dim=-1)[room[..., 0] > 0].to(device)
        """Free points along a smooth line through the gates: p_w, direction, room around it [m] and leg, [M, 8]."""

    def _in_order(self, rows: Tensor) -> Tensor:
        """Gates [..., G, 10] as they are passed, each facing the way of its passage."""
        indices, backwards = zip(*self.track.passages, strict=True)
        ordered = rows[..., list(indices), :]
        ordered[..., 3:7] = so3.multiply(ordered[..., 3:7], so3.from_yaw(math.pi * torch.tensor(backwards)))
        return ordered

    def _row(self, layout: Tensor, passage: Tensor) -> Tensor:
        return layout * MAX_PASSAGES + passage.clamp(max=self.last)

    def frames(self, layout: Tensor | int) -> Gates:
        """Every gate of one layout, once each."""
        return Gates.of(self._frames[layout * MAX_GATES :][: self._frame_count])

    def gate(self, layout: Tensor, passage: Tensor) -> Gates:
        """The gate of each passage [N], facing the way through. Past the finish it is the last."""
        return Gates.of(_look_up(self._passages, self._row(layout, passage)))

    def heading(self, layout: Tensor, passage: Tensor) -> Tensor:
        """That gate's yaw as a rotation, [N, 4]."""
        return _look_up(self._headings, self._row(layout, passage))

    def poles(self, passage: Tensor) -> tuple[Tensor, ...]:
        """The tops [N, 3] of the poles nearest to the way to that gate, nearest first. A missing one is all zeros."""
        return _look_up(self._leg_poles, passage.clamp(max=self.last)).split(3, dim=-1)

    def clearance(self, layout: Tensor, a_w: Tensor, b_w: Tensor) -> Tensor:
        """The least gap [m] from the vehicle to a frame, a pole or the floor on its way from a_w to b_w, [N].

        It is negative on contact, and overlooks what is further than `sure_step`/2 from the way's middle.
        """
        middle = (a_w + b_w) / 2
        gaps = [a_w[..., 2], b_w[..., 2]]
        for index in self._near_frames(middle):
            gaps.append(frame_gap(Gates.of(_look_up(self._frames, layout * MAX_GATES + index)), a_w, b_w))
        if self._near_poles is not None:
            gaps += [pole_gap(_look_up(self._poles, index), a_w, b_w) for index in self._near_poles(middle)]
        return functools.reduce(torch.minimum, gaps) - self.radius

    def outside(self, p_w: Tensor) -> Tensor:
        """Whether p_w is beyond the track's bounds, [N]."""
        return largest(torch.maximum(self._space[0] - p_w, p_w - self._space[1])) > 0


def _guide(start: Tensor, gates: Gates) -> tuple[Tensor, Tensor]:
    """Cubic curves that meet each of L gates head on: their points and unit directions, both [L, _GUIDE_POINTS, 3]."""
    ends, through = gates.p_w, so3.axis_x(gates.q)
    begins, leaving = torch.cat([start[None], ends[:-1]]), torch.cat([0 * start[None], through[:-1]])
    handle = (ends - begins).norm(dim=1, keepdim=True) / 2
    a, b, c, d = (point[:, None] for point in (begins, begins + handle * leaving, ends - handle * through, ends))
    t = torch.linspace(0.02, 0.9, _GUIDE_POINTS)[:, None]
    first, second = a.lerp(b, t).lerp(b.lerp(c, t), t), b.lerp(c, t).lerp(c.lerp(d, t), t)
    return first.lerp(second, t), torch.nn.functional.normalize(second - first, dim=-1)
