"""Keeps `scene["robot"]` true under `physics=flight`, at no cost until somebody looks at it."""

from collections.abc import Callable
from typing import Any

import torch
import warp as wp
from isaaclab_newton.assets import RigidObject
from isaaclab_newton.physics import NewtonManager
from torch import Tensor

from liequad.errors import UserError
from liequad.flight.dynamics import State
from liequad.geometry import so3
from liequad.geometry.vectors import zeros
from liequad.runtime.restarts import assign
from liequad.runtime.scene_quadrotor import to_scene


class WatchedRigidObject(RigidObject):
    """Reports each use of `data`, through which every reader and writer of a Newton rigid object goes."""

    on_use: Callable[[], None] | None = None

    @property
    def data(self) -> Any:
        if torch.compiler.is_compiling():
            torch._dynamo.graph_break("it reads the scene")
        if self.on_use is not None:
            self.on_use()
        return self._data


class Mirror:
    """Copies state, mass and inertia between the flight's tensors and the scene.

    It starts at the first use of the robot's data and never stops, since the user may have kept a reference.
    Inside a compiled graph it does nothing: the graph's caller pulls before and pushes after.
    """

    def __init__(self, scene: Any, state: State, mass: Tensor, inertia: Tensor) -> None:
        self._robot, self._origins = scene["robot"], scene.env_origins
        self._data = self._robot.data
        self._state, self._mass, self._inertia = state, mass, inertia
        model: Any = NewtonManager.get_model()
        self._gravity = wp.to_torch(model.gravity)
        self._first_gravity = self._gravity.clone()
        self._used = False
        self.watched = False
        self.external_b: Tensor | None = None
        """Force [N] and torque [N·m] from the robot's wrench composers, [N, 6], once there has been any."""
        self._robot.on_use = self.watch

    def watch(self) -> None:
        """Note that the scene is in use, and may be written to."""
        if not self.watched:
            self.watched = True
            self.push()
        self._used = True

    def push(self, elapsed: float = 0.0) -> None:
        """Write to the scene, `elapsed` seconds of flight after the last time."""
        if torch.compiler.is_compiling() or not self.watched:
            return
        data = self._data
        self._pose, self._velocity = to_scene(self._state, self._origins)
        data.root_link_pose_w.torch.copy_(self._pose)
        data.root_com_vel_w.torch.copy_(self._velocity)
        data.body_mass.torch[:, 0] = self._mass
        data.body_inertia.torch[:, 0, ::4] = self._inertia
        data._reset_pose()
        data._reset_velocity()
        if elapsed:
            data.update(elapsed)

    def pull(self) -> None:
        """Take what was written to the scene. The rest stays, since world coordinates would round it."""
        if torch.compiler.is_compiling() or not self._used:
            return
        self._used = False
        data, x = self._data, self._state
        pose, velocity = data.root_link_pose_w.torch, data.root_com_vel_w.torch
        if not (torch.equal(pose, self._pose) and torch.equal(velocity, self._velocity)):
            moved, pushed = pose != self._pose, velocity != self._velocity
            x.p_w.copy_(torch.where(moved[:, :3], pose[:, :3] - self._origins, x.p_w))
            x.v_w.copy_(velocity[:, :3])
            x.q.copy_(pose[:, 3:])
            assign(x.omega_b, (moved[:, 3:].any(1) | pushed[:, 3:].any(1)), so3.unrotate(x.q, velocity[:, 3:]))
            self._pose, self._velocity = pose.clone(), velocity.clone()
        self._mass.copy_(data.body_mass.torch[:, 0])
        self._inertia.copy_(data.body_inertia.torch[:, 0, ::4])

    def begin_step(self) -> None:
        """Take everything that the scene has been told since the last step."""
        self._notice_wrenches()
        if self.watched:
            self._used = True
            self.pull()
            self._refuse_what_flight_lacks()

    def take_wrenches(self) -> None:
        """Fill `external_b` for one physics step, which uses up the instantaneous wrench."""
        if torch.compiler.is_compiling():
            return
        composers = self._notice_wrenches()
        if self.external_b is not None:
            self.external_b.zero_()
            for composer in composers:
                self.external_b[:, :3] += composer.out_force_b.torch[:, 0]
                self.external_b[:, 3:] += composer.out_torque_b.torch[:, 0]
            self._robot.instantaneous_wrench_composer.reset()

    def _notice_wrenches(self) -> list[Any]:
        composers = self._robot.permanent_wrench_composer, self._robot.instantaneous_wrench_composer
        active = [composer for composer in composers if composer.active]
        if active and self.external_b is None:
            self.watch()
            self.external_b = zeros(len(self._mass), 6, self._mass.device)
        return active

    def _refuse_what_flight_lacks(self) -> None:
        products = self._data.body_inertia.torch[:, 0, [1, 2, 5]]
        for changed, what in (
            (self._data.body_com_pos_b.torch.any(), "a shifted centre of mass"),
            ((products.abs() > 1e-4 * self._inertia).any(), "products of inertia"),
            (not torch.equal(self._gravity, self._first_gravity), "gravity that changes during a run"),
        ):
            if changed:
                raise UserError(f"physics=flight does not simulate {what}. Use physics=newton_mjwarp.")
