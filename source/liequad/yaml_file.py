"""Users' YAML files and settings, checked against a pydantic model."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pydantic
import yaml

from liequad.errors import UserError, require_size, unknown

MAX_BYTES = 1_000_000


class _Loader(yaml.SafeLoader):
    """Reads keys in any letter case, and refuses a repeated key, of which YAML would silently keep the last."""

    spelling = staticmethod(str.lower)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = {}
        for key_node, value_node in node.value:
            key = self.spelling(str(self.construct_scalar(key_node)))
            if key in mapping:
                raise yaml.MarkedYAMLError(problem=f"'{key}' is given twice", problem_mark=key_node.start_mark)
            mapping[key] = self.construct_object(value_node, deep)
        return mapping

    def construct_yaml_int(self, node: yaml.ScalarNode) -> int:
        """YAML would take a heading of 045 for octal, and read 37."""
        return int(node.value) if re.fullmatch(r"[-+]?\d+", node.value) else super().construct_yaml_int(node)


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_yaml_int)


class _TextLoader(_Loader):
    """Keeps keys and values as they are typed, so that a name such as `1.10` or `off` stays that name."""

    spelling = staticmethod(str)
    yaml_implicit_resolvers = {
        first: [each for each in resolvers if each[0].endswith(":null")]
        for first, resolvers in _Loader.yaml_implicit_resolvers.items()
    }


def find_file(kind: str, name: str | Path, shipped: Mapping[str, Path]) -> Path:
    """The shipped file of that name, or else the file at that path. `kind` says what it holds, for messages."""
    path = shipped.get(str(name).lower(), Path(str(name)).expanduser())
    if not path.is_file():
        raise UserError(f"No {kind} file '{name}'.") if path.suffix else unknown(kind, str(name), shipped)
    return path


def read_mapping(path: Path, as_text: bool = False) -> dict[str, Any]:
    """The keys and values of a YAML file. With `as_text`, keys keep their case and every value but null is text."""
    try:
        require_size(path, MAX_BYTES)
        with path.open("rb") as file:
            content = yaml.load(file, _TextLoader if as_text else _Loader)
    except (OSError, yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{path}: cannot be read as YAML: {error}") from None
    if not isinstance(content, dict):
        raise UserError(f"{path}: expected lines of 'key: value'.")
    return content


def validated[Model: pydantic.BaseModel](model: type[Model], content: Mapping[str, Any], source: str) -> Model:
    """`content` as a `model`, or an error that names `source` and each key at fault."""
    try:
        return model.model_validate(content)
    except pydantic.ValidationError as error:
        faults = []
        for fault in error.errors():
            key = ".".join(map(str, fault["loc"]))
            if fault["type"] == "extra_forbidden":
                faults.append(str(unknown("key", key, model.model_fields)))
            elif fault["type"] == "value_error":
                faults.append(f"{fault.get('ctx', {})['error']}.")
            else:
                faults.append(f"{key}: {fault['msg']}.")
        raise UserError(f"{source}: {' '.join(faults)}") from None
