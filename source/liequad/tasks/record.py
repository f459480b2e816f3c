"""The record of how a policy was trained, kept in its run folder and inside each checkpoint."""

import json
import re
import shlex
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import pydantic
from isaaclab.managers import ActionTermCfg, ManagerTermBaseCfg

from liequad.atomic_file import write_text_atomically
from liequad.errors import UserError
from liequad.flight.racing.files import load_track
from liequad.flight.references import SETPOINT
from liequad.flight.vehicle import load_vehicle
from liequad.learning.checkpoints import RECORD_FILE, RECORD_KEY, read_checkpoint
from liequad.tasks.config_tree import fields, plain
from liequad.tasks.setup import PHYSICS, Setup

FORMAT = 1

_RESTORED = ("observations", "actions", "commands", "rewards", "terminations", "events", "curriculum", "conditions")
_INTERFACE = (
    "env.observations",
    "env.actions",
    "env.control_period_s",
    "env.equivariant",
    "env.commands.reference.unit_",
    "agent.actor",
    "agent.critic",
    "agent.obs_groups",
    "agent.clip_actions",
    "agent.models",
)
"""What gives a policy's inputs, weights and outputs their meaning."""
_PER_LAUNCH = {"device", "seed", "logger", "run_name", "load_run", "load_checkpoint", "resume"}
_HARMLESS = {"noise", "enable_corruption", "debug_vis", "init_std"}


class Record(pydantic.BaseModel):
    """The whole resolved configuration of a run. Reading it imports and runs nothing that it names."""

    format: int = FORMAT
    liequad: str
    task: str
    agent: str
    presets: tuple[str, ...]
    overrides: tuple[str, ...]
    config: dict[str, dict[str, Any]]

    @classmethod
    def of(cls, setup: Setup, env_cfg: Any, agent_cfg: Any) -> Self:
        """The record of a run that starts with these configs."""
        return cls(liequad=version("liequad"), **vars(setup), config=_described({"env": env_cfg, "agent": agent_cfg}))

    @classmethod
    def read(cls, checkpoint: Path) -> Self:
        """The record inside a checkpoint."""
        try:
            content = json.loads(read_checkpoint(checkpoint)[RECORD_KEY])
            if content["format"] > FORMAT:
                raise UserError(f"{checkpoint} comes from liequad {content['liequad']}. Upgrade liequad to open it.")
            return cls.model_validate(content)
        except (KeyError, TypeError, json.JSONDecodeError, pydantic.ValidationError):
            raise UserError(f"{checkpoint} is not a liequad checkpoint: it has no record of its training.") from None

    def write(self, run: Path) -> None:
        """Write it to the run folder, from where the learner copies it into each checkpoint."""
        write_text_atomically(run / RECORD_FILE, json.dumps(self.model_dump(), indent=1))

    def command(self, action: str, checkpoint: Path, overrides: bool = False) -> str:
        """The launcher command that runs `checkpoint` as it was trained."""
        words = ["isaaclab", action, "--task", self.task, "--checkpoint", str(checkpoint)]
        if not self.agent.startswith("rsl_rl"):
            words += ["--rl_library", self.agent.partition("_")[0], "--agent", self.agent]
        return shlex.join([*words, *(self.overrides if overrides else ())])

    def rebuild(self, asked: Setup, checkpoint: Path, action: str = "play") -> tuple[Setup, Any, Any]:
        """The set-up, env config and agent config as trained, with the changes in `asked` that the policy allows."""

        def refuse(reason: str, overrides: bool = False) -> UserError:
            return UserError(f"{checkpoint} {reason}. Run: {self.command(action, checkpoint, overrides)}")

        if (asked.task, asked.agent) != (self.task, self.agent):
            raise refuse(f"was trained on {self.task} by {self.agent}")
        physics = [name for name in asked.presets if name in PHYSICS] or [n for n in self.presets if n in PHYSICS]
        trained = [name for name in self.presets if name not in PHYSICS]
        setup = replace(asked, presets=(*trained, *physics))
        configs = setup.with_presets()
        for name in set(asked.presets) - set(setup.presets):
            axis = name.partition("_")[0] + "_"
            clashes = any(other.startswith(axis) for other in trained)
            if clashes or plain(replace(setup, presets=(*setup.presets, name)).with_presets()) != plain(configs):
                raise refuse(f"was trained with presets={','.join(trained) or 'default'}, not with {name}")

        self._restore(configs, same_physics=(physics or ["flight"])[0] == self._physics)
        if action == "play":
            configs["env"].play_mode()
        setup.apply_overrides(configs)

        now, typed = _described(configs), tuple(word.partition("=")[0] for word in asked.overrides)
        # The desired frame of a moving reference is level or tilted, and every Lie error is expressed in it.
        still = self.config["env"].get("reference", SETPOINT) == SETPOINT
        interface = _INTERFACE if still else (*_INTERFACE, "env.commands.reference.level")
        for key, was, value in _differences(self.config, now, ""):
            parts = key.split(".")
            if key == "env.commands.reference.class_type" and "env.reference" in typed:
                continue
            if key.startswith(interface) and _HARMLESS.isdisjoint(parts):
                by_user = any(key.startswith(each) for each in typed) or key.endswith("control_period_s")
                raise refuse(f"was trained with {key}={was!r}, not {value!r}", overrides=not by_user)
            trains_with = key == "agent.memory.class" or (parts[0] == "env" and parts[1] in _RESTORED)
            if action == "train" and trains_with and not key.startswith(typed):
                raise refuse(f"was trained with {key}={was!r}, which is not taken from a file", overrides=True)
        kept = [word for word in self.overrides if word.partition("=")[0] not in typed]
        return replace(setup, overrides=(*kept, *asked.overrides)), configs["env"], configs["agent"]

    @property
    def _physics(self) -> str:
        return next((name for name in self.presets if name in PHYSICS), "flight")

    def _restore(self, configs: dict[str, Any], same_physics: bool) -> None:
        env, recorded = configs["env"], self.config["env"]
        keys = *_RESTORED, "episode_length_s", "compute_final_obs", "remember"
        _overlay(env, {key: recorded[key] for key in keys if key in recorded})
        for key in ("reference", "track"):
            if hasattr(env, key):
                setattr(env, key, recorded.get(key))
        _overlay(configs["agent"], {k: v for k, v in self.config["agent"].items() if k not in _PER_LAUNCH})
        env.vehicle, env.scene.num_envs = recorded["vehicle"], recorded["scene"]["num_envs"]
        env.sim.gravity = tuple(recorded["sim"]["gravity"])
        period = recorded["control_period_s"]
        env.decimation = recorded["decimation"] if same_physics else max(1, round(period / env.sim.dt))
        env.sim.dt = period / env.decimation


