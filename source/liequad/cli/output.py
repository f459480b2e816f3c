"""Keeps standard output for a command's result."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text


@contextmanager
def silenced() -> Iterator[None]:
    """Discard what the simulator prints, from Python and from native code."""
    sys.stdout.flush()
    kept = os.dup(1)
    with open(os.devnull, "w") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(kept, 1)
        os.close(kept)


def show(result: dict[str, Any], as_json: bool, note: str | None = None) -> None:
    """Print `result` as one JSON object, or as a table with `note` below."""
    if as_json:
        print(json.dumps(result))
        return
    table = Table(show_header=False)
    for key, value in result.items():
        table.add_row(key, Text(_text(value)))
    Console().print(table)
    if note:
        print(note)


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return "\n".join(f"{key}: {_text(each)}" for key, each in value.items())
    if isinstance(value, list | tuple):
        return ("\n" if any(isinstance(each, str) for each in value) else ", ").join(map(_text, value)) or "-"
    return f"{value:.4g}" if isinstance(value, float) else "-" if value is None else str(value)
