"""Keeps what a config's `__post_init__` assigns on a preset, which Isaac Lab would drop when it resolves the preset."""

import copy
from typing import Any

from isaaclab_tasks.utils import PresetCfg

from liequad.errors import UserError
from liequad.tasks.config_tree import fields


def apply_preset_edits(node: Any, key: str = "") -> None:
    """In place, for every preset in `node`. An attribute that names no alternative is set on all alternatives."""
    children: dict[Any, Any] = dict(enumerate(node)) if isinstance(node, list) else fields(node) or {}
    if isinstance(node, PresetCfg):
        declared = vars(type(node))["__dataclass_fields__"]
        edits = {name: children.pop(name) for name in list(children) if name not in declared and name[0] != "_"}
        for alternative in children.values():
            if edits and alternative is not None:
                if (attributes := fields(alternative)) is None:
                    raise UserError(
                        f"Cannot set {', '.join(edits)} on the preset '{key}', whose values have no fields."
                    )
                attributes.update(copy.deepcopy(edits))
    for name, child in children.items():
        apply_preset_edits(child, key if isinstance(node, PresetCfg) else str(name))
