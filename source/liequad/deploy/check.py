"""Compares an export's files with the live policy, flying in its env."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from liequad.deploy.controller import Controller
from liequad.deploy.inputs import Inputs
from liequad.deploy.metadata import Metadata
from liequad.deploy.runtimes import Step
from liequad.deploy.stand_in import decode, memories
from liequad.errors import UserError

TOLERANCE = 1e-4
STEPS = 40

type Sample = tuple[dict[str, np.ndarray], dict[str, np.ndarray]]
"""One vehicle's inputs at one step, and the outputs that are due."""


@torch.no_grad()
def record(
    env: Any, actor: Callable[[dict[str, Tensor]], Tensor], controller: Controller, metadata: Metadata
) -> list[Sample]:
    """Fly `actor` on the env's own observations and memory, which must have no noise."""
    observations, _ = env.reset()
    inputs, samples = Inputs(env, metadata.reference_times_s), []
    memory, flying = torch.zeros(env.num_envs, *metadata.inputs["memory"].shape), torch.ones(env.num_envs, 1)
    for _ in range(STEPS):
        action = actor(observations).clamp(-1, 1)
        if not action.isfinite().all():
            raise UserError("The policy gives actions that are not finite, so its training must have diverged.")
        remembered = [flying, action, env.action_manager.action, *(term._value for term in memories(env))]
        due = controller.with_derived(decode(controller.term, env.quadrotor.state, env, action))
        due |= {"action": action, "next_memory": torch.cat(remembered, dim=1), "fault": 0 * flying}
        for index, given in enumerate(inputs()):
            outputs = {name: value[index].numpy().copy() for name, value in due.items()}
            samples.append((given | {"memory": memory[index].numpy()}, outputs))
        observations, _, terminated, truncated, _ = env.step(action)
        memory = torch.where((terminated | truncated)[:, None], 0.0, due["next_memory"])
    return samples


def check(file: str, step: Step, samples: list[Sample]) -> float:
    """The largest difference from the samples' outputs. An output that goes beyond ±1 counts over its largest value."""
    results, worst = [step(given) for given, _ in samples], 0.0
    for name in samples[0][1]:
        due = np.array([outputs[name] for _, outputs in samples])
        difference = np.abs(np.array([result[name] for result in results]) - due).max() / max(1, np.abs(due).max())
        if not difference <= TOLERANCE:
            raise UserError(
                f"Nothing was exported: the output '{name}' of {file} differs from the live policy's by "
                f"{difference:.2g}, and {TOLERANCE:g} is allowed. Does a term keep state that is no `Memory`?"
            )
        worst = max(worst, float(difference))
    return worst
