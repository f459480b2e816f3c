"""The Newton side of `physics=flight`. Newton holds the scene for viewers and terms, and the env moves the vehicle."""

from typing import Any

from isaaclab_newton.physics import NewtonManager
from newton import Model
from newton.solvers import SolverBase


class HoldingSolver(SolverBase):
    """Leaves every body where it was put."""

    def step(self, *args: Any, **kwargs: Any) -> None:
        pass


class NewtonFlightManager(NewtonManager):
    """Isaac Lab recognises a Newton backend by the start of this class's name."""

    @classmethod
    def _build_solver(cls, model: Model, solver_cfg: Any) -> None:
        NewtonManager._solver = HoldingSolver(model)
        NewtonManager._use_single_state = True
        NewtonManager._needs_collision_pipeline = False
        NewtonManager._supports_rigid_body_force_input = True
