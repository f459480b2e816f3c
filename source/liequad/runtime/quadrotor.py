"""The vehicles as the terms see them, whatever the physics: `env.quadrotor`."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor

from liequad.flight.drag import Drag
from liequad.flight.dynamics import State
from liequad.flight.rotors import Rotors, spin
from liequad.geometry.vectors import dot, zeros
from liequad.runtime.conditions import Conditions
from liequad.runtime.restarts import assign


class Quadrotor(ABC):
    """One vehicle in each of N envs."""

    def __init__(self, env: Any) -> None:
        vehicle, num_envs, device = env.vehicle, env.num_envs, env.device
        self.conditions = Conditions(env.cfg.conditions, env)
        self.rotors = Rotors(vehicle, device)
        self.nominal_mass = torch.tensor(vehicle.mass, device=device)
        self.wrench = zeros(num_envs, 4, device)
        """Thrust [N] and body torque [N·m] that act during the next physics step, [N, 4]."""
        self.wrench_gain = zeros(num_envs, 4, device).fill_(1)
        """The true wrench over the nominal one, from each episode's thrust, arm and torque ratio, [N, 4]."""
        self.lag = zeros(num_envs, 2, device).copy_(torch.tensor(vehicle.lag)) if any(vehicle.lag) else None
        """Each episode's rotor time constants [s], rising and falling, [N, 2]. None if the vehicle has no lag."""
        self.thrusts = None if self.lag is None and self.conditions.delay is None else zeros(num_envs, 4, device)
        """The rotors' nominal thrusts [N], [N, 4]. None where nothing depends on the past."""
        self.drag = Drag(vehicle, device) if vehicle.has_drag else None
        self.drag_gain = zeros(num_envs, 1, device).fill_(1)
        """Each episode's drag over the nominal one, [N, 1]."""
        self._dt = env.physics_dt
        self.diverged = torch.zeros(num_envs, dtype=torch.bool, device=device)
        """Where the last step gave a state that is not finite, [N]."""
        self.divergences = torch.zeros(num_envs, device=device)
        """How often that has happened, [N]."""
        self._rest = torch.tensor([0.0, 0.0, 0.0, 1.0], device=device)

    @property
    @abstractmethod
    def state(self) -> State:
        """The true state, [N, ...]. Change it with `place`."""

    @property
    def measured(self) -> State:
        """The state with this step's sensor noise."""
        return self.conditions.measure(self.state)

    @property
    @abstractmethod
    def mass(self) -> Tensor:
        """The true mass [kg], [N]."""

    @abstractmethod
    def place(self, mask: Tensor, state: State) -> None:
        """Set the state where `mask` [N] is set."""

    @abstractmethod
    def set_body(self, mask: Tensor, mass: Tensor, inertia: Tensor) -> None:
        """Set mass [kg], [N], and principal inertia [kg·m²], [N, 3], where `mask` [N] is set."""

    def apply_wrench(self, wrench: Tensor) -> None:
        """Apply a nominal wrench [N, 4] during the next physics step, with no limits."""
        self.wrench.copy_(wrench * self.wrench_gain)

    def drive(self, thrusts: Tensor) -> None:
        """Command rotor thrusts [N], [N, 4], for the next physics step."""
        thrusts = thrusts.clamp(*self.rotors.limits.unbind())
        if self.lag is not None and self.thrusts is not None:
            thrusts, end = spin(self.thrusts, thrusts, self.lag, self._dt)
            self.thrusts.copy_(end)
        self.apply_wrench(self.rotors.mix(thrusts))

    def set_thrusts(self, mask: Tensor, thrusts: Tensor) -> None:
        """Where `mask` [N] is set, start with rotors that already give `thrusts` [N], [N, 4]."""
        if self.thrusts is not None:
            assign(self.thrusts, mask, thrusts)
            assign(self.wrench, mask, self.rotors.mix(self.thrusts) * self.wrench_gain)

    def drag_b(self, x: State) -> Tensor | None:
        """The air's force [N], [N, 3], at the state x, or None for a vehicle with no drag."""
        if self.drag is None:
            return None
        wind_w = self.conditions.wind_w
        return self.drag_gain * self.drag.force_b(x.q, x.v_w if wind_w is None else x.v_w - wind_w, self.wrench[:, 0])

    def quarantine(self) -> None:
        """Mark and count the vehicles whose state is not finite, and put them at rest so that no term sees it."""
        x = self.state
        # Squares, so that a state whose reward would overflow counts too. NaN fails the comparison.
        diverged = ~(dot(x.p_w, x.p_w) + dot(x.v_w, x.v_w) + dot(x.q, x.q) + dot(x.omega_b, x.omega_b) < 1e18)
        self.diverged.copy_(diverged)
        self.divergences.add_(diverged)
        zero = self._rest[:3].expand_as(x.p_w)
        self.place(diverged, State(zero, zero, self._rest.expand_as(x.q), zero))
