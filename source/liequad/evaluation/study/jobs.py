"""A study's work as plain data, which travels to workers before they have imported anything heavy."""

from dataclasses import dataclass
from typing import Any

from liequad.evaluation.study.grids import Grid, Labels


@dataclass(frozen=True)
class Recipe:
    """What a cell trains."""

    task: str
    agent: str
    words: tuple[str, ...]
    """Presets and overrides, as for the launcher."""
    files: tuple[str, ...]
    """Those that the words name."""
    digest: str
    """Of the resolved configs and the files' contents."""
    env: str
    """The same, of the env alone. Runs that share it share a compiled env."""
    env_steps: int


@dataclass(frozen=True)
class Run:
    recipe: Recipe
    seed: int

    @property
    def name(self) -> str:
        """Of its folder."""
        return f"{self.recipe.digest}-seed{self.seed}"


@dataclass(frozen=True)
class Test:
    """One scenario for one recipe."""

    options: dict[str, Any]
    """The arguments of `evaluate.prepare`."""
    files: tuple[str, ...]
    trials: int
    digest: str
    """Of the env config, the protocol and the trials. Tests that share it can fly side by side."""


@dataclass(frozen=True)
class Entry:
    """One seed of one cell. Several can have the same run."""

    part: str
    labels: Labels
    run: Run
    tests: dict[str, Test]
    """By the scenario's label."""


@dataclass(frozen=True)
class Plan:
    name: str
    title: str
    description: str
    grids: list[Grid]
    entries: list[Entry]

    @property
    def runs(self) -> list[Run]:
        """Each once, in the order of the file."""
        return list({entry.run.name: entry.run for entry in self.entries}.values())

    @property
    def run_names(self) -> dict[str, str]:
        """What to call each run, by its folder's name: after the first cell that has it."""
        return {
            entry.run.name: ", ".join(filter(None, [entry.part, *entry.labels.values(), f"seed {entry.run.seed}"]))
            for entry in reversed(self.entries)
        }

    @property
    def evaluations(self) -> list[tuple[Run, Test]]:
        """Each once."""
        pairs = [(entry.run, test) for entry in self.entries for test in entry.tests.values()]
        return list({(run.name, test.digest): (run, test) for run, test in pairs}.values())
