"""How well `liequad fit` recovers RotorPy's Hummingbird from noisy logs. It needs the rotorpy extra."""

import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import typer
import yaml
from rotorpy.controllers.quadrotor_control import SE3Control
from rotorpy.vehicles.hummingbird_params import quad_params
from rotorpy.vehicles.multirotor import Multirotor
from scipy.spatial.transform import Rotation

from liequad.evaluation.fit import fit
from liequad.flight.vehicle import load_vehicle

STEP = 0.01
NOISE = 0.001, 0.01, np.radians(0.5), 0.02
"""Of position [m], velocity [m/s], attitude [rad] and body rates [rad/s], as in the lemniscate scenarios."""
HEADER = "t,px,py,pz,vx,vy,vz,qx,qy,qz,qw,wx,wy,wz,u1,u2,u3,u4"
ORDER = [1, 2, 3, 0]
"""RotorPy counts rotors from the front left, and liequad from the front right."""


def reference(t: float) -> dict[str, Any]:
    """A Lissajous curve of up to 2.7 m/s, with a swinging heading."""
    size, rate = np.array([1.5, 1.0, 0.5, 0.8]), np.array([1.1, 1.9, 1.5, 1.3])
    p, v, a = (size * rate**order * np.sin(rate * t + order * np.pi / 2) for order in range(3))
    return {"x": p[:3], "x_dot": v[:3], "x_ddot": a[:3], "yaw": p[3], "yaw_dot": v[3]}


def record(path: Path, seconds: float, lag: float, shake: float, thrust_scale: float, seed: int) -> None:
    """Log RotorPy's SE(3) controller, which sees the noisy state, with all of RotorPy's aerodynamics on.

    Every 40 ms each rotor's command gets a new offset, within ± `shake` of its hover thrust. A rotor gives
    `thrust_scale` times what the log says was commanded.
    """
    params, rng = quad_params | {"tau_m": lag}, np.random.default_rng(seed)
    vehicle, controller = Multirotor(params, control_abstraction="cmd_motor_thrusts"), SE3Control(params)
    hover, rows, offset = params["mass"] * 9.81 / 4, [], np.zeros(4)
    state = {"x": np.zeros(3), "v": reference(0)["x_dot"], "q": np.eye(4)[3], "w": np.zeros(3), "wind": np.zeros(3)}
    state["rotor_speeds"] = np.full(4, np.sqrt(hover / params["k_eta"]))
    for row in range(round(seconds / STEP) + 1):
        p, v, turn, w = rng.normal(0, np.array(NOISE)[:, None], (4, 3))
        q = (Rotation.from_quat(state["q"]) * Rotation.from_rotvec(turn)).as_quat()
        seen = {"x": state["x"] + p, "v": state["v"] + v, "q": q, "w": state["w"] + w}
        if row % 4 == 0:
            offset = shake * hover * rng.uniform(-1, 1, 4)
        thrusts = (controller.update(row * STEP, seen, reference(row * STEP))["cmd_motor_thrusts"] + offset).clip(0)
        rows.append(np.concatenate([[row * STEP], *seen.values(), thrusts[ORDER] / thrust_scale]))
        state = vehicle.step(state, {"cmd_motor_thrusts": thrusts}, STEP)
    np.savetxt(path, rows, delimiter=",", header=HEADER, comments="")


def trial(folder: Path, seed: int, seconds: float = 20.0, lag: float = 0.005, shake: float = 0.2) -> tuple[dict, dict]:
    """The fit's report, and its errors as shares of the truth. Each first guess is 30% too high or too low."""
    off = 1 + 0.3 * np.random.default_rng(seed).choice([-1, 1], 4)
    truth = {
        "inertia": [quad_params[key] for key in ("Ixx", "Iyy", "Izz")],
        "thrust_scale": 1 / off[0],
        "lag": [lag] * 2,
    }
    record(folder / "log.csv", seconds, lag, shake, truth["thrust_scale"], seed)
    guess = load_vehicle("hummingbird").model_dump(mode="json") | {"lag": truth["lag"]}
    for name, factor in (("inertia", off[1]), ("lag", off[2]), ("quadratic_drag", off[3]), ("rotor_drag", off[3])):
        guess[name] = (factor * np.array(guess[name])).tolist()
    (folder / "guess.yaml").write_text(yaml.safe_dump(guess))
    started = time.perf_counter()
    report = fit(folder / "log.csv", str(folder / "guess.yaml"), folder / "fitted.yaml", force=True)
    errors = {name: np.atleast_1d(report["parameters"][name]) / value - 1 for name, value in truth.items()}
    return report | {"fit_s": time.perf_counter() - started}, errors


def main(seeds: int = 3, seconds: float = 20.0, lag: float = 0.005, shake: float = 0.2) -> None:
    """Print each seed's errors. `lag` [s] is the true one, and RotorPy's own is the default."""
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as folder:
            report, errors = trial(Path(folder), seed, seconds, lag, shake)
        figures = ", ".join(f"{name} {(100 * error).round(1).tolist()}%" for name, error in errors.items())
        print(f"seed {seed}: {figures}, in {report['fit_s']:.1f} s. Undetermined: {report['undetermined']}")


if __name__ == "__main__":
    typer.run(main)
