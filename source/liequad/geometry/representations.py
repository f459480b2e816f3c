"""The ways to write a rotation as a policy's action, after Schuck et al., "A Primer on SO(3) Action Representations".

An action a lies in [−1, 1]ⁿ. A global action names the commanded attitude, and a delta the change from the present.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from liequad.errors import UserError, unknown
from liequad.geometry import projection, so3
from liequad.geometry.symmetry import INVARIANT, VECTORS
from liequad.geometry.vectors import pack

MAX_STEP = math.pi / 10
"""The primer's α [rad]: the largest turn that one action asks for."""

CENTRINGS = ("additive", "scaled", "none")

_EULER_SCALE = 0.488
"""The primer's factor on scaled Euler increments, which keeps the corner of the action box near a turn of α."""


def _euler_angles(a: Tensor) -> Tensor:
    roll, pitch, yaw = a.unbind(-1)
    return pack(math.pi * roll, math.pi / 2 * pitch, math.pi * yaw)


@dataclass(frozen=True)
class Representation:
    """One way to write a rotation as n numbers."""

    identity: tuple[float, ...]
    """The n numbers of no rotation."""
    decode: Callable[[Tensor], Tensor]
    """From [..., n] to a unit quaternion [..., 4]."""
    encode: Callable[[Tensor], Tensor] | None = None
    """The inverse, for representations with more than three numbers: only they have actions to project."""
    asymmetry: str | None = None
    """Why a global action does not turn like a list of vectors when the scene turns about z, if it does not."""


REPRESENTATIONS = {
    "matrix": Representation((1, 0, 0, 0, 1, 0, 0, 0, 1), projection.nearest_rotation, so3.columns),
    "quat": Representation(
        (0, 0, 0, 1),
        projection.unit_quaternion,
        lambda q: q,
        asymmetry="a full turn about z negates a quaternion but leaves the observation as it was",
    ),
    "tangent": Representation(
        (0, 0, 0),
        lambda a: so3.exp(math.pi * a),
        asymmetry="a turn about z changes a rotation vector non-linearly",
    ),
    "euler": Representation(
        (0, 0, 0),
        lambda a: so3.from_euler(_euler_angles(a)),
        asymmetry="a turn about z adds to the yaw angle, which is no linear map",
    ),
    "6d": Representation((1, 0, 0, 0, 1, 0), projection.gram_schmidt, lambda q: so3.columns(q)[..., :6]),
}


@dataclass(frozen=True)
class RotationAction:
    """A representation with its options: all that a task and a policy head must agree on."""

    representation: str = "tangent"
    """A key of `REPRESENTATIONS`."""
    delta: bool = True
    scaled: bool = True
    """Whether a delta's range is shrunk from a half turn to about `max_step`."""
    centring: str = "additive"
    """How a policy's zero output becomes no rotation, for a delta: see `RotationHead.centre`."""
    project_samples: bool = False
    """The primer's ablation: a stochastic policy projects what it samples, which spoils its log-probabilities."""
    max_step: float = MAX_STEP
    """α [rad]."""

    def __post_init__(self) -> None:
        if self.representation not in REPRESENTATIONS:
            raise unknown("rotation representation", str(self.representation), REPRESENTATIONS)
        if self.centring not in CENTRINGS:
            raise unknown("centring", str(self.centring), CENTRINGS)
        for name in ("delta", "scaled", "project_samples"):
            if not isinstance(getattr(self, name), bool):
                raise UserError(f"A rotation action's '{name}' is true or false, not {getattr(self, name)!r}.")
        if not isinstance(self.max_step, int | float) or not 0 < self.max_step <= math.pi:
            raise UserError(f"A rotation action's 'max_step' is an angle in (0, π] rad, not {self.max_step!r}.")

    @property
    def form(self) -> Representation:
        return REPRESENTATIONS[self.representation]

    @property
    def size(self) -> int:
        """n, the number of values in an action."""
        return len(self.form.identity)

    @property
    def uses_frame(self) -> bool:
        """Whether an action's effect depends on the frame that the attitude is expressed in."""
        return not self.delta or self.representation == "euler"

    def symmetry_pattern(self) -> str:
        """How the n values change when that frame's contents turn about its z axis, as `symmetry` spells it."""
        if self.delta:
            return INVARIANT * self.size
        if self.form.asymmetry:
            raise UserError(
                f"A global '{self.representation}' action cannot be equivariant: {self.form.asymmetry}. "
                "Use act_matrix, act_6d or any act_delta_* preset with net_emlp."
            )
        return VECTORS * (self.size // 3)

    def turn(self, a: Tensor, q: Tensor) -> Tensor:
        """Rᵀ·R_cmd [..., 4]: the body-frame turn that the action a [..., n] asks of the attitude q [..., 4]."""
        if not self.delta:
            return so3.between(q, self.form.decode(a))
        shrink = self.max_step / math.pi
        if self.representation == "tangent":
            # Unscaled, the corner of the action box is a half turn.
            return self.form.decode(a * (shrink if self.scaled else 1 / math.sqrt(3)))
        if self.representation == "euler":
            increment = _euler_angles(a) * (_EULER_SCALE * shrink if self.scaled else 1.0)
            return so3.between(q, so3.from_euler(so3.to_euler(q) + increment))
        turn = self.form.decode(a)
        return so3.exp(shrink * so3.log(turn)) if self.scaled else turn

    def step(self, a: Tensor, q: Tensor) -> Tensor:
        """`turn`, cut short along its geodesic at α. The attitude to go to is q ⊗ step."""
        return so3.limit_angle(self.turn(a, q), self.max_step)


NAMED = {
    f"{'delta_' if delta else ''}{name}": RotationAction(name, delta, scaled=delta and name == "tangent")
    for name in REPRESENTATIONS
    for delta in (False, True)
}
"""Each representation as a global action and as a delta. As in the primer's table, only the tangent delta is scaled."""
