"""Gymnasium wrappers that put any rotation representation in the place of an env's own orientation action."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.vector.utils import batch_space
from torch import Tensor

from liequad.errors import UserError, unknown
from liequad.geometry import so3
from liequad.geometry.representations import NAMED, RotationAction

FORMATS: dict[str, Callable[[Tensor], Tensor]] = {
    "rotvec": so3.log,
    "euler": so3.to_euler,
    "quat": lambda q: q,
    "quat_wxyz": lambda q: q.roll(1, -1),
    "matrix": lambda q: so3.columns(so3.inverse(q)),
}
"""How an env writes a rotation, from a quaternion. Its matrix goes row by row, as NumPy flattens one."""

FRAMES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "body": lambda q, turn: turn,
    "base": lambda q, turn: so3.multiply(so3.multiply(q, turn), so3.inverse(q)),
    "absolute": so3.multiply,
}
"""Which rotation X an env takes, for its orientation R and a body-frame turn Δ: it goes to R·X, to X·R or to X."""


class _Conversion:
    """Goes before a Gymnasium wrapper of one env or of many among the bases."""

    env: Any
    action_space: Any

    def __init__(
        self,
        env: Any,
        rotation: RotationAction | str,
        *,
        orientation: Callable[[Any], Any],
        takes: str,
        frame: str,
        start: int = 0,
        unit: float = 1.0,
    ) -> None:
        """
        Args:
            rotation: the policy's action, or a key of `NAMED`.
            orientation: from an observation to the present orientation, xyzw, in the frame that the env's action uses.
            takes: a key of `FORMATS`.
            frame: a key of `FRAMES`.
            start: where the rotation begins in the env's action. The values around it pass through.
            unit: what a value of 1 in the env's action stands for, such as 0.5 rad.
        """
        many = isinstance(env, gym.vector.VectorEnv)
        if many != isinstance(self, gym.vector.VectorWrapper):
            raise UserError("A single env needs RotationActionWrapper, and a vector env VectorRotationActionWrapper.")
        super().__init__(env)  # pyright: ignore[reportCallIssue]
        if not isinstance(rotation, RotationAction):
            rotation = _choose("rotation action", rotation, NAMED)
        if not 0 < unit < math.inf:
            raise UserError(f"'unit' is a positive number, not {unit!r}.")
        self.rotation: RotationAction = rotation
        self._write, self._express = _choose("format", takes, FORMATS), _choose("frame", frame, FRAMES)
        self._orientation, self._unit, self._q = orientation, unit, None

        own = env.single_action_space if many else env.action_space
        size = len(self._write(torch.tensor([0.0, 0.0, 0.0, 1.0])))
        if not isinstance(own, gym.spaces.Box) or len(own.shape) != 1 or not np.issubdtype(own.dtype, np.floating):
            raise UserError(f"The env's action must be a flat Box of floats, not {own}.")
        if not isinstance(start, int | np.integer) or not 0 <= start <= own.shape[0] - size:
            raise UserError(f"The {size} values of a {takes} do not fit at index {start!r} of {own.shape[0]} actions.")
        self.values = slice(start, start + self.rotation.size)
        """Where the rotation lies in the policy's action."""
        own_values = slice(start, start + size)
        self._bounds: tuple[np.ndarray, np.ndarray] | None = own.low[own_values] - 1e-5, own.high[own_values] + 1e-5
        reach = unit * float(np.minimum(own.high, -own.low)[own_values].min())
        if size == 3 and frame != "absolute" and reach < self.rotation.max_step * (1 - 1e-6):
            raise UserError(
                f"The env takes turns of at most {reach:.3g} rad about an axis, and clipping a larger one would bend "
                f"it. Lower the rotation action's max_step from {self.rotation.max_step:.3g}, or check 'unit'."
            )
        ones = np.ones(self.rotation.size, own.dtype)
        low, high = _splice(own.low, own_values, -ones), _splice(own.high, own_values, ones)
        self.action_space = gym.spaces.Box(low, high, dtype=own.dtype.type)
        if many:
            self.single_action_space = self.action_space
            self.action_space = batch_space(self.single_action_space, env.num_envs)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        return self._note(self.env.reset(seed=seed, options=options))

    def step(self, action: Any) -> Any:
        return self._note(self.env.step(self.convert(action)))

    def _note(self, result: tuple[Any, ...]) -> tuple[Any, ...]:
        q = np.asarray(self._orientation(result[0]), dtype=float)
        shape = (*self.env.action_space.shape[:-1], 4)
        if q.shape != shape:
            raise UserError(f"'orientation' must give xyzw quaternions of shape {shape}, not {q.shape}.")
        length = np.linalg.norm(q, axis=-1, keepdims=True)
        if not (abs(length - 1) < 0.1).all():
            raise UserError(f"'orientation' must give unit quaternions, not {q}.")
        self._q = torch.from_numpy(q / length)
        return result

    @torch.inference_mode()
    def convert(self, action: Any) -> np.ndarray:
        """The env's own action, for the policy's and the last observation."""
        if self._q is None:
            raise gym.error.ResetNeeded("Call reset before step: a rotation action needs the present orientation.")
        action, space = np.asarray(action, dtype=float), self.action_space
        if action.shape != space.shape:
            raise UserError(f"The action must have the shape {space.shape}, not {action.shape}.")
        if np.isnan(action).any():
            raise UserError("The action holds a NaN.")
        turn = self.rotation.step(torch.from_numpy(action[..., self.values].clip(-1, 1)), self._q)
        written = self._write(self._express(self._q, turn)).numpy() / self._unit
        if self._bounds and ((written < self._bounds[0]) | (written > self._bounds[1])).any():
            # No error, since an env may bound its absolute angles on purpose.
            self._bounds = None
            warnings.warn(
                "A rotation lies outside the env's action space, and clipping it would give another. Check 'unit'.",
                stacklevel=2,
            )
        return _splice(action, self.values, written).astype(space.dtype)


class RotationActionWrapper(_Conversion, gym.Wrapper):
    """For one env. Wrap it once for each rotation in its action, the last one first."""


class VectorRotationActionWrapper(_Conversion, gym.vector.VectorWrapper):
    """For a vector env, whose actions it converts in one batch."""


def _choose[T](kind: str, name: str, table: dict[str, T]) -> T:
    if name not in table:
        raise unknown(kind, str(name), table)
    return table[name]


def _splice(values: np.ndarray, old: slice, new: np.ndarray) -> np.ndarray:
    return np.concatenate([values[..., : old.start], new, values[..., old.stop :]], axis=-1)
