"""Finding, writing and reading checkpoints."""

import re
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from liequad.atomic_file import replace_atomically
from liequad.errors import UserError

RECORD_FILE = "liequad.json"
RECORD_KEY = "liequad"
"""Each checkpoint holds the text of its run's `RECORD_FILE` under this key, so it can be moved on its own."""

SHIPPED_FOLDER = Path(__file__).resolve().parents[1] / "policies"
SHIPPED = {path.stem: path for path in sorted(SHIPPED_FOLDER.glob("*.pt"))}
"""The trained policies that come with the package, by name."""

_PATTERNS = "model_*.pt", "checkpoints/agent_*.pt"


def newest_checkpoint(run: Path) -> Path | None:
    """The checkpoint with the highest number in a run folder."""
    found = [path for pattern in _PATTERNS for path in run.glob(pattern) if re.fullmatch(r"[a-z]+_\d+", path.stem)]
    return max(found, key=lambda path: int(path.stem.partition("_")[2]), default=None)


def find_checkpoint(path: Path) -> Path:
    """`path` itself, the newest checkpoint if it is a run folder, or else the shipped policy of that name."""
    if path.is_file():
        return path
    if found := newest_checkpoint(path) or SHIPPED.get(str(path).lower()):
        return found
    if not path.is_dir():
        raise UserError(f"No checkpoint or run folder '{path}'. The shipped policies are {', '.join(SHIPPED)}.")
    runs = sorted(run for run in path.iterdir() if newest_checkpoint(run))
    raise UserError(f"{path} holds no checkpoint." + (f" Did you mean the run {runs[-1]}?" if runs else ""))


def write_checkpoint(content: dict[str, Any], path: Path, run: Path) -> None:
    """Write atomically, with the metadata of the run directory `run` if it has any. Non-finite tensors are rejected."""
    for key, value in content.items():
        if not all(leaf.isfinite().all() for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)):
            raise UserError(
                f"Training diverged: '{key}' is not finite, so {path.name} was not saved. "
                "Check that every reward term is finite, and that the learning rate and init_std are sensible."
            )
    if (run / RECORD_FILE).is_file():
        content = content | {RECORD_KEY: (run / RECORD_FILE).read_text(encoding="utf-8")}
    # Outside the checkpoints' directory, where Isaac Lab could take the temporary file for the latest.
    with replace_atomically(path, temporary_directory=run) as temporary, temporary.open("wb") as file:
        torch.save(content, file)


def read_checkpoint(path: Path, device: str = "cpu") -> dict[str, Any]:
    """Tensors and plain values only: nothing in the file is executed."""
    try:
        content = torch.load(path, map_location=device, weights_only=True)
    except Exception as error:  # The loader's exceptions depend on where the file is broken.
        raise UserError(f"{path} is cut short or is not a checkpoint of plain tensors.") from error
    if not isinstance(content, dict):
        raise UserError(f"{path} is not a liequad checkpoint.")
    return content
