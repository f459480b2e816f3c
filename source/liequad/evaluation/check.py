"""Whether a vehicle can fly a trajectory file, and what a track or a vehicle file amounts to."""

import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from liequad.flight.files.trajectories import Trajectory, read_trajectory
from liequad.flight.flatness import flat_states, needed_thrusts
from liequad.flight.racing.course import Course, check_room, sphere_radius, start_position
from liequad.flight.racing.files import is_track, load_track
from liequad.flight.racing.track import Track
from liequad.flight.rotors import Rotors
from liequad.flight.vehicle import GRAVITY, SHIPPED, Vehicle, load_vehicle
from liequad.geometry import so3
from liequad.geometry.vectors import dot, norm

_STEP = 0.002
"""[s] between the instants that are checked, in a file short enough."""
_MAX_INSTANTS = 500_000
_SLACK = 0.005
"""The share of a rotor's range by which it may be exceeded, so that a plan made at the limit passes once rounded."""


def check(file: str, vehicle: str | None = None) -> dict[str, Any]:
    """The report on a track or a vehicle, by name or file, or on any other file as a trajectory for `vehicle`.

    The default vehicle is that of the task that would fly the file.
    """
    path = Path(file).expanduser()
    if is_track(file):
        return check_track(load_track(file), load_vehicle(vehicle or "crazyflie"))
    if path.suffix.lower() in (".yaml", ".yml") or file.lower() in SHIPPED:
        return check_vehicle(load_vehicle(file))
    loaded = load_vehicle(vehicle or "fdcl")
    return check_trajectory(read_trajectory(path), loaded)


def check_track(track: Track, vehicle: Vehicle) -> dict[str, Any]:
    """How a track was read. One that `vehicle` cannot race at 50 Hz is refused, as training would refuse it."""
    course = Course(track, vehicle, 0.02)
    check_room(track, vehicle)
    gates = course.gate(torch.tensor(0), torch.arange(len(track.passages)))
    places, directions = ((each.double().round(decimals=2) + 0.0).tolist() for each in (gates.p_w, so3.axis_x(gates.q)))
    narrowest = min(min(track.gates[index].opening) for index, _ in track.passages)
    return {
        "track": track.name,
        "vehicle": vehicle.name,
        "gates": len(track.gates),
        "poles": len(track.poles),
        "length_m": sum(track.legs),
        "least_clearance_m": narrowest / 2 - sphere_radius(vehicle),
        "start_m": [round(value, 6) for value in start_position(track, vehicle).tolist()],
        "passages": [
            f"{track.label(index)} at {tuple(place)} along {tuple(direction)}"
            for (index, _), place, direction in zip(track.passages, places, directions, strict=True)
        ],
    }


def check_vehicle(vehicle: Vehicle) -> dict[str, Any]:
    """Figures that follow from a vehicle's parameters, to compare with what its owner knows of it."""
    least, most = vehicle.thrust
    peaks = (Rotors(vehicle).wrench_reach[1:] / torch.tensor(vehicle.inertia)).tolist()
    return {
        "vehicle": vehicle.name,
        "mass_kg": vehicle.mass,
        "thrust_to_weight": 4 * most / vehicle.weight,
        "hover_throttle": (vehicle.weight / 4 - least) / (most - least),
        "max_level_tilt_deg": math.degrees(math.acos(vehicle.weight / (4 * most))),
        **{f"max_{axis}_acceleration_rad_s2": peak for axis, peak in zip(("roll", "pitch", "yaw"), peaks, strict=True)},
    }


