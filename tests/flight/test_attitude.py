"""The on-board loops, flown through the rotors' limits on vehicles that differ from the nominal one."""

import math

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from liequad.flight.attitude import AttitudeLoop, RateLoop
from liequad.flight.dynamics import State, derivative, runge_kutta
from liequad.flight.rotors import Rotors
from liequad.flight.vehicle import load_vehicle
from liequad.geometry.representations import MAX_STEP

TINY_VEHICLE = {
    "mass": 0.0434,
    "inertia": [25e-6, 28e-6, 49e-6],
    "layout": "x",
    "arm": 0.05,
    "thrust": [0.0214, 0.2],
    "torque_ratio": 0.0061,
}
CASES = pytest.mark.parametrize(
    ("vehicle", "dt", "lag"),
    [("fdcl", 0.005, 0.0), ("fdcl", 0.02, 0.0), (TINY_VEHICLE, 0.01, 0.06), (TINY_VEHICLE, 0.01, 0.136)],
)
DIRECTIONS = np.concatenate([np.eye(3), Rotation.random(9, rng=0).apply([1, 0, 0])])


def fly(vehicle, dt, lag, command, seconds):
    """The states of vehicles whose inertia is up to 20% off, under `command(state)` for their rates."""
    rotors, loop, count = Rotors(vehicle), RateLoop(vehicle, dt, lag), len(DIRECTIONS)
    inertia = torch.tensor(vehicle.inertia) * torch.linspace(0.8, 1.2, count)[:, None]
    zero, weight = torch.zeros(count, 3), torch.full((count, 1), vehicle.weight)
    states, thrusts = [State(zero, zero, torch.eye(4)[3].expand(count, 4), zero)], weight.expand(count, 4) / 4
    for _ in range(round(seconds / dt)):
        x = states[-1]
        torque = loop.torque(command(x), x.omega_b, rotors.mix(thrusts)[:, 1:])
        thrusts = thrusts.lerp(rotors.allocate(torch.cat([weight, torque], 1)), -math.expm1(-dt / lag) if lag else 1.0)
        wrench = rotors.mix(thrusts)
        states.append(runge_kutta(lambda x, w=wrench: derivative(x, w, weight[:, 0], inertia, zero), x, dt))
    return states


@CASES
def test_a_full_attitude_step_settles_with_little_overshoot(vehicle, dt, lag):
    vehicle = load_vehicle(vehicle)
    loop = AttitudeLoop(vehicle, RateLoop(vehicle, dt, lag).gain, MAX_STEP)
    target = Rotation.from_rotvec(MAX_STEP * DIRECTIONS)
    setpoint = torch.tensor(target.as_quat()).float()
    states = fly(vehicle, dt, lag, lambda x: loop.rates(setpoint, x.q), 1.5)
    progress = np.array([(Rotation.from_quat(x.q).as_rotvec() * DIRECTIONS).sum(1) for x in states]) / MAX_STEP
    assert progress.max() < 1.1
    assert progress[round(0.5 / dt), :2].min() > 0.9
    assert (Rotation.from_quat(states[-1].q).inv() * target).magnitude().max() < 0.01 * MAX_STEP


@CASES
def test_rates_are_held(vehicle, dt, lag):
    command = torch.tensor(2 * DIRECTIONS).float()
    states = fly(load_vehicle(vehicle), dt, lag, lambda _: command, 0.8)
    torch.testing.assert_close(states[-1].omega_b, command, atol=0.05, rtol=0)
