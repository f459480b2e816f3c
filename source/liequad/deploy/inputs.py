"""An env's vehicles and references, as the inputs of an export."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from liequad.geometry import so3
from liequad.tasks.mdp.trajectory import TrajectoryCommand


class Inputs:
    """Call it for each env's inputs but the memory. `times_s` are those of the reference's rows."""

    def __init__(self, env: Any, times_s: Sequence[float]) -> None:
        self._env, self._command = env, env.command_manager.get_term("reference")
        self._ahead = torch.tensor([round(time / env.step_dt) for time in times_s])
        if isinstance(self._command, TrajectoryCommand):
            table = self._command.table
            times = (env.step_dt * torch.arange(table.steps + 1, dtype=torch.double)).clamp(max=table.source.duration)
            self._rows = table.source.derivatives(times).float().permute(2, 1, 0, 3).flatten(0, 1)

    def __call__(self) -> list[dict[str, np.ndarray]]:
        names = "position_w", "velocity_w", "attitude_xyzw", "rates_b", "reference"
        batches = [each.numpy() for each in (*self._env.quadrotor.measured, self._reference())]
        return [
            {name: row.copy() for name, row in zip(names, rows, strict=True)} for rows in zip(*batches, strict=True)
        ]

    def _reference(self) -> Tensor:
        """[N, K, 5, 4]"""
        command = self._command
        if isinstance(command, TrajectoryCommand):
            return self._rows[command.table.row(command._curve[:, None], command._step[:, None] + self._ahead)]
        rows, d = torch.zeros(self._env.num_envs, len(self._ahead), 5, 4), command.desired
        rows[:, :, 0] = torch.cat([d.p_w, so3.yaw(d.q)[:, None]], dim=1)[:, None]
        return rows
