"""Tracks by name, or from a file in our own format, LSY's or TOGT-Planner's."""

import math
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pydantic
import torch

from liequad.errors import UserError, require_size
from liequad.flight.racing.track import MAX_GATES, MAX_PASSAGES, MAX_POLES, Gate, Point, Pole, Start, Track, gate_label
from liequad.geometry import so3
from liequad.yaml_file import MAX_BYTES, find_file, read_mapping, validated

SHIPPED = {path.stem: path for path in sorted(Path(__file__).with_name("tracks").glob("*.yaml"))}

_TOGT_KEYS = {"initstate", "endstate", "orders"}
_LSY_GATE = {"width": 0.4, "frame": 0.16}
"""LSY's files state these in a comment only."""


def is_track(name: str) -> bool:
    """Whether this is a shipped track's name, or a file that means to be a track."""
    path = Path(name).expanduser()
    if path.suffix.lower() in (".yaml", ".yml") and path.is_file():
        return bool(read_mapping(path).keys() & {"start", "gates", "order", "poles", *_TOGT_KEYS})
    return path.suffix.lower() == ".toml" or name.lower() in SHIPPED


def load_track(track: str | Path | Mapping[str, Any]) -> Track:
    """A shipped track by name, a file, or the mapping that a file in our own format holds."""
    if isinstance(track, Mapping):
        return _own(track, "track")
    path = find_file("track", track, SHIPPED)
    if path.suffix.lower() == ".toml":
        content = _from_lsy(path)
    elif (content := read_mapping(path)).keys() & _TOGT_KEYS and "gates" not in content:
        content = _from_togt(content, str(path))
    return _own({"name": path.stem, **content}, str(path))


def _one[Model: pydantic.BaseModel](model: type[Model], content: Any, source: str) -> Model:
    if not isinstance(content, Mapping):
        needed = [name for name, field in model.model_fields.items() if field.is_required()]
        raise UserError(f"{source}: expected keys and values, with {', '.join(needed)}.")
    return validated(model, content, source)


def _listed(content: Mapping[str, Any], key: str, limit: int, source: str) -> list[Any]:
    entries = content.get(key) or []
    if not isinstance(entries, list | tuple):
        raise UserError(f"{source}: {key} must be a list.")
    if len(entries) > limit:
        raise UserError(f"{source}: {key} has {len(entries):,} entries, and the limit is {limit}.")
    return list(entries)


def _own(content: Mapping[str, Any], source: str) -> Track:
    """Each part is checked on its own, so that a message can name it."""
    gates = [
        _one(Gate, each, f"{source}: {gate_label(isinstance(each, Mapping) and each.get('name'), index)}")
        for index, each in enumerate(_listed(content, "gates", MAX_GATES, source))
    ]
    if not gates and content.keys() <= Track.model_fields.keys():
        raise UserError(f"{source}: the track has no gates.")
    poles = enumerate(_listed(content, "poles", MAX_POLES, source), 1)
    parts = {"gates": gates, "poles": [_one(Pole, each, f"{source}: pole {number}") for number, each in poles]}
    if "start" in content:
        parts |= {"start": _one(Start, content["start"], f"{source}: start")}
    return validated(Track, {**content, **parts}, source)


class _Foreign(pydantic.BaseModel, allow_inf_nan=False):
    """A part of another project's file, whose other keys are none of ours."""


class _LsyPose(_Foreign):
    pos: Point
    rpy: tuple[float, float, float] = (0.0, 0.0, 0.0)


class _LsyGate(_Foreign):
    pos: Point
    rpy: tuple[float, float, float]


class _LsyLimits(_Foreign):
    pos_limit_low: Point
    pos_limit_high: Point


def _angles(degrees: Any) -> dict[str, float]:
    return {f"{name}_deg": round(angle, 6) for name, angle in zip(("roll", "pitch", "yaw"), degrees, strict=True)}


