"""Walks configs, which are nested config classes and dicts."""

from dataclasses import MISSING
from typing import Any


def fields(node: Any) -> dict[str, Any] | None:
    """The live fields of a config or a dict, or None for a plain value."""
    if isinstance(node, dict):
        return node
    return vars(node) if hasattr(node, "__dataclass_fields__") and not isinstance(node, type) else None


def plain(node: Any) -> Any:
    """A config as JSON values, with functions and classes by name."""
    if (children := fields(node)) is not None:
        return {str(key): plain(value) for key, value in children.items() if not isinstance(value, type(MISSING))}
    if isinstance(node, list | tuple):
        return [plain(value) for value in node]
    if node is None or isinstance(node, bool | int | float):
        return node
    if callable(node) and not isinstance(node, str):
        return f"{node.__module__}:{getattr(node, '__qualname__', type(node).__qualname__)}"
    return str(node)
