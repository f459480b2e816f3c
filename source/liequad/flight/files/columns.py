"""The names and units that a table's header may use."""

import math
import re

_AXES = ("x", "y", "z")
_LENGTH = {"m": 1.0, "cm": 1e-2, "mm": 1e-3}
_ANGLE = {"rad": 1.0, "deg": math.pi / 180, "°": math.pi / 180}
_TIME = {"s": 1.0, "sec": 1.0, "seconds": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}


def _per_second(units: dict[str, float]) -> dict[str, float]:
    return {f"{unit}/s": scale for unit, scale in units.items()}


# Each column's other names, and its units in SI.
_COLUMNS: dict[str, tuple[list[str], dict[str, float]]] = {
    "t": (["time", "timestamp", "stamp"], _TIME),
    "duration": ([], _TIME),
    "yaw": (["psi", "heading"], _ANGLE),
    "thrust": ([], {"n": 1.0}),
    **{a: ([f"p{a}", f"t{a}", f"pos{a}", f"position{a}"], _LENGTH) for a in _AXES},
    **{f"v{a}": ([f"vel{a}", f"velocity{a}"], _per_second(_LENGTH)) for a in _AXES},
    **{f"q{a}": ([f"quat{a}", f"orientation{a}"], {}) for a in (*_AXES, "w")},
    **{f"q{i}": ([f"quat{i}"], {}) for i in range(5)},
    **{f"w{a}": ([f"omega{a}"], _per_second(_ANGLE)) for a in _AXES},
    **{f"tau_{a}": ([f"tau{a}", f"torque{a}"], {"nm": 1.0, "n·m": 1.0, "n*m": 1.0}) for a in _AXES},
    **{f"u{i}": ([f"thrust{i}", f"rotor{i}"], {"n": 1.0}) for i in range(1, 5)},
    **{f"{a}^{power}": ([], {}) for a in (*_AXES, "yaw") for power in range(16)},
}
_NAMES = {other: name for name, (others, _) in _COLUMNS.items() for other in (name, *others)}


def identify(heading: str) -> tuple[str, float | None] | None:
    """A heading's column and the factor that takes it to SI, or None if it is not a column of ours.

    The unit is in brackets or after an underscore: `X [mm]`, `yaw_deg`. The factor is None if the unit is unknown.
    """

    def named(text: str) -> str | None:
        return _NAMES.get(re.sub(r"[^a-z0-9^]", "", text))

    heading = heading.strip().lower()
    if bracketed := re.fullmatch(r"([^\[(]*)[\[(](.*)[\])]", heading):
        name, unit = named(bracketed[1]), bracketed[2].replace(" ", "")
        if not name:
            return None
        units = _COLUMNS[name][1]
        return name, units.get(unit) if units and unit.strip("-") else 1.0
    if name := named(heading):
        return name, 1.0
    stem, _, unit = heading.replace(" ", "_").rpartition("_")
    name = named(stem)
    return (name, _COLUMNS[name][1][unit]) if name and unit in _COLUMNS[name][1] else None