def check_trajectory(trajectory: Trajectory, vehicle: Vehicle) -> dict[str, Any]:
    """What `trajectory` asks for, and whether the rotors can give it. Motor lag is left out."""
    count = min(math.ceil(trajectory.duration / _STEP - 1e-6), _MAX_INSTANTS) + 1
    t = torch.linspace(0, trajectory.duration, count, dtype=torch.double)
    speed, force_w, thrusts = _demands(trajectory, vehicle, t)
    beyond = ~(_excess(thrusts, vehicle).amax(1) <= _SLACK)
    off_path = beyond & _off_path(thrusts, vehicle)
    # Turning also changes the roll and pitch torques, so the path gets a second chance at a fixed yaw.
    path_fails = bool(off_path.any() and _off_path(_demands(trajectory, vehicle, t, turn=False)[2], vehicle).any())

    jump = trajectory.path_jump or (None if path_fails else trajectory.yaw_jump)
    reason = f"At {jump.time:.2f} s {jump.cause}." if jump else None
    if beyond.any() and not jump:
        worst, cause = _worst(thrusts, off_path if path_fails else beyond, vehicle, path_fails)
        place = trajectory.derivatives(t[worst, None])[0, 0, 0, :3] + t.new_tensor(trajectory.shift_w)
        x, y, z = (place.round(decimals=2) + 0.0).tolist()
        reason = f"At {t[worst]:.2f} s, at ({x:.2f}, {y:.2f}, {z:.2f}) m, {cause}."
    only_yaw = bool(reason) and not (path_fails or trajectory.path_jump)
    return {
        "vehicle": vehicle.name,
        "duration_s": trajectory.duration,
        "peak_speed_m_s": float(speed.max()),
        "peak_tilt_deg": math.degrees(torch.atan2(norm(force_w[:, :2]), force_w[:, 2]).max()),
        "peak_thrust_to_weight": float(norm(force_w).max()) / GRAVITY,
        "min_rotor_thrust_n": float(thrusts.min()),
        "max_rotor_thrust_n": float(thrusts.max()),
        "smoothed_by_m": trajectory.smoothed_by,
        "origin_shift_m": list(trajectory.shift_w) if any(trajectory.shift_w) else None,
        "feasible": reason is None,
        "feasible_but_for_yaw": only_yaw,
        "first_infeasible_s": min(t[beyond][:1].tolist() + ([jump.time] if jump else []), default=None),
        "infeasible_share": float(beyond.double().mean()),
        "reason": f"Only the yaw is infeasible. {reason}" if only_yaw else reason,
    }


def _demands(trajectory: Trajectory, vehicle: Vehicle, t: Tensor, turn: bool = True) -> tuple[Tensor, ...]:
    """Speed [m/s], [T], a_d + g·e₃ [m/s²], [T, 3], and rotor thrusts [N], [T, 4]. Without `turn`, yaw stays at 0."""
    parts = []
    for times in t.split(20_000):
        derivatives = trajectory.derivatives(times)[:, :, 0]
        derivatives[..., 3] *= turn
        flat = flat_states(derivatives)
        thrusts = needed_thrusts(flat, vehicle)
        # Straight down has no shortest tilt, so the vehicle stays level and its rotors would have to pull.
        pulls = dot(so3.axis_z(flat.state.q), flat.force_w) < 0
        parts.append((norm(flat.state.v_w), flat.force_w, torch.where(pulls[:, None], -thrusts, thrusts)))
    return tuple(torch.cat(each) for each in zip(*parts, strict=True))


def _off_path(thrusts: Tensor, vehicle: Vehicle) -> Tensor:
    """Where total thrust, roll or pitch torque is out of reach even once yaw torque is given up, [T]."""
    rotors = Rotors(vehicle)
    wrench = rotors.mix(thrusts)
    lost = (wrench - rotors.mix(rotors.allocate(wrench))) / rotors.wrench_reach
    return ~(lost[:, :3].abs().amax(1) <= 2 * _SLACK)


def _excess(thrusts: Tensor, vehicle: Vehicle) -> Tensor:
    """How far rotor `thrusts` [N] lie outside a rotor's range, as a share of it. Negative inside."""
    least, most = vehicle.thrust
    return torch.maximum(thrusts - most, least - thrusts) / (most - least)


def _worst(thrusts: Tensor, failing: Tensor, vehicle: Vehicle, path_fails: bool) -> tuple[int, str]:
    """The worst of the `failing` instants, [T], and its cause. Total thrust comes before torque."""
    (least, most), mean = vehicle.thrust, thrusts.mean(1)
    share, excess = vehicle.weight / 4, _excess(mean, vehicle)
    if path_fails and excess.max() > _SLACK:
        worst = int(mean.argmax() if mean.max() > most + _SLACK * (most - least) else mean.argmin())
        needs = f"a thrust of {mean[worst] / share:.2f} times the weight{' with drag' if vehicle.has_drag else ''}"
        if mean[worst] > most:
            return worst, f"it needs {needs}, and the rotors give at most {most / share:.2f}"
        return worst, f"it falls too fast: it needs {needs}, and the rotors give at least {least / share:.2f}"
    worst = int(torch.where(failing, _excess(thrusts, vehicle).amax(1), -1).argmax())
    return worst, (
        f"{'tilting' if path_fails else 'turning'} that fast needs rotor thrusts from {thrusts[worst].min():.3g} to "
        f"{thrusts[worst].max():.3g} N, and a rotor gives {least:g} to {most:g} N"
    )
