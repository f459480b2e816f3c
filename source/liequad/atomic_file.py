"""Replaces a file atomically, so that a kill or a full disk leaves its previous contents."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replace_atomically(path: Path, temporary_directory: Path | None = None) -> Iterator[Path]:
    """Yields a temporary path to write, which replaces `path` if the block does not raise.

    The temporary file is beside `path`, or in `temporary_directory`, which must be on the same file system.
    """
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = (temporary_directory or path.parent) / f".{path.name}.{os.getpid()}.partial"
    try:
        yield temporary
        with temporary.open("rb") as file:
            os.fsync(file)
        if path.exists():
            shutil.copymode(path, temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_text_atomically(path: Path, text: str) -> None:
    """Write `text` as UTF-8, and create the parent directories."""
    with replace_atomically(path) as temporary:
        temporary.write_text(text, encoding="utf-8")
