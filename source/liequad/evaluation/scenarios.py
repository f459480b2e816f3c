"""The evaluation scenarios: how trials start, and when they succeed."""

import math
from dataclasses import dataclass, field

from liequad.errors import unknown


@dataclass(frozen=True)
class Scenario:
    """One protocol, for a deterministic policy and its own vehicle."""

    reference: str = "setpoint"
    start: dict[str, float] = field(default_factory=dict)
    """The parameters of the `StartState` event. With none, trials start on the curve, in its flat state."""
    heading_deg: float = 25.0
    """The bound on the starting heading error."""
    duration_s: float | None = 5.0
    """None for the whole reference."""
    vehicle_spread: float = 0.0
    """The share by which mass, inertia and lag vary."""
    delay_ms: float = 0.0
    wind_m_s: float = 0.0
    noise: float = 0.0
    """In multiples of the standard sensor noise."""
    crash: tuple[float, float, float] = (1.0, 4.0, 2 * math.pi)
    """A trial fails when a component of e_p [m], e_v [m/s] or e_ω [rad/s] reaches these."""
    max_distance_m: float = math.inf
    max_final_error_m: float = math.inf


_NO_CRASH = math.inf, math.inf, math.inf


def disturbed(reference: str) -> Scenario:
    """The whole of a reference, from a start on it, with a wrong model, delay and noise."""
    return Scenario(
        reference,
        heading_deg=0.0,
        duration_s=None,
        vehicle_spread=0.1,
        delay_ms=10.0,
        noise=1.0,
        crash=_NO_CRASH,
        max_distance_m=1.0,
    )


SCENARIOS = {
    "setpoint": Scenario(start={"position": 0.4}),
    "setpoint-wide": Scenario(start={"position": 0.5}),
    "recovery": Scenario(
        start={"position": 0.6, "velocity": 2.0, "tilt_deg": 50.0, "rate": math.pi},
        heading_deg=180.0,
        crash=_NO_CRASH,
        max_distance_m=3.0,
        max_final_error_m=0.05,
    ),
    "figure8": Scenario("figure8", start={"position": 0.5}),
    "figure8-on-curve": Scenario("figure8", heading_deg=0.0),
    **{f"lemniscate-{pace}": disturbed(f"lemniscate-{pace}") for pace in ("slow", "normal", "fast")},
}


def find_scenario(name: str) -> Scenario:
    """The scenario of that name."""
    if name.lower() not in SCENARIOS:
        raise unknown("scenario", name, SCENARIOS)
    return SCENARIOS[name.lower()]


def default_scenario(task: str) -> str:
    """The name of the scenario that a task's policies fly unless told otherwise."""
    return "lemniscate-normal" if task == "LieQuad-Track" else "setpoint"
