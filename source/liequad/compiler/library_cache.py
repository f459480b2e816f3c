"""Builds C++ source into a shared library, through a cache on disk."""

import ctypes
import functools
import hashlib
import os
import shutil
import subprocess
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from liequad.atomic_file import replace_atomically
from liequad.errors import CompileError

ARCHITECTURE_FLAGS = ("-march=native",)

# Without fused multiply-add, an env's result depends neither on the processor nor on the branch that its vector takes.
_FLAGS = "-std=c++17", "-O1", "-ffp-contract=off", "-fno-math-errno", "-fwrapv", "-fopenmp", "-fPIC", "-shared", "-w"


def find_compiler() -> str | None:
    """The path of `$CXX` if that is set, and otherwise of the first common C++ compiler on the `PATH`."""
    names = [os.environ["CXX"]] if os.environ.get("CXX") else ["g++", "c++", "clang++"]
    return next(filter(None, map(shutil.which, names)), None)


def get_cache_directory() -> Path:
    """`$XDG_CACHE_HOME/liequad/kernels`. It can be deleted at any time."""
    return user_cache_path("liequad") / "kernels"


def _run_compiler(command: list[str], source: str) -> str:
    result = subprocess.run([*command, "-xc++", "-"], input=source, capture_output=True, encoding="utf-8", check=False)
    if result.returncode:
        lines = result.stderr.splitlines() or [f"exit status {result.returncode}"]
        raise CompileError(f"{command[0]} failed: {next((line for line in lines if 'error' in line), lines[-1])}")
    return result.stdout


@functools.cache
def _describe_toolchain(*command: str) -> str:
    """The predefined macros, which name the compiler's version and the processor's instruction sets."""
    return "\n".join(sorted(_run_compiler([*command, "-E", "-dM"], "").splitlines()))


def build_library(source: str, compiler: str) -> ctypes.CDLL:
    """Compile `source` unless the cache has it. A library appears in the cache atomically."""
    command = [compiler, *ARCHITECTURE_FLAGS, *_FLAGS]
    key = hashlib.sha256("\0".join([source, *command, _describe_toolchain(*command)]).encode()).hexdigest()[:32]
    path = get_cache_directory() / f"{key}.so"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        # Parallel workers wait for the first. The operating system releases the lock of a process that is killed.
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                with replace_atomically(path) as temporary:
                    _run_compiler([*command, "-o", str(temporary)], source)
    return ctypes.CDLL(str(path))
