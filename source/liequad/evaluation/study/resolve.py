"""From a study's cells to runs and evaluations. Whatever cannot work is refused here, before any of it starts."""

import importlib.util
import math
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from isaaclab_tasks.utils import hydra

from liequad.errors import UserError, unknown
from liequad.evaluation.evaluate import prepare
from liequad.evaluation.policies import trained_policy
from liequad.evaluation.study.grids import Cell, Grid, named, within
from liequad.evaluation.study.identity import evaluation_digest, training_digests
from liequad.evaluation.study.jobs import Entry, Recipe, Run, Test
from liequad.evaluation.study.spec import Scenario
from liequad.tasks import ENV, TASKS
from liequad.tasks.record import Record
from liequad.tasks.setup import Setup, make_config

_ENTRY_POINT = "_cfg_entry_point"
_MAY_BE_FILES = "vehicle", "reference", "track"


class _Files:
    """Finds the files that some settings name, from the study's folder, and remembers them."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.found: list[str] = []

    def locate(self, key: str, value: Any) -> Any:
        """`value`, with a file as its absolute path. A bare word is a shipped name."""
        if key.removeprefix("env.") not in _MAY_BE_FILES or not isinstance(value, str) or not set(value) & set("./"):
            return value
        path = (self._folder / Path(value).expanduser()).resolve()
        if not path.is_file():
            raise UserError(f"{key}: No file '{path}'.")
        self.found.append(str(path))
        return str(path)

    def words(self, overrides: dict[str, Any]) -> list[str]:
        """Overrides as the launcher takes them."""
        return [f"{key}={self.locate(key, _parsed(value))!r}" for key, value in overrides.items()]


def _parsed(value: Any) -> Any:
    """Text means what it does on the command line. To YAML, 1e-3 is not a number."""
    if isinstance(value, dict):
        return {key: _parsed(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_parsed(each) for each in value]
    return hydra._parse_val(value) if isinstance(value, str) else value


def make_entries(grids: list[Grid], folder: Path) -> list[Entry]:
    """Every seed of every cell. Files are looked for from `folder`."""
    return [entry for grid in grids for cell in grid.cells for entry in _entries(grid, cell, folder)]


def _entries(grid: Grid, cell: Cell, folder: Path) -> list[Entry]:
    with within(grid.name, named(cell.labels)):
        recipe, record = _recipe(cell, _Files(folder))
        tests = {}
        for label, scenario in grid.scenarios.items():
            with within(f"scenario '{label}'"):
                tests[label] = _test(record, scenario, _Files(folder))
    return [Entry(grid.name, cell.labels, Run(recipe, seed), tests) for seed in grid.seeds]


def _recipe(cell: Cell, files: _Files) -> tuple[Recipe, Record]:
    if seeds := {"env.seed", "agent.seed"} & cell.overrides.keys():
        raise UserError(f"'seeds' sets {seeds.pop()}.")
    if cell.task not in TASKS:
        make_config(cell.task, ENV)
    agents = {entry.removesuffix(_ENTRY_POINT): entry for entry in TASKS[cell.task] if entry != ENV}
    if (agent := agents.get(cell.agent.removesuffix(_ENTRY_POINT))) is None:
        raise unknown("agent", cell.agent, agents)
    words = f"presets={','.join(cell.presets)}", *files.words(cell.overrides)
    setup = Setup.parse(cell.task, agent, words)
    env_cfg, agent_cfg = setup.resolve()
    _check_physics(setup.presets)
    if "cuda" in env_cfg.sim.device and not torch.cuda.is_available():
        raise UserError("env.sim.device needs a GPU, and torch finds none. Without it, a run takes whichever it finds.")
    record = Record.of(setup, env_cfg, agent_cfg)
    if agent.startswith("skrl"):
        rollouts = agent_cfg["agent"]["rollouts"]
        steps = rollouts * math.ceil(agent_cfg["trainer"]["timesteps"] / rollouts)
    else:
        steps = agent_cfg.num_steps_per_env * agent_cfg.max_iterations
    digest, env = training_digests(record, files.found)
    return Recipe(cell.task, agent, words, tuple(files.found), digest, env, steps * env_cfg.scene.num_envs), record


def _check_physics(names: Iterable[str | None]) -> None:
    if "isaacsim_physx" in names and importlib.util.find_spec("isaacsim") is None:
        raise UserError("isaacsim_physx needs Isaac Sim, which is not installed.")


def _test(record: Record, scenario: Scenario, files: _Files) -> Test:
    _check_physics([scenario.physics])
    given = scenario.model_dump(exclude_none=True, exclude={"trials", "overrides"})
    options = {"wind_m_s" if key == "wind" else key: files.locate(key, value) for key, value in given.items()}
    options["overrides"] = files.words(scenario.overrides)
    evaluation = prepare(partial(trained_policy, record, Path("The policy")), **options)
    trials = scenario.trials or evaluation.trials
    return Test(options, tuple(files.found), trials, evaluation_digest(evaluation, trials, files.found))
