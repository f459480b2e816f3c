"""The `raptor` baseline: one pretrained recurrent policy for all vehicles, from the package foundation-policy."""

import math
from typing import Any

import torch
from torch import Tensor

from liequad.errors import require_extra
from liequad.evaluation.geometric import geometric_cfg
from liequad.evaluation.trials import Actor
from liequad.geometry import so3
from liequad.tasks.mdp.commands import measured

PERIOD = 0.01
"""[s]. Its memory was trained at this step."""


def raptor_cfg(words: list[str]) -> Any:
    """The config of an env that takes rotor thrusts at RAPTOR's rate."""
    require_extra("The raptor baseline", "raptor", "foundation_policy")
    cfg = geometric_cfg(words)
    cfg.decimation = max(1, round(PERIOD / cfg.sim.dt))
    cfg.sim.dt = PERIOD / cfg.decimation
    return cfg


def raptor_actor(env: Any) -> Actor:
    """An actor for one episode in each env. It sees the same noisy state that observations are made from.

    RAPTOR holds the origin at zero yaw, so it is given the position and velocity errors in the desired heading's frame.
    """
    from foundation_policy import Raptor

    network: Any = Raptor()
    network.reset()
    # It flies an x layout, and a plus layout is one whose front lies 45° to the right, between rotors 1 and 2.
    turn, shift = (-math.pi / 4, 1) if env.vehicle.layout == "plus" else (0.0, 0)
    front_b = so3.from_yaw(torch.full((env.num_envs,), turn))
    previous = torch.zeros(env.num_envs, 4)

    def act(_: dict[str, Tensor]) -> Tensor:
        x, d = measured(env)
        heading = so3.from_yaw(so3.yaw(d.q) + turn)
        e_p, e_v = so3.unrotate(heading, x.p_w - d.p_w), so3.unrotate(heading, x.v_w - d.v_w)
        rows = so3.columns(so3.between(so3.multiply(x.q, front_b), heading))
        inputs = torch.cat([e_p, rows, e_v, so3.unrotate(front_b, x.omega_b), previous], dim=1)
        previous.copy_(torch.from_numpy(network.evaluate_step(inputs.numpy())).clamp(-1, 1))
        # Its commands span each rotor's thrust here. Taken as rotor speeds, they track a fifth worse.
        return previous.roll(shift, dims=1)

    return act
