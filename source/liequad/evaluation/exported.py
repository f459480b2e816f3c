"""Flies an exported folder, from its ONNX file and metadata alone."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from liequad.deploy.firmware import FirmwareCfg
from liequad.deploy.inputs import Inputs
from liequad.deploy.metadata import Metadata
from liequad.deploy.runtimes import Step
from liequad.errors import UserError
from liequad.evaluation.trials import Actor
from liequad.runtime.physics import FlightCfg
from liequad.tasks.config_tree import fields
from liequad.tasks.setup import Setup

_FIXED = "presets", "agent.", "env.observations", "env.actions", "env.decimation", "env.sim.dt"


def firmware_cfg(words: list[str], firmware: FirmwareCfg) -> Any:
    """The config of an env that takes physical commands. `words` are as for the launcher."""
    cfg, _ = Setup.parse("LieQuad-Track", None, words).resolve()
    cfg.actions.control, cfg.observations.privileged = firmware, None
    # Isaac Lab needs one observation, though the controller makes its own.
    for name in set(fields(cfg.observations.policy) or ()):
        if name != "heading" and hasattr(getattr(cfg.observations.policy, name), "func"):
            setattr(cfg.observations.policy, name, None)
    return cfg


def exported_cfg(metadata: Metadata, words: list[str]) -> Any:
    """`firmware_cfg` for an export's vehicle, rate and commands."""
    if fixed := [word for word in words if word.startswith(_FIXED)]:
        raise UserError(f"'{fixed[0]}' cannot apply to an export, which fixes its observations, actions and rate.")
    vehicle = metadata.vehicle.model_dump()
    firmware = FirmwareCfg(command=metadata.command, actions=metadata.outputs["action"].shape[0], tuned_for=vehicle)
    if metadata.on_board and metadata.on_board.max_attitude_step:
        firmware.max_step = metadata.on_board.max_attitude_step
    cfg = firmware_cfg([f"env.vehicle={vehicle!r}", *words], firmware)
    period, cfg.commands.reference.level = 1 / metadata.rate_hz, metadata.level_reference
    fewest = 1 if isinstance(cfg.sim.physics, FlightCfg) else round(period / cfg.sim.dt)
    cfg.decimation = max(metadata.physics_steps, fewest)
    cfg.sim.dt = period / cfg.decimation
    return cfg


def exported_actor(env: Any, metadata: Metadata, step: Step) -> Actor:
    """An actor for one episode in each env. It sees the same noisy state that observations are made from."""
    inputs, firmware = Inputs(env, metadata.reference_times_s), env.action_manager.get_term("control")
    memory = np.zeros((env.num_envs, *metadata.inputs["memory"].shape), np.float32)
    commands = ["thrusts"] if metadata.command == "thrusts" else ["thrust", metadata.command]

    def act(_: dict[str, Tensor]) -> Tensor:
        results = [step(given | {"memory": own}) for given, own in zip(inputs(), memory, strict=True)]
        outputs = {name: np.stack([each[name] for each in results]) for name in (*commands, "action", "next_memory")}
        memory[:] = outputs["next_memory"]
        firmware.command.copy_(torch.from_numpy(np.hstack([outputs[name] for name in commands])))
        return torch.from_numpy(outputs["action"])

    return act