def _from_lsy(path: Path) -> dict[str, Any]:
    """utiasDSL/lsy_drone_racing. Its `gate_passed` wants a crossing from −x to +x, as ours does."""
    require_size(path, MAX_BYTES)
    try:
        env = tomllib.loads(path.read_text(encoding="utf-8-sig")).get("env")
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path}: cannot be read as TOML in UTF-8: {error}") from None
    if not isinstance(env, dict) or not isinstance(track := env.get("track"), dict):
        raise UserError(f"{path}: the track has no gates. An LSY file lists them as [[env.track.gates]].")

    def parts[Model: _Foreign](model: type[Model], kind: str, limit: int) -> list[Model]:
        entries = enumerate(_listed(track, f"{kind}s", limit, str(path)), 1)
        return [_one(model, each, f"{path}: {kind} {number}") for number, each in entries]

    gates, drones = parts(_LsyGate, "gate", MAX_GATES), parts(_LsyPose, "drone", 100)
    if gates and not drones:
        raise UserError(f"{path}: the track has no start. An LSY file gives it as [[env.track.drones]].")
    for number, gate in enumerate(gates, 1):
        if max(map(abs, gate.rpy)) > 2 * math.tau:
            raise UserError(f"{path}: gate {number} has rpy = {list(gate.rpy)}, but LSY's angles are in radians.")
    limits = track.get("safety_limits") and _one(_LsyLimits, track["safety_limits"], f"{path}: safety_limits")
    return {
        "start": drones and {"position": drones[0].pos, "yaw_deg": math.degrees(drones[0].rpy[2])},
        "gates": [{"position": gate.pos, **_angles(map(math.degrees, gate.rpy)), **_LSY_GATE} for gate in gates],
        "order": track.get("gate_order"),
        "poles": [{"position": top.pos[:2], "height": top.pos[2]} for top in parts(_LsyPose, "obstacle", MAX_POLES)],
        "bounds": (limits.pos_limit_low, limits.pos_limit_high) if limits else None,
    }


class _TogtState(_Foreign):
    pos: Point
    rot: tuple[float, float, float, float] = (1.0, 0.0, 0.0, 0.0)
    """wxyz"""


class _TogtGate(_Foreign):
    position: Point
    rpy: tuple[float, float, float]
    width: float
    height: float
    length: float = 0.0


def _from_togt(content: dict[str, Any], source: str) -> dict[str, Any]:
    """FSC-Lab/TOGT-Planner. A gate's height is along its x axis and its width along y, and it is passed along −z."""
    order = _listed(content, "orders", MAX_PASSAGES, source)
    if not order:
        raise UserError(f"{source}: the track has no gates, since `orders` names none.")
    if not all(isinstance(name, str | int) for name in order):
        raise UserError(f"{source}: orders must be a list of gates' names.")
    upright = so3.from_euler(torch.tensor([0.0, math.pi / 2, 0.0], dtype=torch.double))
    gates = []
    for key, name in {str(name).lower(): str(name) for name in order}.items():
        if key not in content:
            raise UserError(f"{source}: the order names gate '{name}', which is missing.")
        label = f"{source}: gate '{name}'"
        shape = content[key].get("type") if isinstance(content[key], dict) else None
        if isinstance(shape, str) and shape.lower() != "rectangleprisma":
            raise UserError(f"{label} is a {shape}, and only a RectanglePrisma can be raced.")
        gate = _one(_TogtGate, content[key], label)
        if gate.length:
            raise UserError(f"{label} is a tunnel {gate.length:g} m long, and only flat gates can be raced.")
        q = so3.multiply(so3.from_euler(torch.tensor(gate.rpy, dtype=torch.double).deg2rad()), upright)
        angles = _angles(so3.to_euler(q).rad2deg().tolist())
        gates.append({"name": name, "position": gate.position, **angles, "width": gate.width, "height": gate.height})
    start = _one(_TogtState, content.get("initstate"), f"{source}: initState")
    yaw = so3.yaw(torch.tensor(start.rot, dtype=torch.double).roll(-1))
    return {"start": {"position": start.pos, "yaw_deg": math.degrees(yaw)}, "gates": gates, "order": order}
