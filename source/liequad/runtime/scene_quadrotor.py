"""The vehicles on a stock physics backend, where the scene holds the state."""

from typing import Any, cast

import torch
from torch import Tensor

from liequad.flight.dynamics import State
from liequad.geometry import so3
from liequad.runtime.quadrotor import Quadrotor


def to_scene(x: State, origins: Tensor) -> tuple[Tensor, Tensor]:
    """Isaac Lab's root pose [N, 7] and root velocity [N, 6], both in world coordinates."""
    return torch.cat([x.p_w + origins, x.q], dim=1), torch.cat([x.v_w, so3.rotate(x.q, x.omega_b)], dim=1)


class SceneQuadrotor(Quadrotor):
    """Reads and writes `scene["robot"]`, and pushes it through the wrench composer."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._robot = env.scene["robot"]
        self._origins = env.scene.env_origins

    @property
    def state(self) -> State:
        data = self._robot.data
        pose = data.root_link_pose_w.torch
        return State(
            pose[:, :3] - self._origins, data.root_com_vel_w.torch[:, :3], pose[:, 3:], data.root_com_ang_vel_b.torch
        )

    @property
    def mass(self) -> Tensor:
        return self._robot.data.body_mass.torch[:, 0]

    def place(self, mask: Tensor, state: State) -> None:
        if len(env_ids := mask.nonzero()[:, 0]):
            pose, velocity = to_scene(State(*(part[env_ids] for part in state)), self._origins[env_ids])
            self._robot.write_root_pose_to_sim_index(root_pose=pose, env_ids=env_ids.int())
            self._robot.write_root_velocity_to_sim_index(root_velocity=velocity, env_ids=env_ids.int())

    def set_body(self, mask: Tensor, mass: Tensor, inertia: Tensor) -> None:
        if len(env_ids := mask.nonzero()[:, 0]):
            inertias = torch.diag_embed(inertia[env_ids]).reshape(-1, 1, 9)
            self._robot.set_masses_index(masses=mass[env_ids, None], env_ids=env_ids.int())
            self._robot.set_inertias_index(inertias=inertias, env_ids=env_ids.int())

    def apply_wrench(self, wrench: Tensor) -> None:
        super().apply_wrench(wrench)
        force_b = torch.nn.functional.pad(self.wrench[:, None, :1], (2, 0))
        if self.drag is not None:
            force_b = force_b + cast(Tensor, self.drag_b(self.state))[:, None]
        # Added, not set, so that other terms' forces stay.
        self._robot.instantaneous_wrench_composer.add_forces_and_torques_index(
            forces=force_b.contiguous(), torques=self.wrench[:, None, 1:].contiguous()
        )
