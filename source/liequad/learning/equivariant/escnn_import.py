"""Imports escnn 1.0.11 quietly, and without writing to the folder that it is installed in."""

import functools
import importlib
import importlib.util
import warnings
from types import ModuleType
from unittest import mock

from liequad.errors import UserError


def require_escnn() -> None:
    """Refuse to go on if escnn is not installed. This does not import it."""
    if not all(importlib.util.find_spec(name) for name in ("escnn", "joblib")):
        raise UserError("presets=net_emlp needs escnn. Run `uv sync`, or `pip install --no-deps escnn==1.0.11 joblib`.")


@functools.cache
def import_escnn() -> ModuleType:
    """The escnn package."""
    require_escnn()
    import joblib

    # escnn makes a joblib cache beside its source, which fails in a read-only container. SO(2) caches nothing.
    no_cache = joblib.Memory(location=None)
    with mock.patch.object(joblib, "Memory", return_value=no_cache), warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="`py3nj` package not found")
        return importlib.import_module("escnn")
