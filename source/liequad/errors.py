"""Messages for the user: notices, and the error for a mistake, which commands print without a traceback."""

import difflib
import importlib.util
import sys
from collections.abc import Iterable
from pathlib import Path


class UserError(ValueError):
    """Bad input. The message names the cause."""


class CompileError(Exception):
    """A function cannot be compiled to a kernel. The message names the cause."""


def say(message: str) -> None:
    """Tell the user, leaving standard output to results."""
    print(f"[liequad] {message}", file=sys.stderr, flush=True)


def require_extra(feature: str, extra: str, module: str) -> None:
    """Refuse `feature` if the `module` that the optional `extra` brings is missing. This does not import it."""
    if importlib.util.find_spec(module) is None:
        raise UserError(
            f"{feature} needs the optional extra '{extra}'. In a clone, run `uv sync --inexact --extra {extra}`. "
            f"Elsewhere, install liequad again from the same place, as liequad[{extra}]."
        )


def require_size(path: Path, limit: int) -> None:
    """Refuse a file of more than `limit` bytes, without reading it."""
    if path.stat().st_size > limit:
        raise UserError(f"{path}: larger than the limit of {limit:,} bytes.")


def unknown(kind: str, name: str, valid: Iterable[str], prefix: str = "") -> UserError:
    """The error for a name outside `valid`, with the nearest valid one. `prefix` goes before both names."""
    names = sorted(valid)
    nearest = difflib.get_close_matches(name.lower(), names, n=1, cutoff=0.0)
    hint = f" Did you mean '{prefix}{nearest[0]}'? Valid: {', '.join(names)}." if nearest else ""
    return UserError(f"Unknown {kind} '{prefix}{name}'.{hint}")
