"""What makes two runs, or two evaluations, the same."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from liequad.evaluation.evaluate import Evaluation
from liequad.tasks.config_tree import plain
from liequad.tasks.record import Record
from liequad.tasks.setup import Setup

_PER_LAUNCH = {"device", "seed", "logger", "experiment", "experiment_name", "run_name", "wandb_project", "save_replay"}


def training_digests(record: Record, files: Iterable[str]) -> tuple[str, str]:
    """Of the whole configuration, and of its env."""
    return _digest([record.task, record.agent, record.config], files), _digest(_shared(record.config["env"]), files)


def evaluation_digest(evaluation: Evaluation, trials: int, files: Iterable[str]) -> str:
    policy = evaluation.policy
    env = _shared(Record.of(Setup(policy.task), policy.env_cfg, {}).config["env"])
    env["scene"] = env["scene"] | {"num_envs": trials}
    return _digest([env, plain(evaluation.protocol)], files)


def _shared(env: dict[str, Any]) -> dict[str, Any]:
    """Only a network reads `equivariant`."""
    return env | {"equivariant": None}


def _digest(config: Any, files: Iterable[str]) -> str:
    """A file counts by its content, wherever it is."""
    contents = {file: hashlib.sha256(Path(file).read_bytes()).hexdigest() for file in files}

    def essence(node: Any) -> Any:
        if isinstance(node, dict):
            return {key: essence(value) for key, value in node.items() if key not in _PER_LAUNCH}
        if isinstance(node, list):
            return [essence(value) for value in node]
        if isinstance(node, float) and node.is_integer():
            return int(node)
        return contents.get(node, node) if isinstance(node, str) else node

    # The order of a config's terms is that of the observations, so the keys are not sorted.
    return hashlib.sha256(json.dumps(essence(config)).encode()).hexdigest()[:12]
