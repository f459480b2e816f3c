"""An env whose vehicles RotorPy moves, and RotorPy's own SE(3) controller."""

import math
from typing import Any

import numpy as np
import torch
from rotorpy.controllers.quadrotor_control import SE3Control
from rotorpy.vehicles import hummingbird_params
from rotorpy.vehicles.multirotor import Multirotor
from torch import Tensor

from liequad.deploy.inputs import Inputs
from liequad.evaluation.trials import Actor
from liequad.flight.vehicle import Vehicle, load_vehicle
from liequad.geometry.vectors import zeros
from liequad.runtime.free_quadrotor import FreeQuadrotor
from liequad.runtime.fused_env import FusedEnv

_STATE = "x", "v", "q", "w"
_SHORTEST_LAG = 0.002
"""[s]. RotorPy's rotors cannot be instant."""


def parameters(vehicle: Vehicle) -> dict[str, Any]:
    """RotorPy's parameters, with rotors in our order.

    For `hummingbird` they are RotorPy's own, which include inflow and translational lift that training never saw.
    """
    rotors = {
        "rotor_pos": {f"r{index}": np.array([x, y, 0.0]) for index, (x, y, _) in enumerate(vehicle.rotors)},
        "rotor_directions": np.array([sign for _, _, sign in vehicle.rotors]),
    }
    if vehicle.model_copy(update={"command_curve": ()}) == load_vehicle("hummingbird"):
        return hummingbird_params.quad_params | rotors
    k_eta = vehicle.thrust_coefficient or vehicle.thrust[1] / 1500**2
    least, most, hover = (math.sqrt(thrust / k_eta) for thrust in (*vehicle.thrust, vehicle.weight / 4))
    # RotorPy's only drag that is linear in airspeed is the rotors', so linear drag becomes that, matched at hover.
    x, y, z = (drag / (4 * hover) for drag in vehicle.linear_drag)
    return {
        **rotors,
        **dict(zip(("Ixx", "Iyy", "Izz"), vehicle.inertia, strict=True)),
        **dict(zip(("c_Dx", "c_Dy", "c_Dz"), vehicle.quadratic_drag, strict=True)),
        **dict.fromkeys(("Ixy", "Iyz", "Ixz", "k_flap"), 0.0),
        **{"mass": vehicle.mass, "num_rotors": 4, "k_eta": k_eta, "k_m": k_eta * vehicle.torque_ratio},
        **{"k_d": vehicle.rotor_drag + (x + y) / 2, "k_z": z, "rotor_speed_min": least, "rotor_speed_max": most},
        "tau_m": max(sum(vehicle.lag) / 2, _SHORTEST_LAG),
    }


class RotorPyQuadrotor(FreeQuadrotor):
    """Rotors, air and rigid body are RotorPy's. Each episode's mass, inertia, lag and wind are handed to it."""

    thrusts: Tensor

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.thrusts, self._asked = (zeros(env.num_envs, 4, env.device) for _ in range(2))  # pyright: ignore
        self._nominal, self._models = parameters(env.vehicle), []

    def set_body(self, mask: Tensor, mass: Tensor, inertia: Tensor) -> None:
        super().set_body(mask, mass, inertia)
        if mask.any():
            self._models = []

    def drive(self, thrusts: Tensor) -> None:
        self._asked.copy_(thrusts)

    def advance(self) -> None:
        self._models = self._models or [self._model(index) for index in range(len(self.thrusts))]
        wind_w, k_eta = self.conditions.wind_w, self._nominal["k_eta"]
        buffers = dict(zip(_STATE, (part.numpy() for part in self.state), strict=True))
        for index, model in enumerate(self._models):
            state = {name: buffer[index] for name, buffer in buffers.items()}
            state["wind"] = np.zeros(3) if wind_w is None else wind_w[index].numpy()
            state["rotor_speeds"] = np.sqrt(self.thrusts[index].numpy() / k_eta)
            state = model.step(state, {"cmd_motor_thrusts": self._asked[index].double().numpy()}, self._dt)
            for name, buffer in buffers.items():
                buffer[index] = state[name]
            self.thrusts[index] = torch.from_numpy(k_eta * state["rotor_speeds"] ** 2)
        self.apply_wrench(self.rotors.mix(self.thrusts))
        self.mirror.push(elapsed=self._dt)

    def _model(self, index: int) -> Multirotor:
        own: dict[str, float] = dict(zip(("Ixx", "Iyy", "Izz"), self._inertia[index].tolist(), strict=True))
        own["mass"] = self._mass[index].item()
        if self.lag is not None:
            own["tau_m"] = max(self.lag[index].mean().item(), _SHORTEST_LAG)
        return Multirotor(self._nominal | own, control_abstraction="cmd_motor_thrusts")


class RotorPyEnv(FusedEnv):
    """Starts, references, delay and noise are liequad's, so that its trials are those of any other physics."""

    def _make_quadrotor(self) -> FreeQuadrotor:
        return RotorPyQuadrotor(self)


def se3_actor(env: Any) -> Actor:
    """RotorPy's controller with its own gains, which knows the nominal vehicle and sees the noisy state."""
    controller, inputs = SE3Control(parameters(env.vehicle)), Inputs(env, [0.0])
    firmware = env.action_manager.get_term("control")

    def thrusts(given: dict[str, np.ndarray]) -> np.ndarray:
        *state, (reference,) = given.values()
        flat = dict(zip(("x", "x_dot", "x_ddot", "x_dddot", "x_ddddot"), reference[:, :3], strict=True))
        flat |= {"yaw": reference[0, 3], "yaw_dot": reference[1, 3]}
        return controller.update(0.0, dict(zip(_STATE, state, strict=True)), flat)["cmd_motor_thrusts"]

    def act(_: dict[str, Tensor]) -> Tensor:
        firmware.command.copy_(torch.from_numpy(np.stack([thrusts(given) for given in inputs()])))
        return env.quadrotor.rotors.shares(firmware.command)

    return act
