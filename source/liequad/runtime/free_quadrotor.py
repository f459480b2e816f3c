"""The vehicles under `physics=flight`, where torch tensors hold the state and the scene mirrors it."""

from typing import Any

import torch
from torch import Tensor

from liequad.flight.dynamics import State, derivative, runge_kutta
from liequad.geometry.vectors import zeros
from liequad.runtime.mirror import Mirror
from liequad.runtime.quadrotor import Quadrotor
from liequad.runtime.restarts import assign


class FreeQuadrotor(Quadrotor):
    """Free flight with no contacts, relative to each env's origin so that far envs lose no precision."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        vehicle, count, device = env.vehicle, env.num_envs, env.device
        self._state = State(*(zeros(count, width, device) for width in (3, 3, 4, 3)))
        self._state.q[:, 3] = 1
        self._mass = torch.full((count,), vehicle.mass, device=device)
        self._inertia = zeros(count, 3, device).copy_(torch.tensor(vehicle.inertia))
        self._gravity_w = torch.tensor(env.cfg.sim.gravity, device=device)
        self.mirror = Mirror(env.scene, self._state, self._mass, self._inertia)

    @property
    def state(self) -> State:
        self.mirror.pull()
        return self._state

    @property
    def mass(self) -> Tensor:
        self.mirror.pull()
        return self._mass

    def place(self, mask: Tensor, state: State) -> None:
        for buffer, value in zip(self.state, state, strict=True):
            assign(buffer, mask, value)
        self.mirror.push()

    def set_body(self, mask: Tensor, mass: Tensor, inertia: Tensor) -> None:
        self.mirror.pull()
        assign(self._mass, mask, mass)
        assign(self._inertia, mask, inertia)
        self.mirror.push()

    def advance(self) -> None:
        """One physics step."""
        self.mirror.take_wrenches()
        wrench, external, dt = self.wrench, self.mirror.external_b, self._dt
        if external is not None:
            wrench = wrench + torch.nn.functional.pad(external[:, 3:], (1, 0))

        def f(x: State) -> State:
            force_b = self.drag_b(x)
            if external is not None:
                force_b = external[:, :3] if force_b is None else force_b + external[:, :3]
            return derivative(x, wrench, self._mass, self._inertia, self._gravity_w, force_b)

        for buffer, value in zip(self._state, runge_kutta(f, self.state, dt), strict=True):
            buffer.copy_(value)
        self.mirror.push(elapsed=dt)
