"""What a study's file may say."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic
from pydantic import BeforeValidator, Field

from liequad.errors import UserError, unknown
from liequad.yaml_file import find_file, read_mapping

SHIPPED = {path.stem: path for path in sorted((Path(__file__).resolve().parents[2] / "studies").glob("*.yaml"))}

MAX_VALUES = 100_000
"""In a file, with its aliases written out."""
MAX_DEPTH = 20
MAX_SEEDS = 1000
_REASONS = {"dict_type": "expected lines of 'key: value', with no dashes", "too_short": "it is empty"}
"""For pydantic's kinds of error whose own words are Python's."""


def _listed(value: Any) -> Any:
    """One value is a list of one, and an empty row is none."""
    return [each for each in (value if isinstance(value, list) else [value]) if each is not None]


def _split(value: Any) -> Any:
    """The launcher's `a,b` as well as a list."""
    return [name.strip() for name in value.split(",") if name.strip()] if isinstance(value, str) else _listed(value)


def _no_repeats(values: list[Any]) -> list[Any]:
    if len(set(values)) < len(values):
        raise ValueError(f"'{next(value for value in values if values.count(value) > 1)}' is given twice")
    return values


def _by_name(value: Any) -> Any:
    """A list of names is short for each name under itself as the label."""
    if isinstance(value, dict):
        return value
    if not all(isinstance(name, str) for name in _split(value)):
        raise ValueError("expected a list of names, or lines of 'label: settings' with no dashes")
    return {name: name for name in _no_repeats(_split(value))}


def _seeds(value: Any) -> Any:
    if isinstance(value, list):
        return _listed(value)
    if not (isinstance(value, str) and re.fullmatch(r"\d{1,4}", value) and 0 < int(value) <= MAX_SEEDS):
        raise ValueError(f"expected how many seeds, from 1 to {MAX_SEEDS:,}, or a list of them")
    return list(range(int(value)))


Names = Annotated[list[str], BeforeValidator(_listed), pydantic.AfterValidator(_no_repeats)]
Seed = Annotated[int, Field(ge=0, lt=2**31)]
Seeds = Annotated[list[Seed], Field(min_length=1), BeforeValidator(_seeds), pydantic.AfterValidator(_no_repeats)]
TrialCount = Annotated[int, Field(ge=1, le=100_000)]


class _Section(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(allow_inf_nan=False)

    @classmethod
    def expand(cls, short: Any) -> Any:
        """The keys that a name, or a list of names, is short for."""
        return short

    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_keys(cls, content: Any) -> Any:
        content = {} if content is None else content if isinstance(content, dict) else cls.expand(content)
        if not isinstance(content, dict):
            raise ValueError("expected lines of 'key: value'")
        _no_repeats([key.lower() for key in content])
        if wrong := [key for key in content if key.lower() not in cls.model_fields]:
            raise unknown("key", wrong[0], cls.model_fields)
        return {key.lower(): value for key, value in content.items() if value is not None}


class Settings(_Section):
    """What is trained. Presets add up from one level to the next, and anything else is replaced."""

    task: str | None = None
    agent: str | None = None
    presets: Annotated[list[str], BeforeValidator(_split)] = []
    overrides: dict[str, Any] = {}


class Value(Settings):
    """One value of an axis."""

    @classmethod
    def expand(cls, short: Any) -> Any:
        return {"presets": short}


class Rule(Settings):
    """Settings for the cells that have one of the given labels on each axis named."""

    match: dict[str, Names] = Field(min_length=1)
    skip: bool = False


class Scenario(_Section):
    """Options of `liequad eval`. With no scenario, reference or track, the label names the scenario."""

    scenario: str | None = None
    reference: str | None = None
    track: str | None = None
    vehicle: str | None = None
    physics: str | None = None
    delay_ms: Annotated[float, Field(ge=0, le=500)] | None = None
    wind: Annotated[float, Field(ge=0, le=100)] | None = None
    trials: TrialCount | None = None
    overrides: dict[str, Any] = {}

    @classmethod
    def expand(cls, short: Any) -> Any:
        return {"scenario": short}


class Table(_Section):
    title: str = ""
    rows: Names | None = None
    columns: Names | None = None
    scenarios: Names = []
    metrics: Names = []
    only: dict[str, Names] = {}
    spread: Literal["seeds", "trials"] = "seeds"
    best: str | None = None
    published: dict[str, Any] = {}
    plot: bool = False


class Curves(_Section):
    panels: Names | None = None


class Part(Settings):
    """Axes to cross, and how to show the result."""

    title: str = ""
    description: str = ""
    seeds: Seeds | None = None
    trials: TrialCount | None = None
    scenarios: Annotated[dict[str, Scenario], BeforeValidator(_by_name)] | None = None
    axes: dict[str, Annotated[dict[str, Value], Field(min_length=1), BeforeValidator(_by_name)]] = {}
    when: Annotated[list[Rule], BeforeValidator(_listed)] = []
    curves: Curves = Curves()
    baseline: Annotated[list[dict[str, str]], BeforeValidator(_listed)] | None = None
    tables: Annotated[list[Table], BeforeValidator(_listed)] = []


class Study(Part):
    parts: dict[str, Part] = {}


def find_study(name: str) -> Path:
    """A shipped study by name, or a file."""
    return find_file("study", name, SHIPPED)


def read_study(path: Path) -> Study:
    """The file's content. Whether its names mean anything is checked when it is planned."""
    content = read_mapping(path, as_text=True)
    _check_aliases(content, path)
    try:
        return Study.model_validate(content)
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
        reason = fault["msg"].removeprefix("Value error, ").rstrip(".")
        places = [f"item {place + 1}" if isinstance(place, int) else place for place in fault["loc"]]
        raise UserError(": ".join([str(path), *places, f"{_REASONS.get(fault['type'], reason)}."])) from None


def _check_aliases(content: Any, path: Path) -> None:
    """A few lines of aliases can stand for billions of values, or for themselves."""
    level, count = [content], 0
    for _ in range(MAX_DEPTH):
        groups = [node.values() if isinstance(node, dict) else node for node in level if isinstance(node, dict | list)]
        if (count := count + sum(map(len, groups))) > MAX_VALUES:
            raise UserError(f"{path}: holds more than the limit of {MAX_VALUES:,} values.")
        if any(isinstance(node, dict) and "<<" in node for node in level):
            raise UserError(f"{path}: '<<' is not supported. Put shared settings at the top, or in a 'when' rule.")
        level = [child for group in groups for child in group]
    if level:
        raise UserError(f"{path}: nested deeper than the limit of {MAX_DEPTH} levels.")
