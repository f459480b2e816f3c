"""What a real flight adds: action delay, wind and sensor noise."""

import math
from typing import Any

import torch
from isaaclab.utils import configclass
from torch import Tensor

from liequad.errors import UserError, say
from liequad.flight.dynamics import State
from liequad.geometry import so3
from liequad.geometry.vectors import pack, zeros
from liequad.runtime.restarts import MaskedReset, assign, uniform


@configclass
class ConditionsCfg:
    """Each episode draws uniformly from each range, which is given as (least, most)."""

    delay_ms: tuple[float, float] = (0.0, 0.0)
    """From an observation to its action's arrival at the vehicle."""
    wind_m_s: tuple[float, float] = (0.0, 0.0)
    """Steady and horizontal, from any direction. It acts through the vehicle's drag."""
    noise: tuple[float, float] = (0.0, 0.0)
    """Gaussian noise on the observed state, in multiples of `noise_std`."""
    noise_std: tuple[float, float, float, float] = (0.001, 0.01, math.radians(0.5), 0.02)
    """Of position [m], velocity [m/s], attitude [rad] and body rates [rad/s], on each axis."""


class Conditions(MaskedReset):
    """Each env's conditions. What the config turns off is None, and costs nothing."""

    def __init__(self, cfg: ConditionsCfg, env: Any) -> None:
        self.cfg, self._env = cfg, env
        count, device = env.num_envs, env.device
        self.delay = zeros(count, 1, device) if cfg.delay_ms[1] else None
        """[s], [N, 1]."""
        self.wind_w = zeros(count, 3, device) if cfg.wind_m_s[1] else None
        """[m/s], [N, 3]."""
        self._level = zeros(count, 1, device) if cfg.noise[1] else None
        self._longest_delay_ms = cfg.delay_ms[1]
        if self.wind_w is not None and not env.vehicle.has_drag:
            say(f"Wind does not act on {env.vehicle.name}, whose file gives no drag.")
        self._noise = zeros(count, 12, device)
        self._std = torch.tensor(cfg.noise_std, dtype=torch.float, device=device).repeat_interleave(3)

    def draw(self, count: int) -> Tensor:
        if self.cfg.delay_ms[1] > self._longest_delay_ms:
            raise UserError("env.conditions.delay_ms cannot grow during a run. Start from its largest value.")
        for key, buffer in (("wind_m_s", self.wind_w), ("noise", self._level)):
            if buffer is None and getattr(self.cfg, key)[1]:
                raise UserError(f"env.conditions.{key} cannot be switched on during a run. Start it above zero.")
        if self.delay is None and self.wind_w is None and self._level is None:
            return super().draw(count)
        *shares, turn = ((uniform(count, 4, self._env.device) + 1) / 2).unbind(1)
        ranges = self.cfg.delay_ms, self.cfg.noise, self.cfg.wind_m_s
        delay, level, wind = (low + (high - low) * share for (low, high), share in zip(ranges, shares, strict=True))
        return pack(delay / 1000, level, wind * (math.tau * turn).cos(), wind * (math.tau * turn).sin(), 0 * wind)

    def restart(self, mask: Tensor, drawn: Tensor) -> None:
        for buffer, start, end in ((self.delay, 0, 1), (self._level, 1, 2), (self.wind_w, 2, 5)):
            if buffer is not None:
                assign(buffer, mask, drawn[:, start:end])

    def draw_noise(self) -> None:
        """Once an env step, so that all terms of a step see the same noise."""
        if self._level is not None:
            self._noise.T.normal_()

    def measure(self, x: State) -> State:
        """The state as sensors report it."""
        if self._level is None:
            return x
        p, v, turn, omega = (self._noise * self._std * self._level).split(3, dim=1)
        q = so3.multiply(x.q, pack(*(turn / 2).unbind(1), torch.ones_like(turn[:, 0])))
        return State(x.p_w + p, x.v_w + v, so3.normalize(q), x.omega_b + omega)
