"""From a task, presets and overrides to checked configs.

Isaac Lab accepts a mistyped override, and ignores a preset that is only in an inactive branch. This refuses both.
"""

import inspect
import pkgutil
from collections.abc import Iterable, Mapping
from dataclasses import MISSING, dataclass
from importlib.metadata import entry_points
from typing import Any, Self

from isaaclab_tasks.utils import hydra

from liequad.errors import UserError, unknown
from liequad.learning.equivariant.layout import check_equivariant
from liequad.learning.skrl.settings import read_settings
from liequad.tasks import DEFAULT_AGENT, ENV, TASKS
from liequad.tasks.base_cfg import STOCK_PHYSICS
from liequad.tasks.checks import check_rsl_rl
from liequad.tasks.config_tree import fields, plain
from liequad.tasks.hindsight_check import check_hindsight
from liequad.tasks.preset_edits import apply_preset_edits

PHYSICS = ("flight", *STOCK_PHYSICS)


@dataclass(frozen=True)
class Setup:
    """What a user chooses on the command line."""

    task: str
    agent: str | None = DEFAULT_AGENT
    presets: tuple[str, ...] = ()
    """Physics included."""
    overrides: tuple[str, ...] = ()
    """Each `env.KEY=VALUE` or `agent.KEY=VALUE`."""

    @classmethod
    def parse(cls, task: str, agent: str | None, words: Iterable[str]) -> Self:
        """From command-line words such as `presets=paper,obs_nominal`, `physics=flight` and `env.decimation=2`."""
        presets, overrides = [], []
        for word in words:
            key, equals, value = word.partition("=")
            names = [name.strip() for name in value.split(",") if name.strip()]
            if not equals:
                raise UserError(f"Cannot understand '{word}': expected a flag of the launcher, or KEY=VALUE.")
            if key.lstrip("-") == "physics" and (wrong := set(names) - set(PHYSICS)):
                raise unknown("physics", wrong.pop(), PHYSICS)
            if key.lstrip("-") in ("presets", "physics"):
                presets += names
            elif key.startswith(("env.", "agent.")):
                overrides.append(word)
            else:
                top = [f"env.{name}" for name in fields(make_config(task, ENV)) or ()]
                raise unknown("key", key, ["presets", "physics", *top])
        return cls(task, agent, tuple(dict.fromkeys(presets)), tuple(overrides))

    def with_presets(self) -> dict[str, Any]:
        """The configs under the keys `env` and `agent`, before any override."""
        configs = {"env": make_config(self.task, ENV), "agent": self.agent and make_config(self.task, self.agent)}
        known = _preset_names(configs) - {"default"}
        if wrong := [name for name in self.presets if name not in known | {"default"}]:
            raise unknown(f"preset for {self.task}:", wrong[0], known)
        used: set[str] = set()
        try:
            hydra._resolve_active_presets(configs, self.presets, consumed_selected=used)
        except ValueError as error:
            raise UserError(f"{error}. Choose one.") from None
        if idle := [name for name in self.presets if name not in used]:
            others = ",".join(name for name in self.presets if name not in idle) or "default"
            raise UserError(f"The preset '{idle[0]}' does not apply to {self.task} with presets={others}.")
        return configs

    def apply_overrides(self, configs: dict[str, Any]) -> None:
        """Override `configs` in place, then check them."""
        for word in self.overrides:
            key, _, text = word.partition("=")
            _override(configs, key, hydra._parse_val(text))
        configs["env"].settle()
        configs["env"].validate_config()
        if str(self.agent).startswith("skrl"):
            read_settings(configs["agent"])
            check_hindsight(configs["env"], configs["agent"])
        elif configs["agent"]:
            check_rsl_rl(configs["env"], configs["agent"])
        if getattr(configs["env"], "equivariant", False):
            check_equivariant(configs["env"], plain(configs["agent"] or {}))

    def resolve(self) -> tuple[Any, Any]:
        """The env config and the agent config."""
        configs = self.with_presets()
        self.apply_overrides(configs)
        return configs["env"], configs["agent"]


def make_config(task: str, entry: str) -> Any:
    """A new config with its presets unresolved."""
    if task not in TASKS:
        # Users' packages register their tasks as they are imported.
        for package in entry_points(group="isaaclab.tasks"):
            package.load()
    if task not in TASKS:
        raise unknown("task", task, TASKS)
    if entry not in TASKS[task]:
        raise unknown("agent", entry, set(TASKS[task]) - {ENV})
    config = pkgutil.resolve_name(TASKS[task][entry])()
    apply_preset_edits(config)
    return config


def _preset_names(node: Any) -> set[str]:
    """At any depth. Isaac Lab's `collect_presets` forgets a preset's names when another is nested directly in it."""
    if isinstance(node, hydra.PresetCfg):
        alternatives = hydra._preset_fields(node)
        return set(alternatives).union(*map(_preset_names, alternatives.values()))
    children = node if isinstance(node, list) else (fields(node) or {}).values()
    return set().union(*map(_preset_names, children))


def _override(configs: dict[str, Any], key: str, value: Any) -> None:
    node, owner, parts = configs, None, key.split(".")
    for depth, name in enumerate(parts):
        path, children = ".".join(parts[:depth]), fields(node)
        if children is None:
            hint = " Put the number in a vehicle file, and give that as env.vehicle." if path == "env.vehicle" else ""
            raise UserError(f"Unknown key '{key}': {path} has no fields.{hint}")
        known = _parameters(owner) | children if path.endswith(".params") else children
        if key == "env.track" and name not in known:
            raise UserError("Only LieQuad-Race and its policies fly a track. Leave out --track or env.track.")
        if name not in known:
            raise unknown("key", name, known, prefix=f"{path}.")
        if depth == len(parts) - 1:
            _check_type(key, known[name], value)
            children[name] = value
        owner, node = node, known[name]


def _parameters(term: Any) -> dict[str, Any]:
    """The optional parameters of a term's function."""
    func = getattr(term, "func", None)
    if not callable(func) or isinstance(func, str):
        return {}
    parameters = inspect.signature(func.__call__ if isinstance(func, type) else func).parameters.values()
    return {each.name: each.default for each in parameters if each.default is not each.empty}


def _kind(value: Any) -> str:
    kinds = (bool, "true or false"), (int | float, "a number"), (list | tuple, "a list"), (Mapping, "a mapping")
    other = "a name" if isinstance(value, str) or callable(value) else "a group of settings"
    return next((name for kind, name in kinds if isinstance(value, kind)), other)


def _check_type(key: str, old: Any, new: Any) -> None:
    # Isaac Lab also takes a scale per component, and a vehicle's or a track's numbers in place of its name.
    if key.endswith(".scale") and _kind(new) == "a name":
        raise UserError(f"{key} takes a number or a list, not {new!r}.")
    if old is None or isinstance(old, type(MISSING)) or key.endswith((".scale", "env.vehicle", "env.track")):
        return
    # None switches off a term or an optional setting.
    needed = key.endswith((".weight", ".func", "env.conditions")) or (".params." in key and "observations" not in key)
    if new is None and not needed:
        return
    if new is None or _kind(old) != _kind(new):
        raise UserError(f"{key} takes {_kind(old)}, not {new!r}.")
