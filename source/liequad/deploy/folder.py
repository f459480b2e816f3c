"""Writes an export's folder, and never over anything else."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from liequad.deploy.metadata import FILES, METADATA, Metadata
from liequad.errors import UserError


def is_export(path: Path) -> bool:
    """Whether `path` is meant as an exported folder, even a damaged one."""
    return (path / METADATA).is_file()


def check_destination(out: Path) -> None:
    """Refuse all but a new folder, an empty one and an earlier export."""
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return
    try:
        Metadata.read(out)
    except (UserError, OSError):
        raise UserError(
            f"--out {out} exists and is not a folder that `liequad export` wrote. Choose another."
        ) from None


@contextmanager
def staged(out: Path) -> Iterator[Path]:
    """A scratch folder, whose `FILES` move to `out` if the block succeeds. Other files in `out` stay as they are."""
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".liequad-", dir=out if out.is_dir() else out.parent) as scratch:
        yield Path(scratch)
        out.mkdir(exist_ok=True)
        for name in FILES:
            Path(scratch, name).replace(out / name)
