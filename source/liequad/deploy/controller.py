"""The whole controller as one function of tensors: raw state and reference in, physical commands out."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from liequad.deploy.stand_in import GROUP, action_term, decode, memories, observe, stand_in
from liequad.flight.dynamics import State
from liequad.flight.flatness import Flat, flat_states
from liequad.flight.rotors import motor_commands
from liequad.geometry import so3
from liequad.geometry.vectors import dot

LARGEST = 1e6
"""A larger input is a fault, since its products could overflow. NaN fails the same comparison."""

_UNIT_TOLERANCE = 0.2
"""On a quaternion's squared length."""


def _usable(*values: Tensor) -> Tensor:
    """Whether every number is within `LARGEST`, [1, 1]."""
    flat = torch.cat([value.reshape(1, -1) for value in values], dim=1)
    return torch.where(flat.abs() < LARGEST, 0.0, 1.0).sum(1, keepdim=True) < 0.5


class Controller:
    """One vehicle's control step, made of the terms of `env` and its actor. Tensors have no batch axis.

    `metadata.MEANINGS` describes the inputs and outputs.
    """

    def __init__(self, env: Any, actor: Callable[[dict[str, Tensor]], Tensor]) -> None:
        self._env, self._actor = env, actor
        self.term = action_term(env)
        self._hover = torch.tensor(self.term.hover_action)
        self._widths = [1, self.term.action_dim, self.term.action_dim, *(m._value.shape[1] for m in memories(env))]
        self.steps_ahead = self._find_steps_ahead()
        """For each row of the input `reference`, how many control periods from now it lies."""

    def at_rest(self) -> dict[str, Tensor]:
        """The inputs of a first step, at rest on a setpoint at the origin."""
        return {
            "position_w": torch.zeros(3),
            "velocity_w": torch.zeros(3),
            "attitude_xyzw": torch.tensor([0.0, 0.0, 0.0, 1.0]),
            "rates_b": torch.zeros(3),
            "reference": torch.zeros(len(self.steps_ahead), 5, 4),
            "memory": torch.zeros(sum(self._widths)),
        }

    def __call__(self, *inputs: Tensor) -> dict[str, Tensor]:
        """The outputs by name, from the inputs in the order of `at_rest`."""
        p_w, v_w, q, omega_b, reference, memory = (each[None] for each in inputs)
        is_attitude = ((dot(q, q) - 1).abs() < _UNIT_TOLERANCE)[:, None]
        x = State(p_w, v_w, so3.normalize(torch.where(is_attitude, q, q.new_tensor([0, 0, 0, 1]))), omega_b)
        flats = flat_states(reference[0].transpose(0, 1), self._env.cfg.commands.reference.level)

        @functools.cache
        def ahead(seconds: float) -> Flat:
            row = self.steps_ahead.index(round(seconds / self._env.step_dt))
            *state, force_w, omega_rate_d = (part[row : row + 1] for part in (*flats.state, *flats[1:]))
            return Flat(State(*state), force_w, omega_rate_d)

        flying, last, before_last, *values = memory.split(self._widths, dim=1)
        world = stand_in(self._env, x, ahead, last, before_last)
        observation, values = observe(self._env, world, values, flying > 0)
        wanted = self._actor({GROUP: observation})
        action = wanted.clamp(-1, 1)
        sent = decode(self.term, x, world, action)

        # A runtime's clamp or ReLU may turn NaN into a number, so the values on both sides of the network are checked.
        ok = is_attitude & _usable(*inputs, observation, wanted, *sent.values())
        safe = self._fallback(x.q)
        sent = {name: torch.where(ok, value, safe[name]) for name, value in sent.items()}
        kept = torch.where(_usable(memory), memory, 0.0)
        outputs = self.with_derived(sent) | {
            "action": torch.where(ok, action, self._hover),
            "next_memory": torch.where(ok, torch.cat([torch.ones_like(flying), action, last, *values], dim=1), kept),
            "fault": torch.where(ok, 0.0, 1.0),
        }
        return {name: value[0] for name, value in outputs.items()}

    def with_derived(self, sent: dict[str, Tensor]) -> dict[str, Tensor]:
        """`sent`, [N, ...], with the same commands in the other forms that a firmware may take."""
        curve, derived = self._env.vehicle.command_curve, {}
        if "thrusts" in sent:
            derived["wrench"] = self._env.quadrotor.rotors.mix(sent["thrusts"])
        if curve and "thrusts" in sent:
            derived["motor_commands"] = motor_commands(sent["thrusts"], curve)
        elif curve:
            derived["throttle"] = motor_commands(sent["thrust"] / 4, curve)
        return sent | derived

    def _fallback(self, q: Tensor) -> dict[str, Tensor]:
        """The commands during a fault: the weight as thrust, and no turn but towards level."""
        weight = self._env.vehicle.weight
        return {
            "thrusts": torch.tensor(weight / 4),
            "thrust": torch.tensor(weight),
            "rates_setpoint_b": torch.tensor(0.0),
            "attitude_setpoint_xyzw": so3.from_yaw(so3.yaw(q)),
        }

    def _find_steps_ahead(self) -> list[int]:
        """By noting what the observation terms ask of the reference."""
        env, asked = self._env, set()

        def ahead(seconds: float) -> Flat:
            asked.add(round(seconds / env.step_dt))
            return env.command_manager.get_term("reference").ahead(seconds)

        world = stand_in(env, env.quadrotor.state, ahead, env.action_manager.action, env.action_manager.prev_action)
        observe(env, world, [memory._value for memory in memories(env)], torch.tensor(False))
        return sorted(asked)
