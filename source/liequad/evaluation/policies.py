"""Opens a trained policy with the configs that it was trained under, or a baseline."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from liequad.deploy.folder import is_export
from liequad.deploy.metadata import Metadata
from liequad.deploy.runtimes import onnx_step
from liequad.evaluation import exported, geometric, raptor
from liequad.evaluation.trials import Actor
from liequad.flight.references import SETPOINT
from liequad.flight.vehicle import load_vehicle
from liequad.learning.checkpoints import find_checkpoint
from liequad.tasks.record import Record
from liequad.tasks.setup import Setup

_LOADERS = {"rsl": "liequad.learning.rsl_rl.runner:load_actor", "skrl": "liequad.learning.skrl.runner:load_actor"}
"""By the first word of the agent's entry point. Each takes an env, the agent config and the checkpoint."""


@dataclass(frozen=True)
class Policy:
    """An env config, and the way to get an actor for the env that is made from it."""

    task: str
    env_cfg: Any
    actor: Callable[[Any], Actor]
    record: Record | None = None
    """Of its training. A baseline and an export have none."""


def open_policy(name: str, words: list[str]) -> Policy:
    """A run folder, a checkpoint, or a shipped policy or baseline by name. `words` are presets and overrides."""
    if name == "geometric":
        cfg = geometric.geometric_cfg(words)
        gains = geometric.tune(load_vehicle(cfg.vehicle))
        return Policy(geometric.TASK, cfg, lambda env: geometric.geometric_actor(env, gains))
    if name == "raptor":
        return Policy(geometric.TASK, raptor.raptor_cfg(words), raptor.raptor_actor)
    if is_export(folder := Path(name).expanduser()):
        metadata = Metadata.read(folder)
        step, cfg = onnx_step(folder, metadata), exported.exported_cfg(metadata, words)
        return Policy(metadata.task, cfg, lambda env: exported.exported_actor(env, metadata, step))
    checkpoint = find_checkpoint(Path(name).expanduser())
    return trained_policy(Record.read(checkpoint), checkpoint, words)


def trained_policy(record: Record, checkpoint: Path, words: list[str]) -> Policy:
    """The policy that was, or will be, trained as `record` says. Only its actor reads `checkpoint`."""
    if "reference" in record.config["env"]:
        # A scenario brings its own reference, so a file that the policy trained on need not exist any more.
        words = [f"env.reference={SETPOINT}", *words]
    _, env_cfg, agent_cfg = record.rebuild(Setup.parse(record.task, record.agent, words), checkpoint)
    load = pkgutil.resolve_name(_LOADERS[record.agent.partition("_")[0]])
    return Policy(record.task, env_cfg, lambda env: load(env, agent_cfg, checkpoint), record)