def _described(configs: dict[str, Any]) -> dict[str, Any]:
    env, described = configs["env"], plain(configs)
    # A checkpoint gets shared, so it does not say where it was made.
    described["env"]["log_dir"] = None
    if "load_checkpoint" in described["agent"]:
        described["agent"]["load_checkpoint"] = None
    described["env"]["vehicle"] = plain(load_vehicle(env.vehicle).model_dump())
    if hasattr(env, "track"):
        described["env"]["track"] = plain(load_track(env.track).model_dump())
    described["env"]["control_period_s"] = round(env.sim.dt * env.decimation, 12)
    return described


def _is_data(key: str, value: Any) -> bool:
    """Isaac Lab imports, and skrl evaluates, some strings of a config. Those never come from a file."""
    if isinstance(value, list):
        return all(_is_data(key, each) for each in value)
    if isinstance(value, str):
        return key not in ("func", "class_type", "class_name", "class") and bool(re.fullmatch(r"[\w-]*", value))
    return not isinstance(value, dict)


def _overlay(node: Any, recorded: dict[str, Any]) -> None:
    """Give `node` the recorded numbers, so that a run outlives a change of defaults."""
    children = fields(node) or {}
    for key, current in children.items():
        if key not in recorded and isinstance(current, ManagerTermBaseCfg | ActionTermCfg):
            children[key] = None
    for key, value in recorded.items():
        current = children.get(key)
        if key == "params" and isinstance(current, dict) and isinstance(value, dict):
            current = children[key] = {name: each for name, each in current.items() if name in value}
        if key == "experiment":  # skrl's folder names and W&B switch belong to one launch.
            continue
        if isinstance(value, dict) and fields(current) is not None:
            _overlay(current, value)
        elif _is_data(key, value) and (key in children or isinstance(node, dict)):
            as_tuple = isinstance(value, list) and not isinstance(current, list)
            children[key] = tuple(value) if as_tuple else value


def _is_term(node: Any) -> bool:
    return isinstance(node, dict) and ("func" in node or "class_type" in node or any(map(_is_term, node.values())))


def _differences(was: Any, now: Any, path: str) -> list[tuple[str, Any, Any]]:
    """Where `now` departs from `was`. A setting that `was` does not know counts only if it is a term or a parameter."""
    if not (isinstance(was, dict) and isinstance(now, dict)):
        return [] if was == now else [(path, was, now)]
    keys = [key for key in was | now if key in was or path.endswith("params") or _is_term(now[key])]
    return [each for key in keys for each in _differences(was.get(key), now.get(key), f"{path}.{key}".lstrip("."))]
