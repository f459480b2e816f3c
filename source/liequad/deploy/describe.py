"""Gathers a controller's metadata from the env that it was traced in."""

from importlib.metadata import version
from typing import Any

import torch
from torch import Tensor

from liequad.deploy.controller import Controller
from liequad.deploy.metadata import MEANINGS, Metadata, OnBoard, Port
from liequad.tasks.mdp.rotation_actions import AttitudeAction, OnBoardAction, RateAction
from liequad.tasks.record import Record


def _ports(values: dict[str, Tensor]) -> dict[str, Port]:
    return {name: Port(shape=tuple(value.shape), meaning=MEANINGS[name]) for name, value in values.items()}


@torch.no_grad()
def describe(env: Any, controller: Controller, record: Record) -> Metadata:
    """All but the margins and the result of the check."""
    term, vehicle, inputs = controller.term, env.vehicle, controller.at_rest()
    outputs = controller(*inputs.values())
    limits: dict[str, Any] = {"rotor_thrust_n": vehicle.thrust, "total_thrust_n": [4 * each for each in vehicle.thrust]}
    on_board = OnBoard(rate_gain=term._rate_loop.gain) if isinstance(term, OnBoardAction) else None
    if isinstance(term, RateAction):
        limits["rates_rad_s"] = term.cfg.max_rate
    if on_board and isinstance(term, AttitudeAction):
        on_board.attitude_gain = tuple(term._attitude_loop.gain.tolist())  # pyright: ignore[reportAttributeAccessIssue]
        on_board.max_attitude_step = term.cfg.max_step
    # A propeller pushes the body round against its own spin.
    spins = {1: "clockwise", -1: "counter-clockwise"}
    motors: Any = [{"position_b": (x, y), "yaw_torque_sign": s, "spin": spins[s]} for x, y, s in vehicle.rotors]
    command: Any = next(name for name in outputs if name != "thrust")
    return Metadata(
        liequad=version("liequad"),
        task=record.task,
        agent=record.agent,
        presets=record.presets,
        rate_hz=round(1 / env.step_dt, 9),
        physics_steps=env.cfg.decimation,
        command=command,
        inputs=_ports(inputs),
        outputs=_ports(outputs),
        reference_times_s=tuple(round(steps * env.step_dt, 9) for steps in controller.steps_ahead),
        level_reference=env.cfg.commands.reference.level,
        motors=motors,
        limits=limits,
        on_board=on_board,
        vehicle=vehicle,
        trained_under=record.config["env"].get("conditions", {}),
    )
